//! Commands that change a hash.

use crate::redis::command::Call;
use crate::redis::command::arguments::integer;
use crate::redis::command::collection::remove_named;
use crate::redis::notify::Class;
use crate::redis::number::{self, AddError, MAX_FLOAT_BYTES};
use crate::redis::value::{Hash, NAMES_AT_ONCE, Type};
use crate::redis::{Error, Result};

pub async fn hset(call: &mut Call<'_>) -> Result<()> {
    let added = set_pairs(call).await?;
    call.reply.integer(added);
    Ok(())
}

pub async fn hmset(call: &mut Call<'_>) -> Result<()> {
    set_pairs(call).await?;
    call.reply.ok();
    Ok(())
}

/// Returns how many of the fields are new.
async fn set_pairs(call: &Call<'_>) -> Result<u64> {
    let (db, key) = (call.db(), call.args[1]);
    let (pairs, []) = call.args[2..].as_chunks() else {
        return Err(Error::arity(call.command.name));
    };
    let hash = db.get_or_create::<Hash>(key).await?;
    let mut added = 0;
    for pairs in pairs.chunks(NAMES_AT_ONCE) {
        hash.value().prefetch(pairs.iter().map(|[field, _]| *field)).await?;
        for [field, value] in pairs {
            added += u64::from(hash.insert(field, value).await?);
        }
    }
    db.notify(Class::HASH, "hset", key);
    Ok(added)
}

pub async fn hsetnx(call: &mut Call<'_>) -> Result<()> {
    let hash = call.db().get_or_create::<Hash>(call.args[1]).await?;
    if hash.value_len(call.args[2]).await?.is_none() {
        return hset(call).await;
    }
    call.reply.flag(false);
    Ok(())
}

pub async fn hdel(call: &mut Call<'_>) -> Result<()> {
    remove_named(call, "hdel", Hash::remove).await
}

pub async fn hincrby(call: &mut Call<'_>) -> Result<()> {
    const NOT_INTEGER: Error = Error::fixed("ERR hash value is not an integer");
    let (db, key, field) = (call.db(), call.args[1], call.args[2]);
    let increment = integer(call.args[3])?;
    let hash = db.get_or_create::<Hash>(key).await?;
    let current = operand(&hash, field).await?.and_then(|text| number::integer(&text));
    let sum = current.ok_or(NOT_INTEGER)?.checked_add(increment);
    let sum = sum.ok_or(Error::fixed("ERR increment or decrement would overflow"))?;
    hash.insert(field, itoa::Buffer::new().format(sum).as_bytes()).await?;
    db.notify(Class::HASH, "hincrby", key);
    call.reply.integer(sum);
    Ok(())
}

pub async fn hincrbyfloat(call: &mut Call<'_>) -> Result<()> {
    const NOT_FLOAT: Error = Error::fixed("ERR hash value is not a float");
    let (db, key, field, increment) = (call.db(), call.args[1], call.args[2], call.args[3]);
    // A bad increment is reported ahead of a wrong type.
    number::add_floats(b"0", increment).map_err(|error| match error {
        AddError::NotFinite => Error::fixed("ERR value is NaN or Infinity"),
        _ => Error::NOT_FLOAT,
    })?;
    let hash = db.get_or_create::<Hash>(key).await?;
    let current = operand(&hash, field).await?.ok_or(NOT_FLOAT)?;
    let sum = number::add_floats(&current, increment).map_err(|error| match error {
        AddError::NotFinite => Error::fixed("ERR increment would produce NaN or Infinity"),
        _ => NOT_FLOAT,
    })?;
    hash.insert(field, &sum).await?;
    db.notify(Class::HASH, "hincrbyfloat", key);
    call.reply.bulk(&sum);
    Ok(())
}

/// The text of a field that is to be added to, unless it is too long to be a number.
async fn operand(hash: &Hash<'_>, field: &[u8]) -> Result<Option<Vec<u8>>> {
    match hash.value_len(field).await? {
        None => Ok(Some(b"0".to_vec())),
        Some(length) if length > MAX_FLOAT_BYTES as u64 => Ok(None),
        Some(_) => hash.get(field).await,
    }
}
