//! Why a command did not succeed, sorted by what happens next.

use std::borrow::Cow;

use crate::engine;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// An error reply, without the `-` and the line end. A handler returns one only before it has
    /// changed anything.
    Reply(Cow<'static, [u8]>),
    /// The whole transaction is dropped. Handlers and scripts pass this on.
    Abort(Abort),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Abort {
    Storage(engine::Error),
    /// Run it again, with wider locks.
    Retry,
    /// Reply with this error, having applied nothing.
    Refused(Cow<'static, str>),
}

impl Abort {
    /// Find the master of its keys, and run it there.
    pub const NOT_MASTER: Self = Self::Storage(engine::Error::NotMaster);
}

impl Error {
    pub const SYNTAX: Self = Self::fixed("ERR syntax error");
    pub const WRONG_TYPE: Self =
        Self::fixed("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub const NOT_INTEGER: Self = Self::fixed("ERR value is not an integer or out of range");
    pub const NOT_FLOAT: Self = Self::fixed("ERR value is not a valid float");
    pub const NO_SUCH_KEY: Self = Self::fixed("ERR no such key");

    pub const fn fixed(text: &'static str) -> Self {
        Self::Reply(Cow::Borrowed(text.as_bytes()))
    }

    pub fn new(text: impl Into<Vec<u8>>) -> Self {
        Self::Reply(Cow::Owned(text.into()))
    }

    /// An error with a client's own bytes in the middle, cut short if they are many.
    pub fn quoting(before: &str, argument: &[u8], after: &str) -> Self {
        Self::new([before.as_bytes(), excerpt(argument, QUOTED_BYTES), after.as_bytes()].concat())
    }

    pub fn arity(command: &str) -> Self {
        Self::new(format!("ERR wrong number of arguments for '{command}' command"))
    }

    /// Shows the start of the request, as Redis does.
    pub fn unknown_command(args: &[&[u8]]) -> Self {
        let name = excerpt(args.first().copied().unwrap_or_default(), QUOTED_BYTES);
        let mut shown = Vec::new();
        for argument in args.iter().skip(1) {
            let Some(room @ 1..) = QUOTED_BYTES.checked_sub(shown.len()) else { break };
            shown.extend([b"'", excerpt(argument, room), b"' "].concat());
        }
        Self::new(
            [b"ERR unknown command '", name, b"', with args beginning with: ", &shown].concat(),
        )
    }
}

const QUOTED_BYTES: usize = 128;

/// Redis quotes an argument up to its first zero byte.
fn excerpt(argument: &[u8], most_bytes: usize) -> &[u8] {
    let start = &argument[..argument.len().min(most_bytes)];
    &start[..memchr::memchr(0, start).unwrap_or(start.len())]
}

impl From<Abort> for Error {
    fn from(abort: Abort) -> Self {
        Self::Abort(abort)
    }
}

impl From<engine::Error> for Error {
    fn from(error: engine::Error) -> Self {
        Self::Abort(Abort::Storage(error))
    }
}
