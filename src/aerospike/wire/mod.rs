//! The bytes of the Aerospike protocol, the same for a client and a server.
//!
//! Everything travels in a [`frame`]. Numbers are big-endian. Parsing borrows from the input,
//! and encoding appends to the caller's buffer.

mod codes;
pub mod frame;
pub mod info;
mod message;

pub use codes::{Flags, ResultCode, field, op, particle, ttl};
pub use message::{Field, Header, Message, MessageWriter, Op};
use ripemd::{Digest as _, Ripemd160};

use crate::record::Digest;

/// Replies give expiry in seconds since this Unix time, 2010-01-01 UTC.
pub const EPOCH_SECONDS: u64 = 1_262_304_000;

/// Bytes that do not follow the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the bytes do not follow the Aerospike protocol")]
pub struct Malformed;

/// The digest that clients compute for a key, given as its [`particle`] type and bytes.
pub fn digest(set: &[u8], particle: u8, key: &[u8]) -> Digest {
    let hasher = Ripemd160::new().chain_update(set).chain_update([particle]).chain_update(key);
    Digest(hasher.finalize().into())
}

#[cfg(test)]
mod tests;
