//! Commands on parts of strings.

use std::ops::Range;

use super::reply_range;
use crate::redis::command::{Call, arguments};
use crate::redis::notify::Class;
use crate::redis::value::{MAX_STRING_BYTES, Text};
use crate::redis::{Error, Result};

/// The positions from `start` to `end` inclusive. Unlike in a list, an `end` before the first
/// position means the first position.
pub fn string_range(start: i64, end: i64, len: u64) -> Range<u64> {
    arguments::index_range(start, end.max(0i64.saturating_sub_unsigned(len)), len)
}

/// As [`string_range`], but always empty if both ends count from the back and are crossed.
pub fn ordered_range(start: i64, end: i64, len: u64) -> Range<u64> {
    if end < start && start < 0 { 0..0 } else { string_range(start, end, len) }
}

pub fn check_length(len: u64) -> Result<()> {
    if len > MAX_STRING_BYTES {
        return Err(Error::fixed("ERR string exceeds maximum allowed size (proto-max-bulk-len)"));
    }
    Ok(())
}

pub async fn strlen(call: &mut Call<'_>) -> Result<()> {
    let text = call.db().get::<Text>(call.args[1]).await?;
    call.reply.integer(text.map_or(0, |text| text.len()));
    Ok(())
}

pub async fn getrange(call: &mut Call<'_>) -> Result<()> {
    let (start, end) = (arguments::integer(call.args[2])?, arguments::integer(call.args[3])?);
    let Some(text) = call.db().get::<Text>(call.args[1]).await? else {
        call.reply.bulk(b"");
        return Ok(());
    };
    reply_range(&mut call.reply, &text, ordered_range(start, end, text.len())).await
}

pub async fn append(call: &mut Call<'_>) -> Result<()> {
    let (db, key, value) = (call.db(), call.args[1], call.args[2]);
    let text = db.get_or_create::<Text>(key).await?;
    check_length(text.len() + value.len() as u64)?;
    text.write(text.len(), value).await?;
    db.notify(Class::STRING, "append", key);
    call.reply.integer(text.len());
    Ok(())
}

pub async fn setrange(call: &mut Call<'_>) -> Result<()> {
    let (db, key, value) = (call.db(), call.args[1], call.args[3]);
    let offset = u64::try_from(arguments::integer(call.args[2])?)
        .map_err(|_| Error::fixed("ERR offset is out of range"))?;
    let old = db.get::<Text>(key).await?;
    if value.is_empty() {
        call.reply.integer(old.map_or(0, |text| text.len()));
        return Ok(());
    }
    check_length(offset + value.len() as u64)?;
    let text = db.get_or_create::<Text>(key).await?;
    text.write(offset, value).await?;
    db.notify(Class::STRING, "setrange", key);
    call.reply.integer(text.len());
    Ok(())
}
