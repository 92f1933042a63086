//! The slots of Redis Cluster, of which four adjacent ones make a partition.

use std::ops::RangeInclusive;

use crc::{CRC_16_XMODEM, Crc};

use crate::record::Digest;

const SLOTS: u16 = 16384;
static CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_XMODEM);

pub const CROSS_SLOT: &str = "CROSSSLOT Keys in request don't hash to the same slot";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HashSlot(pub u16);

impl HashSlot {
    pub const FIRST: Self = Self(0);

    pub fn new(number: i64) -> Option<Self> {
        u16::try_from(number).ok().filter(|number| *number < SLOTS).map(Self)
    }

    /// That of a key's first `{tag}`, unless it has none or that is empty.
    pub fn of(key: &[u8]) -> Self {
        let tag = memchr::memchr(b'{', key).and_then(|open| {
            let rest = &key[open + 1..];
            Some(&rest[..memchr::memchr(b'}', rest)?]).filter(|tag| !tag.is_empty())
        });
        Self(CRC.checksum(tag.unwrap_or(key)) % SLOTS)
    }

    /// The numbers of a partition's.
    pub fn all_of(partition: usize) -> RangeInclusive<u16> {
        let first = (partition as u16) << 2;
        first..=first + 3
    }

    pub fn partition(self) -> usize {
        usize::from(self.0 >> 2)
    }

    /// Writes it into the low 14 bits of a digest.
    pub(super) fn mark(self, digest: &mut Digest) {
        let start = self.0 >> 2 | (self.0 & 3) << 12 | u16::from(digest.0[1] >> 6) << 14;
        digest.0[..2].copy_from_slice(&start.to_le_bytes());
    }

    /// The one that a key's digest is marked with.
    pub(super) fn marked_on(digest: &Digest) -> Self {
        Self((digest.partition() as u16) << 2 | u16::from(digest.0[1] >> 4 & 3))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_those_of_redis_cluster() {
        let slot = |key: &[u8]| HashSlot::of(key).0;
        assert_eq!([slot(b"foo"), slot(b"123456789"), slot(b"")], [12182, 0x31c3, 0]);
        assert_eq!([slot(b"a{foo}b{c}"), slot(b"{{foo}}")], [12182, slot(b"{foo")]);
        assert_ne!(slot(b"{}{foo}"), 12182);
    }
}
