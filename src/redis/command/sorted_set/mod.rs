//! Sorted-set commands.

mod add;
mod combine;
mod members;
mod ranges;
mod span;

use std::ops::Range;

use super::collection::pop::{self, Queue};
use super::collection::{self, Collection, Layout, counted};
use super::{Command, Keys, command};
use crate::redis::notify::Class;
use crate::redis::value::{Order, SortedSet};
use crate::redis::{Reply, Result};

const STORED: Keys = Keys::Counted { at: 2, has_destination: true };

pub const COMMANDS: &[Command] = &[
    command!("zadd", -4, WRITE | DENYOOM | FAST, Keys::ONE, add::zadd),
    command!("zincrby", 4, WRITE | DENYOOM | FAST, Keys::ONE, add::zincrby),
    command!("zrem", -3, WRITE | FAST, Keys::ONE, members::zrem),
    command!("zcard", 2, READONLY | FAST, Keys::ONE, collection::size::<SortedSet>),
    command!("zscore", 3, READONLY | FAST, Keys::ONE, members::zscore),
    command!("zmscore", -3, READONLY | FAST, Keys::ONE, members::zmscore),
    command!("zrank", -3, READONLY | FAST, Keys::ONE, members::zrank),
    command!("zrevrank", -3, READONLY | FAST, Keys::ONE, members::zrevrank),
    command!("zpopmin", -2, WRITE | FAST, Keys::ONE, members::zpopmin),
    command!("zpopmax", -2, WRITE | FAST, Keys::ONE, members::zpopmax),
    command!("zmpop", -4, WRITE, counted(1), pop::many::<SortedSet>),
    command!("bzpopmin", -3, WRITE | BLOCKING | FAST, pop::KEYS, members::bzpopmin),
    command!("bzpopmax", -3, WRITE | BLOCKING | FAST, pop::KEYS, members::bzpopmax),
    command!("bzmpop", -5, WRITE | BLOCKING, counted(2), pop::many_or_block::<SortedSet>),
    command!("zrandmember", -2, READONLY, Keys::ONE, members::zrandmember),
    command!("zscan", -3, READONLY, Keys::ONE, members::zscan),
    command!("zcount", 4, READONLY | FAST, Keys::ONE, ranges::zcount),
    command!("zlexcount", 4, READONLY | FAST, Keys::ONE, ranges::zlexcount),
    command!("zrange", -4, READONLY, Keys::ONE, ranges::zrange),
    command!("zrangestore", -5, WRITE | DENYOOM, Keys::TWO, ranges::zrangestore),
    command!("zrevrange", -4, READONLY, Keys::ONE, ranges::zrevrange),
    command!("zrangebyscore", -4, READONLY, Keys::ONE, ranges::zrangebyscore),
    command!("zrevrangebyscore", -4, READONLY, Keys::ONE, ranges::zrevrangebyscore),
    command!("zrangebylex", -4, READONLY, Keys::ONE, ranges::zrangebylex),
    command!("zrevrangebylex", -4, READONLY, Keys::ONE, ranges::zrevrangebylex),
    command!("zremrangebyrank", 4, WRITE, Keys::ONE, ranges::zremrangebyrank),
    command!("zremrangebyscore", 4, WRITE, Keys::ONE, ranges::zremrangebyscore),
    command!("zremrangebylex", 4, WRITE, Keys::ONE, ranges::zremrangebylex),
    command!("zunion", -3, READONLY, counted(1), combine::zunion),
    command!("zinter", -3, READONLY, counted(1), combine::zinter),
    command!("zdiff", -3, READONLY, counted(1), combine::zdiff),
    command!("zunionstore", -4, WRITE | DENYOOM, STORED, combine::zunionstore),
    command!("zinterstore", -4, WRITE | DENYOOM, STORED, combine::zinterstore),
    command!("zdiffstore", -4, WRITE | DENYOOM, STORED, combine::zdiffstore),
    command!("zintercard", -3, READONLY, counted(1), combine::zintercard),
];

impl<'a> Collection<'a> for SortedSet<'a> {
    const CLASS: Class = Class::SORTED_SET;

    fn size(&self) -> u64 {
        self.len()
    }

    async fn list(&self, range: Range<u64>, layout: Layout, reply: &mut Reply<'_>) -> Result<()> {
        self.list_in(range, Order::Forward, layout, reply).await
    }
}

impl<'a> Queue<'a> for SortedSet<'a> {
    const END_NAMES: [&'static str; 2] = ["MIN", "MAX"];
    const POP_EVENTS: [&'static str; 2] = ["zpopmin", "zpopmax"];
    const COUNTED: Layout = Layout::Pairs;
    const LONE: Layout = Layout::Flat;

    async fn list_in(
        &self,
        range: Range<u64>,
        order: Order,
        layout: Layout,
        reply: &mut Reply<'_>,
    ) -> Result<()> {
        let mut reader = self.read(range, order);
        while let Some((member, score)) = reader.next().await? {
            layout.entry(reply, member, |reply| reply.double(score))?;
        }
        Ok(())
    }

    async fn discard(&self, range: Range<u64>) -> Result<()> {
        self.remove_range(range).await
    }
}

fn reply_score(reply: &mut Reply<'_>, score: Option<f64>) {
    match score {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}
