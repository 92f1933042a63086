//! What is declared about each command.

use std::pin::Pin;

use super::Call;
use crate::redis::{Result, number};

/// Declares a command: its name, Redis's arity, its flags, where its keys are, and its handler.
/// A subcommand is named as in `"client|list"`.
macro_rules! command {
    ($name:literal, $arity:expr, $($flag:ident)|+, $keys:expr, $handler:expr $(,)?) => {
        $crate::redis::command::Command {
            name: $name,
            arity: $arity,
            flags: $crate::redis::command::Flags::NONE
                $(.union($crate::redis::command::Flags::$flag))+,
            keys: $keys,
            handler: |call| Box::pin($handler(call)),
            group: "",
            number: 0,
        }
    };
}
pub(crate) use command;

pub type Handler = for<'a> fn(&'a mut Call<'_>) -> Pin<Box<dyn Future<Output = Result<()>> + 'a>>;

#[derive(Clone, Copy, Debug)]
pub struct Command {
    pub name: &'static str,
    /// How many arguments it takes, counting its name. `-n` means at least `n`.
    pub arity: i32,
    pub flags: Flags,
    pub keys: Keys,
    pub handler: Handler,
    /// Its family, which the table fills in.
    pub group: &'static str,
    /// Its place in the table, likewise.
    pub number: u16,
}

bitflags::bitflags! {
    /// Redis's flags, in the order that it reports them, and then our own.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u32 {
        const WRITE = 1;
        const READONLY = 1 << 1;
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        const LOADING = 1 << 7;
        const STALE = 1 << 8;
        const FAST = 1 << 9;
        const NO_AUTH = 1 << 10;
        const NO_MULTI = 1 << 11;
        const ALLOW_BUSY = 1 << 12;
        const MAY_REPLICATE = 1 << 13;
        /// Usually does not read its keys' values, so they are not prefetched.
        const BLIND = 1 << 14;
        /// Runs a script.
        const SCRIPT = 1 << 15;
    }
}

impl Flags {
    pub const NONE: Self = Self::empty();
}

/// Which arguments are keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    None,
    /// A negative `last` counts from the end, where -1 is the last argument.
    Range {
        first: usize,
        last: isize,
        step: usize,
    },
    /// The argument `at` says how many follow it. A destination is argument 1.
    Counted {
        at: usize,
        has_destination: bool,
    },
    /// Argument 1, and the one after STORE.
    Sort,
}

impl Keys {
    pub const ONE: Self = Self::Range { first: 1, last: 1, step: 1 };
    pub const TWO: Self = Self::Range { first: 1, last: 2, step: 1 };
    pub const ALL: Self = Self::Range { first: 1, last: -1, step: 1 };
}

impl Command {
    /// The keys that a request names. A count that makes no sense gives none.
    pub fn keys<'a, 'b>(
        &self,
        args: &'b [&'a [u8]],
    ) -> impl Iterator<Item = &'a [u8]> + use<'a, 'b> {
        let nothing = (&args[..0], &args[..0], 1);
        let found = || match self.keys {
            Keys::None => None,
            Keys::Range { first, last, step } => {
                let last = last.try_into().ok().or_else(|| args.len().checked_add_signed(last))?;
                Some((&args[..0], args.get(first..=last)?, step))
            }
            Keys::Counted { at, has_destination } => {
                let count = usize::try_from(number::integer(args.get(at)?)?).ok()?;
                let destination = args.get(1..1 + usize::from(has_destination))?;
                Some((destination, args.get(at + 1..)?.get(..count)?, 1))
            }
            Keys::Sort => Some((args.get(1..2)?, sort_destination(args.get(2..)?), 1)),
        };
        let (leading, rest, step) = found().unwrap_or(nothing);
        leading.iter().chain(rest.iter().step_by(step)).copied()
    }

    pub fn accepts(&self, count: usize) -> bool {
        let wanted = self.arity.unsigned_abs() as usize;
        count == wanted || self.arity < 0 && count > wanted
    }
}

/// The argument of the last STORE among SORT's options, if there is one.
fn sort_destination<'a, 'b>(mut options: &'b [&'a [u8]]) -> &'b [&'a [u8]] {
    let mut destination = &options[..0];
    while let [option, rest @ ..] = options {
        let is = |word: &str| option.eq_ignore_ascii_case(word.as_bytes());
        if is("store") {
            destination = rest.get(..1).unwrap_or(destination);
        }
        let values =
            if is("limit") { 2 } else { usize::from(is("store") || is("by") || is("get")) };
        options = rest.get(values..).unwrap_or_default();
    }
    destination
}
