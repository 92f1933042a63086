//! Commands on strings.

mod counter;
mod get;
mod lcs;
mod options;
mod range;
mod set;
mod subsequence;

use std::ops::{ControlFlow, Range};

pub use range::{check_length, ordered_range, string_range};

use super::{Command, Keys, command};
use crate::redis::Reply;
use crate::redis::Result;
use crate::redis::value::Text;

const PAIRS: Keys = Keys::Range { first: 1, last: -1, step: 2 };

pub const COMMANDS: &[Command] = &[
    command!("append", 3, WRITE | DENYOOM | FAST, Keys::ONE, range::append),
    command!("decr", 2, WRITE | DENYOOM | FAST, Keys::ONE, counter::decr),
    command!("decrby", 3, WRITE | DENYOOM | FAST, Keys::ONE, counter::decrby),
    command!("get", 2, READONLY | FAST, Keys::ONE, get::get),
    command!("getdel", 2, WRITE | FAST, Keys::ONE, get::getdel),
    command!("getex", -2, WRITE | FAST, Keys::ONE, get::getex),
    command!("getrange", 4, READONLY, Keys::ONE, range::getrange),
    command!("getset", 3, WRITE | DENYOOM | FAST, Keys::ONE, set::getset),
    command!("incr", 2, WRITE | DENYOOM | FAST, Keys::ONE, counter::incr),
    command!("incrby", 3, WRITE | DENYOOM | FAST, Keys::ONE, counter::incrby),
    command!("incrbyfloat", 3, WRITE | DENYOOM | FAST, Keys::ONE, counter::incrbyfloat),
    command!("lcs", -3, READONLY, Keys::TWO, lcs::lcs),
    command!("mget", -2, READONLY | FAST, Keys::ALL, get::mget),
    command!("mset", -3, WRITE | DENYOOM | BLIND, PAIRS, set::mset),
    command!("msetnx", -3, WRITE | DENYOOM | BLIND, PAIRS, set::msetnx),
    command!("psetex", 4, WRITE | DENYOOM | BLIND, Keys::ONE, set::psetex),
    command!("set", -3, WRITE | DENYOOM | BLIND, Keys::ONE, set::set),
    command!("setex", 4, WRITE | DENYOOM | BLIND, Keys::ONE, set::setex),
    command!("setnx", 3, WRITE | DENYOOM | FAST | BLIND, Keys::ONE, set::msetnx),
    command!("setrange", 4, WRITE | DENYOOM, Keys::ONE, range::setrange),
    command!("strlen", 2, READONLY | FAST, Keys::ONE, range::strlen),
    command!("substr", 4, READONLY, Keys::ONE, range::getrange),
];

/// Copies part of a string straight into the reply.
async fn reply_range(reply: &mut Reply<'_>, text: &Text<'_>, range: Range<u64>) -> Result<()> {
    let len = range.end - range.start;
    reply.begin_bulk(len);
    reply.output().reserve(len as usize + b"\r\n".len());
    text.visit(range, |piece| {
        reply.extend(piece);
        ControlFlow::Continue(())
    })
    .await?;
    reply.end_bulk();
    Ok(())
}

/// Replies with a whole string, or with null.
async fn reply_text(reply: &mut Reply<'_>, text: Option<&Text<'_>>) -> Result<()> {
    match text {
        Some(text) => reply_range(reply, text, 0..text.len()).await?,
        None => reply.null(),
    }
    Ok(())
}
