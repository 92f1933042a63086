//! Digests and the encoding of records, as `storage-format.md` specifies them.
//!
//! A record has the same bytes in memory and on a device, wherever it is placed.

pub mod bins;
mod collection;
mod compression;
mod digest;
pub mod varint;
mod view;
mod writer;

pub use collection::{CollectionId, PAGE_SET};
pub use compression::Codec;
pub use digest::{Digest, PARTITIONS};
pub use view::{Malformed, OwnedRecord, Record};
pub use writer::{RecordWriter, TooLarge};

/// The largest record, header included.
pub const MAX_RECORD_BYTES: usize = 8 << 20;
/// The longest set name.
pub const MAX_SET_BYTES: usize = 63;

/// What a record says about itself, apart from its key and value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// Identifies the record within its namespace.
    pub digest: Digest,
    /// Counts the writes since the record was created.
    pub generation: u16,
    /// When it was written, in Unix milliseconds. Informs clients; orders nothing.
    pub updated_ms: u64,
    /// When it expires, in Unix milliseconds.
    pub expires_ms: Option<u64>,
    /// The name of its set; empty for none.
    pub set: &'a [u8],
}

/// Offsets of the fields that every record has.
mod at {
    pub const LENGTH: usize = 4;
    pub const FLAGS: usize = 7;
    pub const DIGEST: usize = 8;
    pub const GENERATION: usize = 28;
    pub const UPDATED: usize = 30;
    pub const SET_LENGTH: usize = 36;
    pub const SET: usize = 37;
}

mod flag {
    pub const TOMBSTONE: u8 = 1;
    pub const EXPIRES: u8 = 2;
    pub const HAS_KEY: u8 = 4;
    pub const MARKER: u8 = 16;
    pub const LZ4: u8 = 32;
    pub const ZSTD: u8 = 64;
    pub const KNOWN: u8 = TOMBSTONE | EXPIRES | HAS_KEY | MARKER | LZ4 | ZSTD;
}

/// CRC-32C, the checksum of everything on a device.
pub fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

#[cfg(test)]
mod tests;
