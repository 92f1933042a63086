//! Where things are on a device.

use crate::io::PAGE_BYTES;
use crate::record::MAX_RECORD_BYTES;
use crate::storage::index::ADDRESSABLE_BYTES;

/// The size of a write block on a new device: the largest record and its framing.
pub const DEFAULT_BLOCK_BYTES: u32 = MAX_RECORD_BYTES as u32 + (64 << 10);
/// Store-wide block numbers are below this, which is what 64 TiB has room for.
pub const MOST_BLOCKS: u32 = (ADDRESSABLE_BYTES / DEFAULT_BLOCK_BYTES as u64) as u32;
/// The offsets of the superblock's two copies.
pub const SUPERBLOCK_OFFSETS: [u64; 2] = [0, 64 << 10];
/// How many blocks one page of the block table describes.
pub const SLOTS_PER_PAGE: usize = 253;

/// Where the block table starts.
pub const TABLE_OFFSET: u64 = 128 << 10;
const DATA_ALIGNMENT: u64 = 1 << 20;

/// The division of one device into its block table and its blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub block_bytes: u32,
    pub blocks: u32,
}

impl Layout {
    /// As many blocks as fit on a device of `size` bytes.
    pub fn fitting(size: u64, block_bytes: u32) -> Self {
        let most = u32::try_from(size / u64::from(block_bytes)).unwrap_or(u32::MAX);
        let layouts = (0..=most).rev().map(|blocks| Self { block_bytes, blocks });
        let mut fitting = layouts.filter(|layout| layout.end() <= size);
        fitting.next().unwrap_or(Self { block_bytes, blocks: 0 })
    }

    pub fn table_pages(&self) -> usize {
        (self.blocks as usize).div_ceil(SLOTS_PER_PAGE)
    }

    /// The offsets of the two copies of a page of the block table.
    pub fn table_offsets(&self, page: usize) -> [u64; 2] {
        [page, self.table_pages() + page].map(|page| TABLE_OFFSET + (page * PAGE_BYTES) as u64)
    }

    pub fn block_offset(&self, block: u32) -> u64 {
        let table_end = TABLE_OFFSET + (2 * self.table_pages() * PAGE_BYTES) as u64;
        table_end.next_multiple_of(DATA_ALIGNMENT) + u64::from(block) * u64::from(self.block_bytes)
    }

    pub fn end(&self) -> u64 {
        self.block_offset(self.blocks)
    }
}
