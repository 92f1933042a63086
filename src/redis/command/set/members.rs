//! Commands on the members of one set, and SMOVE.

use crate::redis::command::Call;
use crate::redis::command::arguments::Scanned;
use crate::redis::command::collection::{Collection, Layout, list_all, pop, random, remove_named};
use crate::redis::command::collection::{Named, scan::Scan};
use crate::redis::notify::Class;
use crate::redis::value::Set;
use crate::redis::{Error, Reply, Result};

pub async fn sadd(call: &mut Call<'_>) -> Result<()> {
    let (db, key) = (call.db(), call.args[1]);
    let set = db.get_or_create::<Set>(key).await?;
    let mut added = 0;
    let mut members = Named::new(Some(&set), &call.args[2..]);
    while let Some(member) = members.next().await? {
        added += u64::from(set.insert(member).await?);
    }
    if added > 0 {
        db.notify(Class::SET, "sadd", key);
    }
    call.reply.integer(added);
    Ok(())
}

pub async fn srem(call: &mut Call<'_>) -> Result<()> {
    remove_named(call, "srem", Set::remove).await
}

/// Also serves SMISMEMBER, after its header.
pub async fn sismember(call: &mut Call<'_>) -> Result<()> {
    let set = call.db().get::<Set>(call.args[1]).await?;
    let mut members = Named::new(set.as_ref(), &call.args[2..]);
    while let Some(member) = members.next().await? {
        call.reply.flag(if let Some(set) = &set { set.contains(member).await? } else { false });
    }
    Ok(())
}

pub async fn smismember(call: &mut Call<'_>) -> Result<()> {
    call.reply.array(call.args.len() as u64 - 2);
    sismember(call).await
}

pub async fn smembers(call: &mut Call<'_>) -> Result<()> {
    list_all::<Set>(call, Reply::set, Layout::Names).await
}

pub async fn smove(call: &mut Call<'_>) -> Result<()> {
    let (db, from, to, member) = (call.db(), call.args[1], call.args[2], call.args[3]);
    let Some(source) = db.get::<Set>(from).await? else {
        call.reply.flag(false);
        return Ok(());
    };
    // A destination of another type is an error even if there is nothing to move.
    db.get::<Set>(to).await?;
    if from == to {
        call.reply.flag(source.contains(member).await?);
        return Ok(());
    }
    let is_moved = source.remove(member).await?;
    if is_moved {
        db.notify_removal(Class::SET, "srem", from);
        if db.get_or_create::<Set>(to).await?.insert(member).await? {
            db.notify(Class::SET, "sadd", to);
        }
    }
    call.reply.flag(is_moved);
    Ok(())
}

pub async fn spop(call: &mut Call<'_>) -> Result<()> {
    let (db, key, reply) = (call.db(), call.args[1], &mut call.reply);
    let wanted = pop::optional_count(call.args, || Error::SYNTAX)?;
    let Some(set) = db.get::<Set>(key).await?.filter(|_| wanted != Some(0)) else {
        if wanted.is_some() {
            reply.set(0)
        } else {
            reply.null()
        }
        return Ok(());
    };
    let count = wanted.unwrap_or(1).min(set.len());
    if wanted.is_some() {
        reply.set(count);
    }
    if count == set.len() {
        set.list(0..count, Layout::Names, reply).await?;
        db.delete(key).await?;
    } else {
        for _ in 0..count {
            pop_one(&set, reply).await?;
        }
    }
    db.notify_removal(Class::SET, "spop", key);
    Ok(())
}

async fn pop_one(set: &Set<'_>, reply: &mut Reply<'_>) -> Result<()> {
    let position = fastrand::u64(..set.len());
    let member = set.read(position..position + 1).next().await?.map(<[u8]>::to_vec);
    if let Some(member) = &member {
        set.remove(member).await?;
    }
    reply.optional(member.as_deref());
    reply.check_size()
}

pub async fn srandmember(call: &mut Call<'_>) -> Result<()> {
    random::pick::<Set>(call, None).await
}

pub async fn sscan(call: &mut Call<'_>) -> Result<()> {
    let Some((set, scan)) = Scan::open::<Set>(call, Scanned::Members).await? else { return Ok(()) };
    let (range, cursor) = set.scan(scan.cursor, scan.options.count).await?;
    let mut answer = scan.answer(&mut call.reply, cursor);
    let mut reader = set.read(range);
    while let Some(member) = reader.next().await? {
        answer.offer(member, None)?;
    }
    answer.finish();
    Ok(())
}
