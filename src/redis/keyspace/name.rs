//! How a key is named in storage.

use crc::{CRC_16_XMODEM, Crc};
use smallvec::SmallVec;

use crate::record::Digest;

const SLOTS: u16 = 16384;
static CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_XMODEM);

/// A key, after the number of its space or of its database.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name(SmallVec<[u8; 48]>);

impl Name {
    pub fn new(number: u8, key: &[u8]) -> Self {
        let mut bytes = SmallVec::with_capacity(1 + key.len());
        bytes.push(number);
        bytes.extend_from_slice(key);
        Self(bytes)
    }

    pub fn number(&self) -> u8 {
        self.0[0]
    }

    pub fn key(&self) -> &[u8] {
        &self.0[1..]
    }

    /// Its BLAKE3 hash, with its cluster slot written in so that four slots make a partition.
    pub fn digest(&self) -> Digest {
        let mut digest = *blake3::hash(&self.0).as_bytes().first_chunk().expect("it is longer");
        let slot = slot(self.key());
        let start = slot >> 2 | (slot & 3) << 12 | u16::from(digest[1] >> 6) << 14;
        digest[..2].copy_from_slice(&start.to_le_bytes());
        Digest(digest)
    }
}

/// A key's slot in a Redis Cluster: that of its first `{tag}`, unless it has none or that is empty.
fn slot(key: &[u8]) -> u16 {
    let tag = memchr::memchr(b'{', key).and_then(|open| {
        let rest = &key[open + 1..];
        Some(&rest[..memchr::memchr(b'}', rest)?]).filter(|tag| !tag.is_empty())
    });
    CRC.checksum(tag.unwrap_or(key)) % SLOTS
}

/// The set of a space's keys. No Aerospike client can name it.
pub fn set_of(space: u8) -> [u8; 2] {
    [0, space]
}

/// The space whose keys are in a set.
pub fn space_of(set: &[u8]) -> Option<u8> {
    if let [0, space] = set { Some(*space) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_those_of_redis_cluster() {
        assert_eq!([slot(b"foo"), slot(b"123456789"), slot(b"")], [12182, 0x31c3, 0]);
        assert_eq!([slot(b"a{foo}b{c}"), slot(b"{{foo}}")], [12182, slot(b"{foo")]);
        assert_ne!(slot(b"{}{foo}"), 12182);
    }

    #[test]
    fn a_digest_keeps_its_stored_meaning() {
        let digest = Name::new(3, b"foo").digest();
        assert_eq!(digest.partition(), 12182 / 4);
        assert_eq!(digest.0[2..], blake3::hash(b"\x03foo").as_bytes()[2..20]);
    }
}
