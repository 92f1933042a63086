//! Commands that read a hash.

use super::each;
use crate::redis::command::Call;
use crate::redis::command::arguments::Scanned;
use crate::redis::command::collection::{Layout, list_all, random};
use crate::redis::command::collection::{Named, scan::Scan};
use crate::redis::value::Hash;
use crate::redis::{Reply, Result};

/// Also serves HMGET, after its header.
pub async fn hget(call: &mut Call<'_>) -> Result<()> {
    let hash = call.db().get::<Hash>(call.args[1]).await?;
    let mut fields = Named::new(hash.as_ref(), &call.args[2..]);
    while let Some(field) = fields.next().await? {
        let value = if let Some(hash) = &hash { hash.get(field).await? } else { None };
        call.reply.optional(value.as_deref());
        call.reply.check_size()?;
    }
    Ok(())
}

pub async fn hmget(call: &mut Call<'_>) -> Result<()> {
    call.reply.array(call.args.len() as u64 - 2);
    hget(call).await
}

pub async fn hstrlen(call: &mut Call<'_>) -> Result<()> {
    let length = value_length(call).await?;
    call.reply.integer(length.unwrap_or(0));
    Ok(())
}

pub async fn hexists(call: &mut Call<'_>) -> Result<()> {
    let length = value_length(call).await?;
    call.reply.flag(length.is_some());
    Ok(())
}

async fn value_length(call: &Call<'_>) -> Result<Option<u64>> {
    match call.db().get::<Hash>(call.args[1]).await? {
        Some(hash) => hash.value_len(call.args[2]).await,
        None => Ok(None),
    }
}

pub async fn hkeys(call: &mut Call<'_>) -> Result<()> {
    list_all::<Hash>(call, Reply::array, Layout::Names).await
}

pub async fn hgetall(call: &mut Call<'_>) -> Result<()> {
    list_all::<Hash>(call, Reply::map, Layout::Flat).await
}

pub async fn hvals(call: &mut Call<'_>) -> Result<()> {
    let Some(hash) = call.db().get::<Hash>(call.args[1]).await? else {
        call.reply.array(0);
        return Ok(());
    };
    call.reply.array(hash.len());
    each(&hash, 0..hash.len(), true, |_, value| {
        call.reply.optional(value);
        call.reply.check_size()
    })
    .await
}

pub async fn hrandfield(call: &mut Call<'_>) -> Result<()> {
    random::pick::<Hash>(call, Some("WITHVALUES")).await
}

pub async fn hscan(call: &mut Call<'_>) -> Result<()> {
    let Some((hash, scan)) = Scan::open::<Hash>(call, Scanned::Fields).await? else {
        return Ok(());
    };
    let (range, cursor) = hash.scan(scan.cursor, scan.options.count).await?;
    let with_values = scan.options.has_values;
    let mut answer = scan.answer(&mut call.reply, cursor);
    each(&hash, range, with_values, |field, value| answer.offer(field, value)).await?;
    answer.finish();
    Ok(())
}
