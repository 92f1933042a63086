//! SUNION, SINTER and SDIFF, their STORE forms, and SINTERCARD.

use std::ops::ControlFlow::Continue;

use crate::redis::command::Call;
use crate::redis::command::arguments::is;
use crate::redis::command::collection::algebra::{
    Aggregate, Combination, Members, Operation, Source, parse_limit,
};
use crate::redis::command::collection::{Destination, key_count};
use crate::redis::keyspace::Db;
use crate::redis::value::Set;
use crate::redis::{Error, Result, number};

/// Redis gives a set of up to this many integers in order, and programs come to rely on it.
const MAX_ORDERED_INTEGERS: usize = 512;

pub async fn sunion(call: &mut Call<'_>) -> Result<()> {
    let union = open(call.db(), &call.args[1..], Operation::Union).await?;
    let mut members = union.gather().await?;
    if members.len() <= MAX_ORDERED_INTEGERS
        && members.iter().all(|(member, _)| number::integer(member).is_some())
    {
        members.sort_by_cached_key(|(member, _)| number::integer(member));
    }
    call.reply.set(members.len() as u64);
    for (member, _) in members {
        call.reply.bulk(&member);
    }
    call.reply.check_size()
}

pub async fn sinter(call: &mut Call<'_>) -> Result<()> {
    stream(call, Operation::Intersection).await
}

pub async fn sdiff(call: &mut Call<'_>) -> Result<()> {
    stream(call, Operation::Difference).await
}

async fn stream(call: &mut Call<'_>, operation: Operation) -> Result<()> {
    let combination = open(call.db(), &call.args[1..], operation).await?;
    let (mark, mut count) = (call.reply.mark(), 0);
    let write = async |member: &[u8], _| {
        count += 1;
        call.reply.bulk(member);
        call.reply.check_size().map(Continue)
    };
    combination.each(write).await?;
    call.reply.set_at(mark, count);
    Ok(())
}

pub async fn sunionstore(call: &mut Call<'_>) -> Result<()> {
    store(call, Operation::Union).await
}

pub async fn sinterstore(call: &mut Call<'_>) -> Result<()> {
    store(call, Operation::Intersection).await
}

pub async fn sdiffstore(call: &mut Call<'_>) -> Result<()> {
    store(call, Operation::Difference).await
}

async fn store(call: &mut Call<'_>, operation: Operation) -> Result<()> {
    let mut destination = Destination::<Set>::new(call);
    let combination = open(call.db(), &call.args[2..], operation).await?;
    let insert = async |member: &[u8], _| {
        destination.open().await?.insert(member).await?;
        Ok(Continue(()))
    };
    combination.each(insert).await?;
    destination.finish(call).await
}

pub async fn sintercard(call: &mut Call<'_>) -> Result<()> {
    let (keys, options) = call.args[2..]
        .split_at_checked(key_count(call.args[1])?)
        .ok_or(Error::fixed("ERR Number of keys can't be greater than number of args"))?;
    let mut limit = u64::MAX;
    for option in options.chunks(2) {
        match option {
            [word, value] if is(word, "LIMIT") => limit = parse_limit(value)?,
            _ => return Err(Error::SYNTAX),
        }
    }
    let intersection = open(call.db(), keys, Operation::Intersection).await?;
    call.reply.integer(intersection.count(limit).await?);
    Ok(())
}

async fn open<'a>(db: Db<'a>, keys: &[&[u8]], operation: Operation) -> Result<Combination<'a>> {
    let mut sources = Vec::with_capacity(keys.len());
    for key in keys {
        sources
            .push(Source::new(db.get::<Set>(key).await?.map_or(Members::Missing, Members::Plain)));
    }
    let mut combination = Combination { operation, aggregate: Aggregate::default(), sources };
    if operation == Operation::Intersection {
        combination.put_smallest_first();
    }
    Ok(combination)
}
