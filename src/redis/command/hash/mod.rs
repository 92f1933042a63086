//! Hash commands.

mod read;
mod write;

use std::ops::Range;

use super::collection::{self, Collection, Layout};
use super::{Command, Keys, command};
use crate::redis::notify::Class;
use crate::redis::value::Hash;
use crate::redis::{Reply, Result};

pub const COMMANDS: &[Command] = &[
    command!("hset", -4, WRITE | DENYOOM | FAST, Keys::ONE, write::hset),
    command!("hmset", -4, WRITE | DENYOOM | FAST, Keys::ONE, write::hmset),
    command!("hsetnx", 4, WRITE | DENYOOM | FAST, Keys::ONE, write::hsetnx),
    command!("hincrby", 4, WRITE | DENYOOM | FAST, Keys::ONE, write::hincrby),
    command!("hincrbyfloat", 4, WRITE | DENYOOM | FAST, Keys::ONE, write::hincrbyfloat),
    command!("hdel", -3, WRITE | FAST, Keys::ONE, write::hdel),
    command!("hget", 3, READONLY | FAST, Keys::ONE, read::hget),
    command!("hmget", -3, READONLY | FAST, Keys::ONE, read::hmget),
    command!("hlen", 2, READONLY | FAST, Keys::ONE, collection::size::<Hash>),
    command!("hstrlen", 3, READONLY | FAST, Keys::ONE, read::hstrlen),
    command!("hexists", 3, READONLY | FAST, Keys::ONE, read::hexists),
    command!("hkeys", 2, READONLY, Keys::ONE, read::hkeys),
    command!("hvals", 2, READONLY, Keys::ONE, read::hvals),
    command!("hgetall", 2, READONLY, Keys::ONE, read::hgetall),
    command!("hrandfield", -2, READONLY, Keys::ONE, read::hrandfield),
    command!("hscan", -3, READONLY, Keys::ONE, read::hscan),
];

impl<'a> Collection<'a> for Hash<'a> {
    const CLASS: Class = Class::HASH;

    fn size(&self) -> u64 {
        self.len()
    }

    async fn list(&self, range: Range<u64>, layout: Layout, reply: &mut Reply<'_>) -> Result<()> {
        each(self, range, layout != Layout::Names, |field, value| {
            layout.entry(reply, field, |reply| reply.optional(value))
        })
        .await
    }
}

/// Visits the fields in `range`. Values may be large, so they are read only if asked for.
async fn each(
    hash: &Hash<'_>,
    range: Range<u64>,
    with_values: bool,
    mut visit: impl FnMut(&[u8], Option<&[u8]>) -> Result<()>,
) -> Result<()> {
    if with_values {
        let mut reader = hash.read(range);
        while let Some((field, value)) = reader.next().await? {
            visit(field, Some(value))?;
        }
    } else {
        let mut reader = hash.fields(range);
        while let Some(field) = reader.next().await? {
            visit(field, None)?;
        }
    }
    Ok(())
}
