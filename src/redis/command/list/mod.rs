//! List commands.

mod ends;
mod positions;
mod search;

use std::ops::Range;

use super::collection::pop::{self, Queue};
use super::collection::{self, Collection, Layout, counted};
use super::{Command, Keys, command};
use crate::redis::notify::Class;
use crate::redis::value::{List, Order};
use crate::redis::{Reply, Result};

pub const COMMANDS: &[Command] = &[
    command!("lpush", -3, WRITE | DENYOOM | FAST, Keys::ONE, ends::lpush),
    command!("rpush", -3, WRITE | DENYOOM | FAST, Keys::ONE, ends::rpush),
    command!("lpushx", -3, WRITE | DENYOOM | FAST, Keys::ONE, ends::lpushx),
    command!("rpushx", -3, WRITE | DENYOOM | FAST, Keys::ONE, ends::rpushx),
    command!("lpop", -2, WRITE | FAST, Keys::ONE, ends::lpop),
    command!("rpop", -2, WRITE | FAST, Keys::ONE, ends::rpop),
    command!("lmpop", -4, WRITE, counted(1), pop::many::<List>),
    command!("blpop", -3, WRITE | BLOCKING, pop::KEYS, ends::blpop),
    command!("brpop", -3, WRITE | BLOCKING, pop::KEYS, ends::brpop),
    command!("blmpop", -5, WRITE | BLOCKING, counted(2), pop::many_or_block::<List>),
    command!("lmove", 5, WRITE | DENYOOM, Keys::TWO, ends::lmove),
    command!("rpoplpush", 3, WRITE | DENYOOM, Keys::TWO, ends::rpoplpush),
    command!("blmove", 6, WRITE | DENYOOM | BLOCKING, Keys::TWO, ends::blmove),
    command!("brpoplpush", 4, WRITE | DENYOOM | BLOCKING, Keys::TWO, ends::brpoplpush),
    command!("llen", 2, READONLY | FAST, Keys::ONE, collection::size::<List>),
    command!("lindex", 3, READONLY, Keys::ONE, positions::lindex),
    command!("lset", 4, WRITE | DENYOOM, Keys::ONE, positions::lset),
    command!("lrange", 4, READONLY, Keys::ONE, positions::lrange),
    command!("ltrim", 4, WRITE, Keys::ONE, positions::ltrim),
    command!("linsert", 5, WRITE | DENYOOM, Keys::ONE, search::linsert),
    command!("lrem", 4, WRITE, Keys::ONE, search::lrem),
    command!("lpos", -3, READONLY, Keys::ONE, search::lpos),
];

impl<'a> Collection<'a> for List<'a> {
    const CLASS: Class = Class::LIST;

    fn size(&self) -> u64 {
        self.len()
    }

    async fn list(&self, range: Range<u64>, layout: Layout, reply: &mut Reply<'_>) -> Result<()> {
        self.list_in(range, Order::Forward, layout, reply).await
    }
}

impl<'a> Queue<'a> for List<'a> {
    const END_NAMES: [&'static str; 2] = ["LEFT", "RIGHT"];
    const POP_EVENTS: [&'static str; 2] = ["lpop", "rpop"];
    const COUNTED: Layout = Layout::Names;
    const LONE: Layout = Layout::Names;

    async fn list_in(
        &self,
        range: Range<u64>,
        order: Order,
        _: Layout,
        reply: &mut Reply<'_>,
    ) -> Result<()> {
        let mut reader = self.read(range, order);
        while let Some(element) = reader.next().await? {
            reply.bulk(element);
            reply.check_size()?;
        }
        Ok(())
    }

    async fn discard(&self, range: Range<u64>) -> Result<()> {
        self.remove(range).await
    }
}
