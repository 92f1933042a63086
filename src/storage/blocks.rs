//! The write blocks of all of a store's devices, numbered as one run.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::format::superblock::Superblock;
use super::index::{ALIGNMENT, ExpiryClass, LengthClass, Meta};
use crate::io::Device;
use crate::record::Record;

/// A formatted device.
pub struct Member {
    pub device: Arc<Device>,
    pub superblock: Superblock,
}

/// A block, by its device's position in the store and its number on that device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockId {
    pub member: usize,
    pub number: u32,
}

pub struct Blocks {
    members: Vec<Member>,
    /// For each member, how many blocks come before its first.
    starts: Vec<usize>,
    block_bytes: u32,
    /// For each block, the time that its records' expiry classes are measured from.
    expiry_bases_ms: Box<[AtomicU64]>,
}

impl Blocks {
    pub fn new(members: Vec<Member>, now_ms: u64) -> Self {
        let mut count = 0;
        let sizes = members.iter().map(|member| member.superblock.layout.blocks as usize);
        let starts = sizes.map(|size| (count, count += size).0).collect();
        let block_bytes = members[0].superblock.layout.block_bytes;
        let expiry_bases_ms = (0..count).map(|_| AtomicU64::new(now_ms)).collect();
        Self { members, starts, block_bytes, expiry_bases_ms }
    }

    pub fn count(&self) -> usize {
        self.expiry_bases_ms.len()
    }

    pub fn block_bytes(&self) -> u32 {
        self.block_bytes
    }

    pub fn total_bytes(&self) -> u64 {
        self.count() as u64 * u64::from(self.block_bytes)
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The device of a block, and where on it the block starts.
    pub fn place(&self, block: BlockId) -> (&Arc<Device>, u64) {
        let member = &self.members[block.member];
        (&member.device, member.superblock.layout.block_offset(block.number))
    }

    pub fn stamp(&self, block: BlockId, incarnation: u32) -> u64 {
        self.members[block.member].superblock.stamp(block.number, incarnation)
    }

    /// Only for a block that no index entry points into.
    pub fn set_expiry_base(&self, block: BlockId, now_ms: u64) {
        self.expiry_bases_ms[self.position(block)].store(now_ms, Relaxed);
    }

    /// The index entry of a record at `offset` in `block`.
    pub fn describe(&self, record: &Record<'_>, set: u16, block: BlockId, offset: u32) -> Meta {
        let position = self.position(block);
        let base_ms = self.expiry_bases_ms[position].load(Relaxed);
        let byte = position as u64 * u64::from(self.block_bytes) + u64::from(offset);
        Meta {
            address: byte / ALIGNMENT as u64,
            length: LengthClass::of(record.bytes().len()),
            generation: record.header.generation,
            set,
            has_key: record.key.is_some(),
            expiry: ExpiryClass::of(record.header.expires_ms, base_ms),
        }
    }

    /// The block that an entry points into, and the offset there.
    pub fn resolve(&self, meta: &Meta) -> (BlockId, u32) {
        let (byte, block_bytes) = (meta.address * ALIGNMENT as u64, u64::from(self.block_bytes));
        let position = (byte / block_bytes) as usize;
        let member = self.starts.partition_point(|start| *start <= position) - 1;
        let number = (position - self.starts[member]) as u32;
        (BlockId { member, number }, (byte % block_bytes) as u32)
    }

    pub fn expiry_base_ms(&self, meta: &Meta) -> u64 {
        self.expiry_bases_ms[self.position(self.resolve(meta).0)].load(Relaxed)
    }

    fn position(&self, block: BlockId) -> usize {
        self.starts[block.member] + block.number as usize
    }
}
