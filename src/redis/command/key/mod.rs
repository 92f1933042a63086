//! Commands on keys of any kind, and on whole databases.

mod database;
mod expiry;
mod listing;
mod object;
mod transfer;

use super::{Call, Command, Flags, Keys, command};
use crate::redis::Result;
use crate::redis::keyspace::Db;
use crate::redis::notify::Class;
use crate::redis::value::Kind;

const AFTER_SUBCOMMAND: Keys = Keys::Range { first: 2, last: 2, step: 1 };

pub const COMMANDS: &[Command] = &[
    command!("copy", -3, WRITE | DENYOOM, Keys::TWO, transfer::copy),
    command!("del", -2, WRITE | BLIND, Keys::ALL, del),
    command!("exists", -2, READONLY | FAST | BLIND, Keys::ALL, exists),
    command!("expire", -3, WRITE | FAST, Keys::ONE, expiry::expire),
    command!("expireat", -3, WRITE | FAST, Keys::ONE, expiry::expireat),
    command!("expiretime", 2, READONLY | FAST, Keys::ONE, expiry::expiretime),
    command!("keys", 2, READONLY, Keys::None, listing::keys),
    command!("move", 3, WRITE | FAST, Keys::ONE, transfer::move_to_database),
    command!("object|encoding", 3, READONLY, AFTER_SUBCOMMAND, object::encoding),
    command!("object|freq", 3, READONLY | BLIND, AFTER_SUBCOMMAND, object::untracked),
    command!("object|help", 2, LOADING | STALE, Keys::None, object::object_help),
    command!("object|idletime", 3, READONLY | BLIND, AFTER_SUBCOMMAND, object::untracked),
    command!("object|refcount", 3, READONLY | BLIND, AFTER_SUBCOMMAND, object::refcount),
    command!("persist", 2, WRITE | FAST, Keys::ONE, expiry::persist),
    command!("pexpire", -3, WRITE | FAST, Keys::ONE, expiry::pexpire),
    command!("pexpireat", -3, WRITE | FAST, Keys::ONE, expiry::pexpireat),
    command!("pexpiretime", 2, READONLY | FAST, Keys::ONE, expiry::pexpiretime),
    command!("pttl", 2, READONLY | FAST, Keys::ONE, expiry::pttl),
    command!("randomkey", 1, READONLY, Keys::None, listing::randomkey),
    command!("rename", 3, WRITE, Keys::TWO, transfer::rename),
    command!("renamenx", 3, WRITE | FAST, Keys::TWO, transfer::renamenx),
    command!("scan", -2, READONLY, Keys::None, listing::scan),
    command!("touch", -2, READONLY | FAST | BLIND, Keys::ALL, exists),
    command!("ttl", 2, READONLY | FAST, Keys::ONE, expiry::ttl),
    command!("type", 2, READONLY | FAST | BLIND, Keys::ONE, type_of),
    command!("unlink", -2, WRITE | FAST | BLIND, Keys::ALL, del),
];

/// Those that Redis counts as server commands.
pub const SERVER_COMMANDS: &[Command] = &[
    command!("dbsize", 1, READONLY | FAST, Keys::None, database::dbsize),
    command!("flushall", -1, WRITE, Keys::None, database::flushall),
    command!("flushdb", -1, WRITE, Keys::None, database::flushdb),
    command!("memory|help", 2, LOADING | STALE, Keys::None, object::memory_help),
    command!("memory|usage", -3, READONLY, AFTER_SUBCOMMAND, object::memory_usage),
    command!("swapdb", 3, WRITE | FAST, Keys::None, database::swapdb),
];

async fn del(call: &mut Call<'_>) -> Result<()> {
    let (db, mut count) = (call.db(), 0u64);
    for key in &call.args[1..] {
        count += u64::from(delete(db, key).await?);
    }
    call.reply.integer(count);
    Ok(())
}

/// Has the lookups of `reading` count as hits and misses, even in a command that writes.
pub async fn counted<T>(call: &Call<'_>, reading: impl Future<Output = T>) -> T {
    call.keyspace.enter(true, false);
    let outcome = reading.await;
    call.keyspace.enter(call.command.has(Flags::READONLY), false);
    outcome
}

/// Deletes a key and announces it, if it exists.
pub async fn delete(db: Db<'_>, key: &[u8]) -> Result<bool> {
    let existed = db.delete(key).await?;
    if existed {
        db.notify(Class::GENERIC, "del", key);
    }
    Ok(existed)
}

async fn exists(call: &mut Call<'_>) -> Result<()> {
    let (db, mut count) = (call.db(), 0u64);
    for key in &call.args[1..] {
        count += u64::from(db.kind(key).await?.is_some());
    }
    call.reply.integer(count);
    Ok(())
}

async fn type_of(call: &mut Call<'_>) -> Result<()> {
    let kind = call.db().kind(call.args[1]).await?;
    call.reply.simple(kind.map_or("none", Kind::name));
    Ok(())
}
