//! The names of the pages that hold a value too large for one record.

use super::{Digest, PARTITIONS, checksum};

/// The set of every page. No client can name it.
pub const PAGE_SET: &[u8] = &[0];

const RANDOM: std::ops::Range<usize> = 4..15;
const NUMBER: std::ops::Range<usize> = 15..20;

/// Names a group of pages: its partition, then 88 random bits, so that it is never reused.
///
/// Page 0 is its *anchor*. The other pages live only as long as that does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CollectionId(pub [u8; 13]);

impl CollectionId {
    /// A new one in the partition of `owner`.
    pub fn beside(owner: &Digest) -> Self {
        let mut random = *owner;
        getrandom::fill(&mut random.0[RANDOM]).expect("the kernel has random numbers");
        Self::of(&random)
    }

    /// The collection that a page belongs to.
    pub fn of(page: &Digest) -> Self {
        let mut id = [0; 13];
        id[..2].copy_from_slice(&(page.partition() as u16).to_le_bytes());
        id[2..].copy_from_slice(&page.0[RANDOM]);
        Self(id)
    }

    /// The partition that holds its pages.
    pub fn partition(&self) -> usize {
        usize::from(u16::from_le_bytes([self.0[0], self.0[1]])) % PARTITIONS
    }

    /// The digest of a page. Their prefixes are scattered, since damage fails a whole prefix.
    pub fn page(&self, number: u64) -> Digest {
        let mut digest = [0; 20];
        digest[RANDOM].copy_from_slice(&self.0[2..]);
        digest[NUMBER].copy_from_slice(&number.to_be_bytes()[3..]);
        let scattered = checksum(&digest[RANDOM.start..]) / PARTITIONS as u32 * PARTITIONS as u32;
        digest[..4].copy_from_slice(&(scattered | self.partition() as u32).to_le_bytes());
        Digest(digest)
    }

    /// The digest of its anchor.
    pub fn anchor(&self) -> Digest {
        self.page(0)
    }
}

impl Digest {
    /// Whether this is an anchor's, supposing that it is a page's.
    pub fn is_anchor(&self) -> bool {
        self.0[NUMBER] == [0; 5]
    }
}
