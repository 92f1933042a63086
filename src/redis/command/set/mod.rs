//! Set commands.

mod combine;
mod members;

use std::ops::Range;

use super::collection::{self, Collection, Layout, counted};
use super::{Command, Keys, command};
use crate::redis::notify::Class;
use crate::redis::value::Set;
use crate::redis::{Reply, Result};

pub const COMMANDS: &[Command] = &[
    command!("sadd", -3, WRITE | DENYOOM | FAST, Keys::ONE, members::sadd),
    command!("srem", -3, WRITE | FAST, Keys::ONE, members::srem),
    command!("scard", 2, READONLY | FAST, Keys::ONE, collection::size::<Set>),
    command!("sismember", 3, READONLY | FAST, Keys::ONE, members::sismember),
    command!("smismember", -3, READONLY | FAST, Keys::ONE, members::smismember),
    command!("smembers", 2, READONLY, Keys::ONE, members::smembers),
    command!("smove", 4, WRITE | FAST, Keys::TWO, members::smove),
    command!("spop", -2, WRITE | FAST, Keys::ONE, members::spop),
    command!("srandmember", -2, READONLY, Keys::ONE, members::srandmember),
    command!("sscan", -3, READONLY, Keys::ONE, members::sscan),
    command!("sunion", -2, READONLY, Keys::ALL, combine::sunion),
    command!("sinter", -2, READONLY, Keys::ALL, combine::sinter),
    command!("sdiff", -2, READONLY, Keys::ALL, combine::sdiff),
    command!("sunionstore", -3, WRITE | DENYOOM, Keys::ALL, combine::sunionstore),
    command!("sinterstore", -3, WRITE | DENYOOM, Keys::ALL, combine::sinterstore),
    command!("sdiffstore", -3, WRITE | DENYOOM, Keys::ALL, combine::sdiffstore),
    command!("sintercard", -3, READONLY, counted(1), combine::sintercard),
];

impl<'a> Collection<'a> for Set<'a> {
    const CLASS: Class = Class::SET;

    fn size(&self) -> u64 {
        self.len()
    }

    async fn list(&self, range: Range<u64>, _: Layout, reply: &mut Reply<'_>) -> Result<()> {
        let mut reader = self.read(range);
        while let Some(member) = reader.next().await? {
            reply.bulk(member);
            reply.check_size()?;
        }
        Ok(())
    }
}
