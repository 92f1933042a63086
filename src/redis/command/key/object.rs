//! OBJECT and MEMORY USAGE.

use crate::redis::command::arguments::{self, is};
use crate::redis::command::{Call, help};
use crate::redis::keyspace::Db;
use crate::redis::value::{Kind, Set, Text};
use crate::redis::{Error, Result, number};

/// The longest string that Redis calls `embstr`.
const MAX_EMBEDDED_BYTES: u64 = 44;

pub async fn encoding(call: &mut Call<'_>) -> Result<()> {
    let name = encoding_of(call.db(), call.args[2]).await?;
    call.reply.optional(name.map(str::as_bytes));
    Ok(())
}

/// Redis's compact encodings stand for a value in one record, and its others for a paged one.
async fn encoding_of(db: Db<'_>, key: &[u8]) -> Result<Option<&'static str>> {
    let Some((kind, footprint)) = db.kind(key).await?.zip(db.footprint(key).await?) else {
        return Ok(None);
    };
    Ok(Some(match (kind, footprint.is_paged) {
        (Kind::String, _) => text_encoding(&db.get_or_create(key).await?).await?,
        (Kind::Set, false) if has_only_integers(&db.get_or_create(key).await?).await? => "intset",
        (_, false) => "listpack",
        (Kind::List, true) => "quicklist",
        (Kind::Hash | Kind::Set, true) => "hashtable",
        (Kind::SortedSet, true) => "skiplist",
    }))
}

async fn text_encoding(text: &Text<'_>) -> Result<&'static str> {
    if text.len() > MAX_EMBEDDED_BYTES {
        return Ok("raw");
    }
    Ok(if number::integer(&text.to_vec(0..text.len()).await?).is_some() { "int" } else { "embstr" })
}

async fn has_only_integers(set: &Set<'_>) -> Result<bool> {
    let mut members = set.read(0..set.len());
    while let Some(member) = members.next().await? {
        if number::integer(member).is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Values are never shared.
pub async fn refcount(call: &mut Call<'_>) -> Result<()> {
    match call.db().kind(call.args[2]).await? {
        Some(_) => call.reply.integer(1),
        None => call.reply.null(),
    }
    Ok(())
}

/// IDLETIME and FREQ, which would cost memory for every key.
pub async fn untracked(call: &mut Call<'_>) -> Result<()> {
    if call.db().kind(call.args[2]).await?.is_some() {
        return Err(Error::fixed("ERR the time and frequency of access to keys are not tracked"));
    }
    call.reply.null();
    Ok(())
}

pub async fn memory_usage(call: &mut Call<'_>) -> Result<()> {
    // Nothing needs sampling, so the option is only checked.
    for option in call.args[3..].chunks(2) {
        match option {
            [word, count] if is(word, "SAMPLES") && arguments::integer(count)? >= 0 => {}
            _ => return Err(Error::SYNTAX),
        }
    }
    match call.db().footprint(call.args[2]).await? {
        Some(footprint) => call.reply.integer(footprint.bytes),
        None => call.reply.null(),
    }
    Ok(())
}

pub async fn object_help(call: &mut Call<'_>) -> Result<()> {
    help::reply(call, &["ENCODING <key>", "REFCOUNT <key>"])
}

pub async fn memory_help(call: &mut Call<'_>) -> Result<()> {
    help::reply(call, &["USAGE <key> [SAMPLES <count>]"])
}
