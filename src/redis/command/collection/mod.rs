//! What the list, hash, set and sorted-set commands have in common.
//!
//! A collection may be far larger than memory, so a command first turns what it was asked for
//! into positions, and then streams only those into the reply or the destination.

pub mod algebra;
mod destination;
pub mod pop;
pub mod random;
pub mod scan;

use std::ops::Range;

pub use destination::Destination;

use super::arguments::integer;
use super::{Call, Keys};
use crate::redis::notify::Class;
use crate::redis::value::{NAMES_AT_ONCE, Type, Value};
use crate::redis::{Error, Protocol, Reply, Result, number};

pub trait Collection<'a>: Type<'a> {
    const CLASS: Class;

    fn size(&self) -> u64;

    /// Writes the entries in `range`, without a header.
    async fn list(&self, range: Range<u64>, layout: Layout, reply: &mut Reply<'_>) -> Result<()>;
}

/// How entries appear in an array. An entry is a name (an element, field or member) and perhaps a
/// value (or score).
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Names,
    /// Name, value, name, value.
    Flat,
    /// An array of two for each entry.
    Pairs,
}

impl Layout {
    /// The layout that WITHSCORES or WITHVALUES asks for, if it was given.
    pub fn with_values(is_given: bool, reply: &Reply<'_>) -> Self {
        match (is_given, reply.protocol()) {
            (false, _) => Self::Names,
            (true, Protocol::Resp2) => Self::Flat,
            (true, Protocol::Resp3) => Self::Pairs,
        }
    }

    /// The places that an entry takes in the array.
    fn width(self) -> u64 {
        if self == Self::Flat { 2 } else { 1 }
    }

    /// Writes the header for `count` entries.
    pub fn begin(self, reply: &mut Reply<'_>, count: u64) {
        reply.array(count * self.width());
    }

    pub fn entry<'r>(
        self,
        reply: &mut Reply<'r>,
        name: &[u8],
        write_value: impl FnOnce(&mut Reply<'r>),
    ) -> Result<()> {
        if self == Self::Pairs {
            reply.array(2);
        }
        reply.bulk(name);
        if self != Self::Names {
            write_value(reply);
        }
        reply.check_size()
    }
}

/// Keys that follow their number, which is argument `at`.
pub const fn counted(at: usize) -> Keys {
    Keys::Counted { at, has_destination: false }
}

/// LLEN, HLEN, SCARD and ZCARD.
pub async fn size<'a, T: Collection<'a>>(call: &mut Call<'a>) -> Result<()> {
    let collection = call.db().get::<T>(call.args[1]).await?;
    call.reply.integer(collection.map_or(0, |it| it.size()));
    Ok(())
}

/// HKEYS, HGETALL and SMEMBERS. `header` is given the number of entries.
pub async fn list_all<'a, T: Collection<'a>>(
    call: &mut Call<'a>,
    header: fn(&mut Reply<'a>, u64),
    layout: Layout,
) -> Result<()> {
    let Some(collection) = call.db().get::<T>(call.args[1]).await? else {
        header(&mut call.reply, 0);
        return Ok(());
    };
    header(&mut call.reply, collection.size());
    collection.list(0..collection.size(), layout, &mut call.reply).await
}

/// A command's fields or members, whose pages are read several at a time as they come up.
pub struct Named<'a> {
    collection: Option<Value<'a>>,
    names: &'a [&'a [u8]],
    taken: usize,
}

impl<'a> Named<'a> {
    pub fn new(collection: Option<&impl Type<'a>>, names: &'a [&'a [u8]]) -> Self {
        Self { collection: collection.map(|it| it.value().clone()), names, taken: 0 }
    }

    pub async fn next(&mut self) -> Result<Option<&'a [u8]>> {
        let rest = &self.names[self.taken.min(self.names.len())..];
        if let Some(collection) =
            self.collection.as_ref().filter(|_| self.taken.is_multiple_of(NAMES_AT_ONCE))
        {
            collection.prefetch(rest.iter().copied().take(NAMES_AT_ONCE)).await?;
        }
        self.taken += 1;
        Ok(rest.first().copied())
    }
}

/// HDEL, SREM and ZREM: `key name [name ...]`. `remove` returns whether the name was there.
pub async fn remove_named<'a, T: Collection<'a>>(
    call: &mut Call<'a>,
    event: &'static str,
    remove: impl AsyncFn(&T, &[u8]) -> Result<bool>,
) -> Result<()> {
    let mut removed = 0;
    if let Some(collection) = call.db().get::<T>(call.args[1]).await? {
        let mut names = Named::new(Some(&collection), &call.args[2..]);
        while let Some(name) = names.next().await? {
            removed += u64::from(remove(&collection, name).await?);
        }
    }
    report_removed::<T>(call, event, removed);
    Ok(())
}

/// Replies with how many entries the first key has lost, and announces it if it has lost any.
pub fn report_removed<'a, T: Collection<'a>>(call: &mut Call<'a>, event: &'static str, count: u64) {
    if count > 0 {
        call.db().notify_removal(T::CLASS, event, call.args[1]);
    }
    call.reply.integer(count);
}

/// An integer no less than `least`. Anything else, integer or not, gets `complaint`.
fn at_least(least: u64, arg: &[u8], complaint: &'static str) -> Result<u64> {
    let number = number::integer(arg).and_then(|number| u64::try_from(number).ok());
    number.filter(|&number| number >= least).ok_or(Error::fixed(complaint))
}

/// A count for which zero stands for "no limit".
pub fn limit(arg: &[u8], complaint: &'static str) -> Result<u64> {
    at_least(0, arg, complaint).map(|limit| if limit == 0 { u64::MAX } else { limit })
}

pub fn key_count(arg: &[u8]) -> Result<usize> {
    at_least(1, arg, "ERR numkeys should be greater than 0").map(|count| count as usize)
}

/// An integer whose sign chooses a direction or a mode.
pub fn signed_count(arg: &[u8]) -> Result<i64> {
    match integer(arg)? {
        i64::MIN => Err(Error::fixed(
            "ERR value is out of range, value must between -9223372036854775807 and \
             9223372036854775807",
        )),
        count => Ok(count),
    }
}
