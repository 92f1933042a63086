//! The write blocks of all of a store's devices, numbered as one run.
//!
//! Devices come and go under readers, so finding a block takes no lock.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;

use super::block::Block;
use super::format::frame::LISTING_BYTES;
use super::format::layout::MOST_BLOCKS;
use super::format::superblock::Superblock;
use super::index::{ALIGNMENT, ExpiryClass, LengthClass, Meta};
use crate::config::MAX_DEVICES;
use crate::io::Device;
use crate::record::Record;

const SEGMENT_BLOCKS: usize = 1024;

/// A block's number in its store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockId(pub u32);

/// A device in use.
pub struct Volume {
    pub device: Arc<Device>,
    superblock: Superblock,
    is_draining: AtomicBool,
}

impl Volume {
    /// Whether it takes no new blocks, and is removed once it is empty.
    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Relaxed)
    }

    pub fn first_block(&self) -> BlockId {
        BlockId(self.superblock.first_block)
    }

    pub fn blocks(&self) -> impl ExactSizeIterator<Item = BlockId> + use<> {
        self.superblock.blocks().map(BlockId)
    }

    /// Where on the device one of its blocks starts.
    pub fn offset_of(&self, block: BlockId) -> u64 {
        self.superblock.layout.block_offset(block.0 - self.superblock.first_block)
    }

    pub fn stamp(&self, block: BlockId, incarnation: u32) -> u64 {
        self.superblock.stamp(block.0 - self.superblock.first_block, incarnation)
    }
}

pub struct Blocks {
    /// By device number.
    volumes: Box<[ArcSwapOption<Volume>]>,
    segments: Box<[OnceLock<Box<[Block]>>]>,
    block_bytes: u32,
    /// The blocks of devices that are not draining.
    staying: AtomicU32,
    changing: Mutex<()>,
    /// Goes up whenever a block is freed.
    era: AtomicU64,
}

impl std::ops::Index<BlockId> for Blocks {
    type Output = Block;

    fn index(&self, BlockId(number): BlockId) -> &Block {
        let segment = self.segments[number as usize / SEGMENT_BLOCKS].get();
        &segment.expect("its device was attached")[number as usize % SEGMENT_BLOCKS]
    }
}

impl Blocks {
    pub fn new(block_bytes: u32) -> Self {
        let segments = (MOST_BLOCKS as usize).div_ceil(SEGMENT_BLOCKS);
        Self {
            volumes: (0..MAX_DEVICES).map(|_| ArcSwapOption::empty()).collect(),
            segments: (0..segments).map(|_| OnceLock::new()).collect(),
            block_bytes,
            staying: AtomicU32::new(0),
            changing: Mutex::default(),
            era: AtomicU64::new(0),
        }
    }

    pub fn attach(&self, device: &Arc<Device>, superblock: &Superblock) {
        for number in superblock.blocks() {
            let segment = &self.segments[number as usize / SEGMENT_BLOCKS];
            segment.get_or_init(|| (0..SEGMENT_BLOCKS).map(|_| Block::default()).collect());
            self[BlockId(number)].volume.store(superblock.number, SeqCst);
        }
        let (device, is_draining) = (Arc::clone(device), AtomicBool::new(false));
        let volume = Volume { device, superblock: superblock.clone(), is_draining };
        self.volumes[usize::from(superblock.number)].store(Some(Arc::new(volume)));
        self.staying.fetch_add(superblock.layout.blocks, Relaxed);
    }

    pub fn set_draining(&self, volume: &Volume, is_draining: bool) {
        let _changing = self.changing.lock();
        let is_attached = self.volumes().any(|attached| std::ptr::eq(&*attached, volume));
        if is_attached && volume.is_draining.swap(is_draining, Relaxed) != is_draining {
            let count = volume.superblock.layout.blocks;
            self.staying.fetch_add(if is_draining { count.wrapping_neg() } else { count }, Relaxed);
        }
    }

    /// Forgets an empty device, unless it is no longer draining. Returns whether it did.
    pub fn detach(&self, volume: &Volume) -> bool {
        let _changing = self.changing.lock();
        if volume.is_draining() {
            self.volumes[usize::from(volume.superblock.number)].store(None);
        }
        volume.is_draining()
    }

    pub fn is_draining(&self, block: BlockId) -> bool {
        self.with_volume(block, Volume::is_draining).unwrap_or(true)
    }

    pub fn volumes(&self) -> impl Iterator<Item = Arc<Volume>> {
        self.volumes.iter().filter_map(ArcSwapOption::load_full)
    }

    pub fn ids(&self) -> impl Iterator<Item = BlockId> {
        self.volumes().flat_map(|volume| volume.blocks())
    }

    /// How many blocks there are, leaving out draining devices.
    pub fn count(&self) -> usize {
        self.staying.load(Relaxed) as usize
    }

    pub fn block_bytes(&self) -> u32 {
        self.block_bytes
    }

    pub fn total_bytes(&self) -> u64 {
        self.count() as u64 * u64::from(self.block_bytes)
    }

    /// Shows `reader` the device of a block, unless that has been removed.
    pub fn with_volume<T>(&self, block: BlockId, reader: impl FnOnce(&Volume) -> T) -> Option<T> {
        let volume = self.volumes[usize::from(self[block].volume.load(SeqCst))].load();
        volume.as_deref().filter(|volume| volume.superblock.blocks().contains(&block.0)).map(reader)
    }

    /// The device of a block that is in use, and where on it the block starts.
    pub fn place(&self, block: BlockId) -> (Arc<Device>, u64) {
        self.with_volume(block, |volume| (Arc::clone(&volume.device), volume.offset_of(block)))
            .expect("a device is removed only when all its blocks are free")
    }

    /// The stamp of an incarnation of a block that is in use.
    pub fn stamp(&self, block: BlockId, incarnation: u32) -> u64 {
        self.with_volume(block, |volume| volume.stamp(block, incarnation)).expect("it is attached")
    }

    /// An index entry seen in this era is good until its block is freed in a later one.
    pub fn era(&self) -> u64 {
        self.era.load(SeqCst)
    }

    pub fn free(&self, block: BlockId) {
        self[block].free(self.era() + 1);
        self.era.fetch_add(1, SeqCst);
    }

    /// The address in the index of the record at `offset` in `block`.
    pub fn address(&self, block: BlockId, offset: u32) -> u64 {
        (u64::from(block.0) * u64::from(self.block_bytes) + u64::from(offset)) / ALIGNMENT as u64
    }

    /// The index entry of a record at `offset` in `block`.
    pub fn describe(&self, record: &Record<'_>, set: u16, block: BlockId, offset: u32) -> Meta {
        Meta {
            address: self.address(block, offset),
            length: LengthClass::of(record.bytes().len()),
            generation: record.header.generation,
            set,
            has_key: record.key.is_some(),
            expiry: ExpiryClass::of(record.header.expires_ms, self[block].expiry_base_ms()),
            is_recent: true,
        }
    }

    /// The block that an entry points into, and the offset there.
    pub fn resolve(&self, meta: &Meta) -> (BlockId, u32) {
        let (byte, block_bytes) = (meta.address * ALIGNMENT as u64, u64::from(self.block_bytes));
        (BlockId((byte / block_bytes) as u32), (byte % block_bytes) as u32)
    }

    pub fn of(&self, meta: &Meta) -> &Block {
        &self[self.resolve(meta).0]
    }

    /// Whether an entry's record has expired by `now_ms`, or `None` if only the record can tell.
    pub fn has_expired(&self, meta: &Meta, now_ms: impl FnOnce() -> u64) -> Option<bool> {
        if meta.expiry == ExpiryClass::NEVER {
            return Some(false);
        }
        meta.expiry.has_passed(self.of(meta).expiry_base_ms(), now_ms())
    }
}

/// What a record counts for in its block's live bytes.
pub fn footprint(length: LengthClass) -> u32 {
    (length.bytes() + LISTING_BYTES) as u32
}
