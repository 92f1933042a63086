//! Places in the order that keys are listed in, which is the same on every node.

use crate::record::{Digest, PARTITIONS};

const ORDER_BITS: u32 = 51;

/// A partition, and then the first of the bits that order its index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor(pub u64);

impl Cursor {
    pub const START: Self = Self(0);
    pub const END: Self = Self::start_of(PARTITIONS);

    pub const fn start_of(partition: usize) -> Self {
        Self((partition as u64) << ORDER_BITS)
    }

    pub fn of(digest: &Digest) -> Self {
        let order = u64::from_be_bytes(*digest.0[2..].first_chunk().expect("it is longer"));
        Self(Self::start_of(digest.partition()).0 | order >> (u64::BITS - ORDER_BITS))
    }

    pub fn partition(self) -> usize {
        (self.0 >> ORDER_BITS) as usize
    }

    /// A scan ends with 0.
    pub fn for_client(self) -> u64 {
        self.0 % Self::END.0
    }

    /// The lowest that lies there.
    pub(super) fn digest(self) -> Digest {
        let mut digest = Digest::from_prefix(self.partition() as u32);
        digest.0[2..10].copy_from_slice(&(self.0 << (u64::BITS - ORDER_BITS)).to_be_bytes());
        digest
    }
}
