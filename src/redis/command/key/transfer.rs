//! Commands that give a value another name or database.

use super::{counted, database};
use crate::redis::command::Call;
use crate::redis::command::arguments::is;
use crate::redis::keyspace::Db;
use crate::redis::notify::Class;
use crate::redis::{Error, Result};

const SAME: Error = Error::fixed("ERR source and destination objects are the same");

pub async fn rename(call: &mut Call<'_>) -> Result<()> {
    rename_key(call.db(), call.args[1], call.args[2], true).await?;
    call.reply.ok();
    Ok(())
}

pub async fn renamenx(call: &mut Call<'_>) -> Result<()> {
    let is_renamed = rename_key(call.db(), call.args[1], call.args[2], false).await?;
    call.reply.flag(is_renamed);
    Ok(())
}

async fn rename_key(db: Db<'_>, from: &[u8], to: &[u8], may_replace: bool) -> Result<bool> {
    db.kind(from).await?.ok_or(Error::NO_SUCH_KEY)?;
    if from == to || (!may_replace && db.kind(to).await?.is_some()) {
        return Ok(false);
    }
    db.rename(from, db, to).await?;
    db.notify(Class::GENERIC, "rename_from", from);
    db.notify(Class::GENERIC, "rename_to", to);
    Ok(true)
}

pub async fn move_to_database(call: &mut Call<'_>) -> Result<()> {
    call.refuse_if_spread()?;
    let (db, key) = (call.db(), call.args[1]);
    let to_db = call.keyspace.db(database::parse(call, call.args[2])?);
    if to_db.number() == db.number() {
        return Err(SAME);
    }
    let is_moved = to_db.kind(key).await?.is_none() && db.rename(key, to_db, key).await?;
    if is_moved {
        db.notify(Class::GENERIC, "move_from", key);
        to_db.notify(Class::GENERIC, "move_to", key);
    }
    call.reply.flag(is_moved);
    Ok(())
}

pub async fn copy(call: &mut Call<'_>) -> Result<()> {
    let (db, from, to) = (call.db(), call.args[1], call.args[2]);
    let (mut to_db, mut may_replace) = (db, false);
    let mut options = call.args[3..].iter();
    while let Some(word) = options.next() {
        if is(word, "REPLACE") {
            may_replace = true;
        } else if is(word, "DB") {
            to_db = call.keyspace.db(database::parse(call, options.next().ok_or(Error::SYNTAX)?)?);
        } else {
            return Err(Error::SYNTAX);
        }
    }
    if to_db.number() == db.number() && from == to {
        return Err(SAME);
    }
    let is_copied = counted(call, db.kind(from)).await?.is_some()
        && (may_replace || to_db.kind(to).await?.is_none())
        && db.copy(from, to_db, to).await?;
    if is_copied {
        to_db.notify(Class::GENERIC, "copy_to", to);
    }
    call.reply.flag(is_copied);
    Ok(())
}
