//! The 20-byte name of a record.

use std::fmt;

/// How many partitions a namespace has.
pub const PARTITIONS: usize = 4096;

/// The 20-byte name of a record. Clients choose it, so it may be skewed in any way.
#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct Digest(pub [u8; 20]);

impl Digest {
    /// The lowest digest with this [`prefix`](Self::prefix).
    pub fn from_prefix(prefix: u32) -> Self {
        let mut digest = [0; 20];
        digest[..4].copy_from_slice(&prefix.to_le_bytes());
        Self(digest)
    }

    /// The partition that holds this record.
    pub fn partition(&self) -> usize {
        self.prefix() as usize % PARTITIONS
    }

    /// The first four bytes as a little-endian number, whose low 12 bits are the partition.
    pub fn prefix(&self) -> u32 {
        u32::from_le_bytes([self.0[0], self.0[1], self.0[2], self.0[3]])
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}
