//! ZUNION, ZINTER and ZDIFF, their STORE forms, and ZINTERCARD.

use std::cmp::Ordering;
use std::ops::ControlFlow::Continue;

use crate::redis::command::Call;
use crate::redis::command::arguments::{integer, is};
use crate::redis::command::collection::algebra::{
    Aggregate, Combination, Members, Operation, Source, parse_limit,
};
use crate::redis::command::collection::{Destination, Layout};
use crate::redis::keyspace::Db;
use crate::redis::value::{Set, SortedSet};
use crate::redis::{Error, Result, number};

pub async fn zunion(call: &mut Call<'_>) -> Result<()> {
    reply(call, Operation::Union).await
}

pub async fn zinter(call: &mut Call<'_>) -> Result<()> {
    reply(call, Operation::Intersection).await
}

pub async fn zdiff(call: &mut Call<'_>) -> Result<()> {
    reply(call, Operation::Difference).await
}

async fn reply(call: &mut Call<'_>, operation: Operation) -> Result<()> {
    let query = Query::open(call, operation, Output::Reply).await?;
    let mut entries = query.combination.gather().await?;
    entries.sort_unstable_by(|(member, score), (other_member, other_score)| {
        let by_score = score.partial_cmp(other_score).unwrap_or(Ordering::Equal);
        by_score.then_with(|| member.cmp(other_member))
    });
    let layout = Layout::with_values(query.with_scores, &call.reply);
    layout.begin(&mut call.reply, entries.len() as u64);
    for (member, score) in entries {
        layout.entry(&mut call.reply, &member, |reply| reply.double(score))?;
    }
    Ok(())
}

pub async fn zunionstore(call: &mut Call<'_>) -> Result<()> {
    store(call, Operation::Union).await
}

pub async fn zinterstore(call: &mut Call<'_>) -> Result<()> {
    store(call, Operation::Intersection).await
}

pub async fn zdiffstore(call: &mut Call<'_>) -> Result<()> {
    store(call, Operation::Difference).await
}

async fn store(call: &mut Call<'_>, operation: Operation) -> Result<()> {
    let mut destination = Destination::<SortedSet>::new(call);
    let Query { combination, .. } = Query::open(call, operation, Output::Store).await?;
    let insert = async |member: &[u8], mut score| {
        let set = destination.open().await?;
        if operation == Operation::Union
            && let Some(so_far) = set.score(member).await?
        {
            score = combination.aggregate.apply(so_far, score);
        }
        set.insert(member, score).await?;
        Ok(Continue(()))
    };
    combination.each(insert).await?;
    destination.finish(call).await
}

pub async fn zintercard(call: &mut Call<'_>) -> Result<()> {
    let query = Query::open(call, Operation::Intersection, Output::Count).await?;
    call.reply.integer(query.combination.count(query.limit).await?);
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Reply,
    Store,
    Count,
}

/// `numkeys key [key ...]` and the options after them.
struct Query<'a> {
    combination: Combination<'a>,
    with_scores: bool,
    limit: u64,
}

impl<'a> Query<'a> {
    async fn open(call: &Call<'a>, operation: Operation, output: Output) -> Result<Self> {
        let args = &call.args[if output == Output::Store { 2 } else { 1 }..];
        let Ok(key_count @ 1..) = usize::try_from(integer(args[0])?) else {
            let name = call.command.name;
            let text = format!("ERR at least 1 input key is needed for '{name}' command");
            return Err(Error::new(text));
        };
        let (keys, options) = args[1..].split_at_checked(key_count).ok_or(Error::SYNTAX)?;
        let mut sources = Vec::with_capacity(keys.len());
        for key in keys {
            sources.push(Source::new(members(call.db(), key).await?));
        }
        let combination = Combination { operation, aggregate: Aggregate::default(), sources };
        let mut query = Self { combination, with_scores: false, limit: u64::MAX };
        query.read_options(options, output)?;
        if operation != Operation::Difference {
            query.combination.put_smallest_first();
        }
        Ok(query)
    }

    fn read_options(&mut self, mut args: &[&[u8]], output: Output) -> Result<()> {
        let Combination { operation, aggregate, sources } = &mut self.combination;
        let merges_scores = *operation != Operation::Difference && output != Output::Count;
        while let [word, rest @ ..] = args {
            let taken = match rest {
                _ if merges_scores && is(word, "WEIGHTS") && rest.len() >= sources.len() => {
                    for (source, weight) in sources.iter_mut().zip(rest) {
                        source.weight = number::float(weight)
                            .ok_or(Error::fixed("ERR weight value is not a float"))?;
                    }
                    sources.len()
                }
                [name, ..] if merges_scores && is(word, "AGGREGATE") => {
                    *aggregate = Aggregate::parse(name)?;
                    1
                }
                [limit, ..] if output == Output::Count && is(word, "LIMIT") => {
                    self.limit = parse_limit(limit)?;
                    1
                }
                _ if output == Output::Reply && is(word, "WITHSCORES") => {
                    self.with_scores = true;
                    0
                }
                _ => return Err(Error::SYNTAX),
            };
            args = &rest[taken..];
        }
        Ok(())
    }
}

async fn members<'a>(db: Db<'a>, key: &[u8]) -> Result<Members<'a>> {
    let members = match db.get::<SortedSet>(key).await {
        Err(Error::Reply(_wrong_type)) => db.get::<Set>(key).await?.map(Members::Plain),
        sorted => sorted?.map(Members::Sorted),
    };
    Ok(members.unwrap_or(Members::Missing))
}
