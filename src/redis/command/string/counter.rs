//! Arithmetic on strings that hold numbers.

use crate::redis::command::{Call, arguments};
use crate::redis::keyspace::{Db, Ttl};
use crate::redis::notify::Class;
use crate::redis::number::{self, AddError, MAX_FLOAT_BYTES, MAX_INTEGER_BYTES};
use crate::redis::value::Text;
use crate::redis::{Error, Result};

pub async fn incr(call: &mut Call<'_>) -> Result<()> {
    add(call, 1).await
}

pub async fn decr(call: &mut Call<'_>) -> Result<()> {
    add(call, -1).await
}

pub async fn incrby(call: &mut Call<'_>) -> Result<()> {
    add(call, arguments::integer(call.args[2])?).await
}

pub async fn decrby(call: &mut Call<'_>) -> Result<()> {
    let increment = arguments::integer(call.args[2])?.checked_neg();
    add(call, increment.ok_or(Error::fixed("ERR decrement would overflow"))?).await
}

async fn add(call: &mut Call<'_>, increment: i64) -> Result<()> {
    let (db, key) = (call.db(), call.args[1]);
    let sum = arguments::integer(&read_number(db, key, MAX_INTEGER_BYTES).await?)?
        .checked_add(increment)
        .ok_or(Error::fixed("ERR increment or decrement would overflow"))?;
    db.set(key, itoa::Buffer::new().format(sum).as_bytes(), Ttl::Keep).await?;
    db.notify(Class::STRING, "incrby", key);
    call.reply.integer(sum);
    Ok(())
}

pub async fn incrbyfloat(call: &mut Call<'_>) -> Result<()> {
    let (db, key) = (call.db(), call.args[1]);
    let current = read_number(db, key, MAX_FLOAT_BYTES).await?;
    let sum = number::add_floats(&current, call.args[2]).map_err(|error| match error {
        AddError::Current | AddError::Increment => Error::NOT_FLOAT,
        AddError::NotFinite => Error::fixed("ERR increment would produce NaN or Infinity"),
    })?;
    db.set(key, &sum, Ttl::Keep).await?;
    db.notify(Class::STRING, "incrbyfloat", key);
    call.reply.bulk(&sum);
    Ok(())
}

/// A counter's text. Of a string too long to be a number, only enough is read to show that.
async fn read_number(db: Db<'_>, key: &[u8], max_bytes: usize) -> Result<Vec<u8>> {
    match db.get::<Text>(key).await? {
        Some(text) => text.to_vec(0..text.len().min(max_bytes as u64 + 1)).await,
        None => Ok(b"0".into()),
    }
}
