//! Redis's data types, stored as a root record and, once they outgrow that, pages.
//!
//! Every collection is the one tree of `tree`, and every long string a `run`. The typed handles
//! decide what an entry's key and value mean. All changes stay in memory until the commit.

mod contents;
mod hash;
mod list;
mod members;
mod node;
mod pager;
mod pages;
mod reader;
mod removal;
mod run;
mod set;
mod sorted_set;
mod text;
mod tree;

use std::rc::Rc;

pub use contents::{Contents, Tag};
pub use hash::{Hash, Names};
pub use list::List;
pub use members::NAMES_AT_ONCE;
pub use pager::{DAMAGED, Pager};
pub use pages::page_record;
pub use set::Set;
pub use sorted_set::SortedSet;
pub use text::Text;

use super::error::{Abort, Result};

/// The longest string, list element or value of a field.
pub const MAX_STRING_BYTES: u64 = 512 << 20;
/// The longest key, field or member.
pub const MAX_NAME_BYTES: usize = 1 << 20;

/// A type of value. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    String = 0,
    List = 1,
    Hash = 2,
    Set = 3,
    SortedSet = 4,
}

impl Kind {
    /// As TYPE gives it.
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::List => "list",
            Self::Hash => "hash",
            Self::Set => "set",
            Self::SortedSet => "zset",
        }
    }
}

/// A direction in which to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Forward,
    Backward,
}

/// A value of any kind, within a transaction. Clones are handles on the same value.
#[derive(Clone)]
pub struct Value<'a> {
    pub contents: Rc<Contents>,
    pub pager: &'a Pager<'a>,
}

impl Value<'_> {
    pub fn kind(&self) -> Kind {
        self.contents.kind
    }

    /// Fills an empty value of the same kind from another.
    pub async fn copy_from(&self, source: &Self) -> Result<()> {
        self.contents.salt.set(source.contents.salt.get());
        match self.kind() {
            Kind::String => Text(self.clone()).copy_from(&Text(source.clone())).await,
            _ => self.append_from(source, 0..source.len()).await,
        }
    }
}

/// A handle on one kind of value.
pub trait Type<'a> {
    const KIND: Kind;

    /// `value` must be of that kind.
    fn new(value: Value<'a>) -> Self;

    fn value(&self) -> &Value<'a>;
}

macro_rules! types {
    ($($handle:ident is $kind:ident),*) => {$(
        impl<'a> Type<'a> for $handle<'a> {
            const KIND: Kind = Kind::$kind;

            fn new(value: Value<'a>) -> Self {
                Self(value)
            }

            fn value(&self) -> &Value<'a> {
                &self.0
            }
        }
    )*};
}

types!(Text is String, List is List, Hash is Hash, Set is Set, SortedSet is SortedSet);

/// Refuses a key, field or member that is too long to store.
pub fn check_name(name: &[u8]) -> Result<()> {
    refuse_unless(name.len() <= MAX_NAME_BYTES, "ERR a key, field or member may be at most 1 MiB")
}

fn check_value(bytes: u64) -> Result<()> {
    let text = "ERR string exceeds maximum allowed size (proto-max-bulk-len)";
    refuse_unless(bytes <= MAX_STRING_BYTES, text)
}

fn refuse_unless(is_allowed: bool, text: &'static str) -> Result<()> {
    if is_allowed { Ok(()) } else { Err(Abort::Refused(text.into()).into()) }
}
