//! Commands that find keys.

use crate::redis::command::Call;
use crate::redis::command::arguments::{self, ScanOptions, Scanned, is};
use crate::redis::value::Kind;
use crate::redis::{Result, glob};

/// How many keys are fetched at once. A larger COUNT takes several such steps.
const STEP_KEYS: usize = 512;

const KINDS: [Kind; 5] = [Kind::String, Kind::List, Kind::Hash, Kind::Set, Kind::SortedSet];

pub async fn randomkey(call: &mut Call<'_>) -> Result<()> {
    let key = call.db().random_key().await?;
    call.reply.optional(key.as_deref());
    Ok(())
}

pub async fn keys(call: &mut Call<'_>) -> Result<()> {
    let pattern = glob::check(call.args[1])?;
    list(call, 0, usize::MAX, None, |key| glob::matches(pattern, key)).await.map(drop)
}

pub async fn scan(call: &mut Call<'_>) -> Result<()> {
    let cursor = arguments::cursor(call.args[1])?;
    let options = ScanOptions::parse(&call.args[2..], Scanned::Keys)?;
    let kind = options.type_name.map(|name| KINDS.into_iter().find(|kind| is(name, kind.name())));
    call.reply.array(2);
    let mark = call.reply.mark();
    let next = match kind {
        // No key has an unknown type.
        Some(None) => {
            call.reply.array(0);
            0
        }
        _ => list(call, cursor, options.count, kind.flatten(), |key| options.matches(key)).await?,
    };
    call.reply.bulk_at(mark, itoa::Buffer::new().format(next).as_bytes());
    Ok(())
}

/// Goes through about `count` keys, replies with the wanted ones, and returns the next cursor.
async fn list(
    call: &mut Call<'_>,
    mut cursor: u64,
    mut count: usize,
    kind: Option<Kind>,
    is_wanted: impl Fn(&[u8]) -> bool,
) -> Result<u64> {
    let (mark, mut found) = (call.reply.mark(), 0);
    loop {
        let step = count.min(STEP_KEYS);
        let (keys, next) = call.db().scan(cursor, step, kind).await?;
        for key in keys.iter().filter(|key| is_wanted(key)) {
            call.reply.bulk(key);
            found += 1;
        }
        call.reply.check_size()?;
        (cursor, count) = (next, count - step);
        if cursor == 0 || count == 0 {
            call.reply.array_at(mark, found);
            return Ok(cursor);
        }
        call.keyspace.give_way().await;
    }
}
