//! Commands on single members, pops, random picks and scans.

use super::reply_score;
use crate::redis::command::Call;
use crate::redis::command::arguments::{Scanned, is};
use crate::redis::command::collection::Named;
use crate::redis::command::collection::pop::{self, End};
use crate::redis::command::collection::scan::Scan;
use crate::redis::command::collection::{Layout, random, remove_named};
use crate::redis::value::SortedSet;
use crate::redis::{Error, Result, number};

pub async fn zrem(call: &mut Call<'_>) -> Result<()> {
    let remove = async |set: &SortedSet<'_>, member: &[u8]| Ok(set.remove(member).await?.is_some());
    remove_named(call, "zrem", remove).await
}

/// Also serves ZMSCORE, after its header.
pub async fn zscore(call: &mut Call<'_>) -> Result<()> {
    let set = call.db().get::<SortedSet>(call.args[1]).await?;
    let mut members = Named::new(set.as_ref(), &call.args[2..]);
    while let Some(member) = members.next().await? {
        let score = if let Some(set) = &set { set.score(member).await? } else { None };
        reply_score(&mut call.reply, score);
    }
    Ok(())
}

pub async fn zmscore(call: &mut Call<'_>) -> Result<()> {
    call.reply.array(call.args.len() as u64 - 2);
    zscore(call).await
}

pub async fn zrank(call: &mut Call<'_>) -> Result<()> {
    rank(call, End::Front).await
}

pub async fn zrevrank(call: &mut Call<'_>) -> Result<()> {
    rank(call, End::Back).await
}

async fn rank(call: &mut Call<'_>, from: End) -> Result<()> {
    let with_score = match call.args[3..] {
        [] => false,
        [word] if is(word, "WITHSCORE") => true,
        [_] => return Err(Error::SYNTAX),
        _ => return Err(Error::arity(call.command.name)),
    };
    let mut found = None;
    if let Some(set) = call.db().get::<SortedSet>(call.args[1]).await?
        && let Some((rank, score)) = set.rank(call.args[2]).await?
    {
        found = Some((from.pick([rank, set.len() - 1 - rank]), score));
    }
    match (found, with_score) {
        (None, false) => call.reply.null(),
        (None, true) => call.reply.null_array(),
        (Some((rank, _)), false) => call.reply.integer(rank),
        (Some((rank, score)), true) => {
            call.reply.array(2);
            call.reply.integer(rank);
            call.reply.double(score);
        }
    }
    Ok(())
}

pub async fn zpopmin(call: &mut Call<'_>) -> Result<()> {
    pop(call, End::Front).await
}

pub async fn zpopmax(call: &mut Call<'_>) -> Result<()> {
    pop(call, End::Back).await
}

async fn pop(call: &mut Call<'_>, end: End) -> Result<()> {
    let key = call.args[1];
    let (count, layout) = match pop::optional_count(call.args, || Error::SYNTAX)? {
        Some(count) => (count, Layout::with_values(true, &call.reply)),
        None => (1, Layout::Flat),
    };
    match call.db().get::<SortedSet>(key).await? {
        Some(set) => pop::take_array(call, (key, &set), end, count, layout).await?,
        None => call.reply.array(0),
    }
    Ok(())
}

pub async fn bzpopmin(call: &mut Call<'_>) -> Result<()> {
    pop::one_or_block::<SortedSet>(call, End::Front).await
}

pub async fn bzpopmax(call: &mut Call<'_>) -> Result<()> {
    pop::one_or_block::<SortedSet>(call, End::Back).await
}

pub async fn zrandmember(call: &mut Call<'_>) -> Result<()> {
    random::pick::<SortedSet>(call, Some("WITHSCORES")).await
}

pub async fn zscan(call: &mut Call<'_>) -> Result<()> {
    let Some((set, scan)) = Scan::open::<SortedSet>(call, Scanned::Members).await? else {
        return Ok(());
    };
    let (entries, cursor) = set.scan(scan.cursor, scan.options.count).await?;
    let mut answer = scan.answer(&mut call.reply, cursor);
    // Scores are strings here, in RESP3 too.
    let mut text = Vec::new();
    for (member, score) in entries {
        text.clear();
        number::write_double(&mut text, score);
        answer.offer(&member, Some(&text))?;
    }
    answer.finish();
    Ok(())
}
