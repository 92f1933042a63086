//! Reading a record.

use bytes::{Buf, Bytes};

use super::{Digest, Header, at, checksum, flag, varint};

/// Bytes that are not a record: damaged, cut short, or never one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the bytes are not a whole record")]
pub struct Malformed;

/// A checked record, borrowed.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// Its metadata.
    pub header: Header<'a>,
    /// The user's key, if it was sent.
    pub key: Option<&'a [u8]>,
    /// Its value; for Aerospike, [bins](super::bins).
    pub value: &'a [u8],
    bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// Checks and reads the record at the start of `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let record = Self::decode(bytes).ok_or(Malformed)?;
        let intact = checksum(&record.bytes[at::LENGTH..]) == record.checksum();
        if intact { Ok(record) } else { Err(Malformed) }
    }

    /// Reads a record that has been through [`parse`](Self::parse) or a writer.
    pub fn reread(bytes: &'a [u8]) -> Self {
        Self::decode(bytes).expect("these bytes were checked before")
    }

    /// The digest that a record starting at `bytes` would have. Checks nothing.
    pub fn claimed_digest(bytes: &[u8]) -> Option<Digest> {
        bytes.get(at::DIGEST..)?.first_chunk().copied().map(Digest)
    }

    #[inline]
    fn decode(bytes: &'a [u8]) -> Option<Self> {
        let fixed: &[u8; at::SET] = bytes.first_chunk()?;
        let flags = fixed[at::FLAGS];
        if flags & !flag::KNOWN != 0 {
            return None;
        }
        let bytes = bytes.get(..(&fixed[at::LENGTH..]).get_uint_le(3) as usize)?;
        let mut rest = bytes.get(at::SET..)?;
        let header = Header {
            digest: Digest(*fixed[at::DIGEST..].first_chunk()?),
            generation: (&fixed[at::GENERATION..]).get_u16_le(),
            updated_ms: (&fixed[at::UPDATED..]).get_uint_le(6),
            set: rest.split_off(..usize::from(fixed[at::SET_LENGTH]))?,
            expires_ms: match flags & flag::EXPIRES {
                0 => None,
                _ => Some(varint::take(&mut rest)?),
            },
        };
        let key = match flags & flag::HAS_KEY {
            0 => None,
            _ => Some(varint::take_bytes(&mut rest)?),
        };
        Some(Self { header, key, value: rest, bytes })
    }

    /// The whole encoding.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The checksum stored in it.
    pub fn checksum(&self) -> u32 {
        (&self.bytes[..]).get_u32_le()
    }

    /// Whether it says that its key was deleted.
    pub fn is_tombstone(&self) -> bool {
        self.bytes[at::FLAGS] & flag::TOMBSTONE != 0
    }

    /// For a tombstone that is a copy, the sequence of the original's batch.
    pub fn first_sequence(&self) -> Option<u64> {
        Some((&self.bytes[at::GENERATION..]).get_u64_le()).filter(|n| self.is_tombstone() && *n > 0)
    }

    /// Whether it belongs to the node and is hidden from clients.
    pub fn is_marker(&self) -> bool {
        self.bytes[at::FLAGS] & flag::MARKER != 0
    }

    /// A copy that threads can share.
    pub fn to_shared(&self) -> OwnedRecord {
        OwnedRecord(Bytes::copy_from_slice(self.bytes))
    }
}

/// An encoded record that threads can share.
#[derive(Clone, Debug)]
pub struct OwnedRecord(pub(super) Bytes);

impl OwnedRecord {
    /// Checks that `bytes` are exactly one record.
    pub fn parse(bytes: Bytes) -> Result<Self, Malformed> {
        let is_exact = Record::parse(&bytes)?.bytes.len() == bytes.len();
        if is_exact { Ok(Self(bytes)) } else { Err(Malformed) }
    }

    /// Its fields.
    pub fn record(&self) -> Record<'_> {
        Record::reread(&self.0)
    }

    /// Its name, without decoding the rest.
    pub fn digest(&self) -> Digest {
        Record::claimed_digest(&self.0).expect("it is a whole record")
    }

    /// The whole encoding.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}
