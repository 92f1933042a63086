//! Popping from either end of a list or a sorted set: one key or the first of several, at once
//! or when it has something.

use std::ops::Range;
use std::time::Duration;

use super::{Collection, Layout, at_least, key_count};
use crate::redis::command::arguments::is;
use crate::redis::command::{Call, Keys};
use crate::redis::keyspace::Db;
use crate::redis::value::Order;
use crate::redis::{Error, Reply, Result, number};

/// The keys of a blocking pop whose timeout comes last.
pub const KEYS: Keys = Keys::Range { first: 1, last: -2, step: 1 };

/// A collection that has two ends.
pub trait Queue<'a>: Collection<'a> {
    /// What commands call the front and the back.
    const END_NAMES: [&'static str; 2];
    /// The events for a pop from the front and from the back.
    const POP_EVENTS: [&'static str; 2];
    /// How entries are laid out when the reply has one array for all of them.
    const COUNTED: Layout;
    /// How a lone entry follows its key.
    const LONE: Layout;

    /// Writes the entries in `range`, without a header.
    async fn list_in(
        &self,
        range: Range<u64>,
        order: Order,
        layout: Layout,
        reply: &mut Reply<'_>,
    ) -> Result<()>;

    async fn discard(&self, range: Range<u64>) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Front,
    Back,
}

impl End {
    pub fn parse<'a, T: Queue<'a>>(word: &[u8]) -> Result<Self> {
        let mut ends = [Self::Front, Self::Back].into_iter();
        ends.find(|end| is(word, end.pick(T::END_NAMES))).ok_or(Error::SYNTAX)
    }

    pub fn pick<T>(self, [front, back]: [T; 2]) -> T {
        match self {
            Self::Front => front,
            Self::Back => back,
        }
    }

    /// The order that leads away from this end.
    pub fn inward(self) -> Order {
        self.pick([Order::Forward, Order::Backward])
    }

    /// The part of `range` that is at most `count` long and lies `skip` away from this end.
    pub fn part(self, range: Range<u64>, skip: u64, count: u64) -> Range<u64> {
        let length = range.end - range.start;
        let (near, far) = (skip.min(length), skip.saturating_add(count).min(length));
        self.pick([range.start + near..range.start + far, range.end - far..range.end - near])
    }
}

/// Moves up to `count` entries from one end of `queue` into the reply, without a header.
pub async fn take<'a, T: Queue<'a>>(
    call: &mut Call<'a>,
    (key, queue): (&[u8], &T),
    end: End,
    count: u64,
    layout: Layout,
) -> Result<()> {
    let range = end.part(0..queue.size(), 0, count);
    if !range.is_empty() {
        queue.list_in(range.clone(), end.inward(), layout, &mut call.reply).await?;
        queue.discard(range).await?;
        call.db().notify_removal(T::CLASS, end.pick(T::POP_EVENTS), key);
    }
    Ok(())
}

/// Like [`take`], as an array.
pub async fn take_array<'a, T: Queue<'a>>(
    call: &mut Call<'a>,
    (key, queue): (&[u8], &T),
    end: End,
    count: u64,
    layout: Layout,
) -> Result<()> {
    layout.begin(&mut call.reply, count.min(queue.size()));
    take(call, (key, queue), end, count, layout).await
}

/// The count that may follow the key of LPOP, SPOP, ZPOPMIN and their kin.
pub fn optional_count(args: &[&[u8]], too_many: impl FnOnce() -> Error) -> Result<Option<u64>> {
    match args {
        [_, _] => Ok(None),
        [_, _, count] => {
            at_least(0, count, "ERR value is out of range, must be positive").map(Some)
        }
        _ => Err(too_many()),
    }
}

/// BLPOP, BRPOP, BZPOPMIN and BZPOPMAX: `key [key ...] timeout`.
pub async fn one_or_block<'a, T: Queue<'a>>(call: &mut Call<'a>, end: End) -> Result<()> {
    let [_, keys @ .., seconds] = call.args else { return Err(Error::SYNTAX) };
    let timeout = timeout(seconds, call.db().now_ms())?;
    let Some((key, queue)) = first_present::<T>(call.db(), keys).await? else {
        call.reply.null_array();
        call.block(keys, T::KIND, timeout);
        return Ok(());
    };
    call.reply.array(1 + T::LONE.width());
    call.reply.bulk(key);
    take(call, (key, &queue), end, 1, T::LONE).await
}

/// LMPOP and ZMPOP.
pub async fn many<'a, T: Queue<'a>>(call: &mut Call<'a>) -> Result<()> {
    ManyPop::parse::<T>(&call.args[1..])?.run::<T>(call).await.map(drop)
}

/// BLMPOP and BZMPOP.
pub async fn many_or_block<'a, T: Queue<'a>>(call: &mut Call<'a>) -> Result<()> {
    let pop = ManyPop::parse::<T>(&call.args[2..])?;
    let timeout = timeout(call.args[1], call.db().now_ms())?;
    if !pop.run::<T>(call).await? {
        call.block(pop.keys, T::KIND, timeout);
    }
    Ok(())
}

/// `numkeys key [key ...] END [COUNT count]`
struct ManyPop<'k> {
    keys: &'k [&'k [u8]],
    end: End,
    count: u64,
}

impl<'k> ManyPop<'k> {
    fn parse<'a, T: Queue<'a>>(args: &'k [&'k [u8]]) -> Result<Self> {
        let Some((keys, [end, options @ ..])) = args[1..].split_at_checked(key_count(args[0])?)
        else {
            return Err(Error::SYNTAX);
        };
        let end = End::parse::<T>(end)?;
        let (count, rest) = match options {
            [word, count, rest @ ..] if is(word, "COUNT") => {
                (at_least(1, count, "ERR count should be greater than 0")?, rest)
            }
            _ => (1, options),
        };
        if rest.is_empty() { Ok(Self { keys, end, count }) } else { Err(Error::SYNTAX) }
    }

    /// Replies, and returns whether anything was popped.
    async fn run<'a, T: Queue<'a>>(&self, call: &mut Call<'a>) -> Result<bool> {
        let Some((key, queue)) = first_present::<T>(call.db(), self.keys).await? else {
            call.reply.null_array();
            return Ok(false);
        };
        call.reply.array(2);
        call.reply.bulk(key);
        take_array(call, (key, &queue), self.end, self.count, T::COUNTED).await?;
        Ok(true)
    }
}

async fn first_present<'a, 'k, T: Queue<'a>>(
    db: Db<'a>,
    keys: &[&'k [u8]],
) -> Result<Option<(&'k [u8], T)>> {
    for &key in keys {
        if let Some(queue) = db.get::<T>(key).await? {
            return Ok(Some((key, queue)));
        }
    }
    Ok(None)
}

/// A timeout in seconds, rounded up to a millisecond. Zero means none.
pub fn timeout(seconds: &[u8], now_ms: u64) -> Result<Option<Duration>> {
    let milliseconds = number::milliseconds(seconds)
        .ok_or(Error::fixed("ERR timeout is not a float or out of range"))?;
    if milliseconds < 0 {
        return Err(Error::fixed("ERR timeout is negative"));
    }
    let milliseconds = u64::try_from(milliseconds).unwrap_or(u64::MAX);
    if i64::try_from(now_ms.saturating_add(milliseconds)).is_err() {
        return Err(Error::fixed("ERR timeout is out of range"));
    }
    Ok((milliseconds > 0).then(|| Duration::from_millis(milliseconds)))
}
