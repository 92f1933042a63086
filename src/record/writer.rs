//! Encoding a record.

use bytes::BufMut;

use super::{Digest, Header, MAX_RECORD_BYTES, MAX_SET_BYTES, OwnedRecord};
use super::{at, checksum, flag, varint};

/// The record would be larger than [`MAX_RECORD_BYTES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the record is too large")]
pub struct TooLarge;

/// Encodes one record: the header and key first, then whatever is added as its value.
pub struct RecordWriter(pub(super) Vec<u8>);

impl RecordWriter {
    /// Starts a record with room for `value_bytes` of value.
    ///
    /// # Panics
    /// If the set's name is longer than [`MAX_SET_BYTES`].
    pub fn new(header: &Header<'_>, key: Option<&[u8]>, value_bytes: usize) -> Self {
        assert!(header.set.len() <= MAX_SET_BYTES, "protocols bound set names");
        let variable = header.set.len() + 2 * varint::MAX_BYTES + key.map_or(0, <[u8]>::len);
        let mut out = Vec::with_capacity(at::SET + variable + value_bytes);
        out.put_bytes(0, at::DIGEST);
        out.put_slice(&header.digest.0);
        out.put_u16_le(header.generation);
        out.put_uint_le(header.updated_ms, 6);
        out.put_u8(header.set.len() as u8);
        out.put_slice(header.set);
        if let Some(expires_ms) = header.expires_ms {
            out[at::FLAGS] |= flag::EXPIRES;
            varint::put(&mut out, expires_ms);
        }
        if let Some(key) = key {
            out[at::FLAGS] |= flag::HAS_KEY;
            varint::put(&mut out, key.len() as u64);
            out.put_slice(key);
        }
        Self(out)
    }

    /// The record that says `digest` was deleted. A copy names the batch of the original.
    pub fn tombstone(digest: Digest, first_sequence: Option<u64>) -> OwnedRecord {
        let mut writer = Self::flagged(digest, flag::TOMBSTONE);
        (&mut writer.0[at::GENERATION..]).put_u64_le(first_sequence.unwrap_or(0));
        writer.finish().expect("a tombstone is small")
    }

    /// A record that fails every read, to stand for one that was damaged before it was copied.
    pub fn damaged(digest: Digest) -> OwnedRecord {
        Self::flagged(digest, flag::LZ4 | flag::ZSTD).finish().expect("it is small")
    }

    /// Starts a record that belongs to the node and is hidden from clients.
    pub fn marker(subject: Digest) -> Self {
        Self::flagged(subject, flag::MARKER)
    }

    fn flagged(digest: Digest, flag: u8) -> Self {
        let header = Header { digest, generation: 0, updated_ms: 0, expires_ms: None, set: &[] };
        let mut writer = Self::new(&header, None, 0);
        writer.0[at::FLAGS] |= flag;
        writer
    }

    /// Adds bytes to the value.
    pub fn extend(&mut self, bytes: &[u8]) {
        self.0.put_slice(bytes);
    }

    pub(super) fn extend_varint(&mut self, value: u64) {
        varint::put(&mut self.0, value);
    }

    /// Seals the record with its length and checksum.
    pub fn finish(self) -> Result<OwnedRecord, TooLarge> {
        let mut bytes = self.0;
        let length = bytes.len();
        if length > MAX_RECORD_BYTES {
            return Err(TooLarge);
        }
        (&mut bytes[at::LENGTH..]).put_uint_le(length as u64, 3);
        let sum = checksum(&bytes[at::LENGTH..]);
        (&mut bytes[..]).put_u32_le(sum);
        Ok(OwnedRecord(bytes.into()))
    }
}
