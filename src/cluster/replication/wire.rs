//! What a master and a replica say to each other.
//!
//! The master sends *frames* of records and orders. A commit never spans two.

use std::io;

use bytes::{Buf, BytesMut};
use serde::{Deserialize, Serialize};

use super::doubts::Doubts;
use super::span::Slice;
use super::throttle::Cause;
use crate::cluster::fabric::{put_message, take_message};
use crate::record::{Digest, MAX_RECORD_BYTES, OwnedRecord};

/// In a length, it marks a record, which goes as it is stored.
const IS_RECORD: u32 = 1 << 31;

pub enum Item {
    Record(OwnedRecord),
    Order(Box<Order>),
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Starts a frame, with when its first item was queued, by the cluster's time.
    Begin { queued_ms: u64 },
    /// Ends a frame, which is answered with [`Reply::Stored`].
    End,
    /// Is answered with a [`Reply::To`] this number.
    Ask(u32, Query),
    /// For the session of a shard.
    In(u16, Word),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Word {
    /// The records before this mend the copy. They are no commit, so no turn accounts for them.
    Copied { bytes: u64 },
    /// The copy is whole, so any page without its anchor is dead.
    Mended,
    /// See [`Ledger::turn`](super::doubts::Ledger::turn).
    Turn { is_missed: bool },
    /// Every listed copy has what the shard's doubts are about.
    Forget,
    /// Ends the session.
    Close,
}

#[derive(Serialize, Deserialize)]
pub enum Query {
    /// Starts a session, in which all the shard's commits come over this connection.
    Open {
        shard: u16,
        /// The shard's, in the master's map.
        version: u64,
        /// Higher than that of any earlier session in the epoch.
        session: u64,
    },
    /// Asks for a slice's records, once the replica's rate allows so many bytes to be sent to it.
    List { slice: Slice, toll: Option<(Cause, usize)> },
    /// Asks for one record.
    Fetch(Digest),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// The next frame is durable, as are all before it.
    Stored,
    To(u32, Answer),
    /// Records with these first four bytes of digest are damaged.
    Lost(u32),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// The replica has another map, no room, or no sound copy of the record.
    Refused,
    Opened(Doubts),
    /// With where the slice ends, if the replica has cut it short.
    Listed(Vec<Entry>, Option<Digest>),
    /// The record, or a tombstone.
    Fetched(Vec<u8>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Entry {
    pub digest: Digest,
    /// `None` if it is damaged.
    pub sum: Option<Sum>,
    pub expires_ms: Option<u64>,
    pub is_page: bool,
}

/// The start of a record's BLAKE3 hash.
pub type Sum = [u8; 12];

pub fn sum_of(record: &[u8]) -> Sum {
    *blake3::hash(record).as_bytes().first_chunk().expect("a hash is longer")
}

impl Item {
    pub fn put(&self, output: &mut Vec<u8>) {
        match self {
            Self::Record(record) => {
                output.extend((record.bytes().len() as u32 | IS_RECORD).to_le_bytes());
                output.extend_from_slice(record.bytes());
            }
            Self::Order(order) => put_message(output, order),
        }
    }

    /// Takes the first out of `input`, if all of it is there.
    pub fn take(input: &mut BytesMut) -> io::Result<Option<Self>> {
        let Some(word) = input.first_chunk().copied().map(u32::from_le_bytes) else {
            return Ok(None);
        };
        if word & IS_RECORD == 0 {
            return Ok(take_message(input)?.map(Self::Order));
        }
        let length = (word & !IS_RECORD) as usize;
        if length > MAX_RECORD_BYTES {
            return Err(io::Error::other("a record is too long"));
        } else if input.len() < 4 + length {
            return Ok(None);
        }
        input.advance(4);
        let record = OwnedRecord::parse(input.split_to(length).freeze());
        record.map(|it| Some(Self::Record(it))).map_err(io::Error::other)
    }
}
