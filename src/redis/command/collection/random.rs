//! HRANDFIELD, SRANDMEMBER and ZRANDMEMBER. Entries are picked by position, so each is as likely
//! as any other however the pages are filled.

use foldhash::{HashSet, HashSetExt};

use super::{Collection, Layout, signed_count};
use crate::redis::command::Call;
use crate::redis::command::arguments::is;
use crate::redis::{Error, Result};

/// Bounds the time that picks take, and the memory that keeps them distinct.
const MAX_PICKS: u64 = 10_000_000;

/// `key [count [WORD]]`, where `with_values` is the word, if the command has one.
pub async fn pick<'a, T: Collection<'a>>(
    call: &mut Call<'a>,
    with_values: Option<&str>,
) -> Result<()> {
    let (count, has_values) = match (&call.args[2..], with_values) {
        ([], _) => return pick_one::<T>(call).await,
        ([_, _, ..], None) => return Err(Error::SYNTAX),
        ([count, rest @ ..], _) => match (signed_count(count)?, rest) {
            (count, []) => (count, false),
            (count, [word]) if with_values.is_some_and(|it| is(word, it)) => (count, true),
            _ => return Err(Error::SYNTAX),
        },
    };
    let (may_repeat, count) = (count < 0, count.unsigned_abs());
    if has_values && count > i64::MAX as u64 / 2 {
        return Err(Error::fixed("ERR value is out of range"));
    }
    let Some(collection) = call.db().get::<T>(call.args[1]).await? else {
        call.reply.array(0);
        return Ok(());
    };

    let (size, reply) = (collection.size(), &mut call.reply);
    let layout = Layout::with_values(has_values, reply);
    if !may_repeat && count >= size {
        layout.begin(reply, size);
        return collection.list(0..size, layout, reply).await;
    }
    if count > MAX_PICKS {
        let text =
            format!("ERR value is out of range, at most {MAX_PICKS} can be picked at random");
        return Err(Error::new(text));
    }
    layout.begin(reply, count);
    let mut distinct = if may_repeat { Vec::new() } else { distinct_positions(size, count) };
    for _ in 0..count {
        let position = distinct.pop().unwrap_or_else(|| fastrand::u64(..size));
        collection.list(position..position + 1, layout, reply).await?;
    }
    Ok(())
}

async fn pick_one<'a, T: Collection<'a>>(call: &mut Call<'a>) -> Result<()> {
    let Some(collection) = call.db().get::<T>(call.args[1]).await? else {
        call.reply.null();
        return Ok(());
    };
    let position = fastrand::u64(..collection.size());
    collection.list(position..position + 1, Layout::Names, &mut call.reply).await
}

/// `count` different positions below `size`, by Floyd's algorithm. They are sorted, so that no
/// page is read twice.
fn distinct_positions(size: u64, count: u64) -> Vec<u64> {
    let mut chosen = HashSet::with_capacity(count as usize);
    for highest in size - count..size {
        if !chosen.insert(fastrand::u64(..=highest)) {
            chosen.insert(highest);
        }
    }
    let mut positions = Vec::from_iter(chosen);
    positions.sort_unstable();
    positions
}
