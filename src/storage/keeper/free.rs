//! Which free block is used next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::storage::blocks::{BlockId, Blocks, Volume};
use crate::storage::format::table::{BlockState, Table};
use crate::storage::tables::{Tables, slots_of};

/// The free blocks of each device, under the device's first block.
#[derive(Default)]
pub struct FreeBlocks(BTreeMap<BlockId, BTreeSet<BlockId>>);

impl FreeBlocks {
    pub fn of(tables: &Tables) -> Self {
        let mut free = Self::default();
        tables.0.iter().for_each(|table| free.add_device(table));
        free
    }

    pub fn add_device(&mut self, table: &Table) {
        let free = slots_of(table).filter(|(_, slot)| slot.state == BlockState::Free);
        self.0.insert(BlockId(table.superblock().first_block), free.map(|(id, _)| id).collect());
    }

    pub fn remove_device(&mut self, volume: &Volume) {
        self.0.remove(&volume.first_block());
    }

    pub fn insert(&mut self, block: BlockId) {
        self.beside(block).insert(block);
    }

    pub fn remove(&mut self, block: BlockId) {
        self.beside(block).remove(&block);
    }

    pub fn on(&self, volume: &Volume) -> &BTreeSet<BlockId> {
        &self.0[&volume.first_block()]
    }

    /// How many there are on devices that are not draining.
    pub fn usable(&self, blocks: &Blocks) -> usize {
        blocks.volumes().filter(|it| !it.is_draining()).map(|it| self.on(&it).len()).sum()
    }

    /// The position of the emptiest of `volumes`, so that they fill evenly and share the load,
    /// and its lowest free block, so that a file grows no more than it must.
    pub fn next(&self, volumes: &[Arc<Volume>]) -> Option<(usize, BlockId)> {
        let free_share = |volume: &Volume| (self.on(volume).len() << 32) / volume.blocks().len();
        let (position, volume) = volumes.iter().enumerate().max_by_key(|(_, it)| free_share(it))?;
        Some((position, *self.on(volume).first()?))
    }

    fn beside(&mut self, block: BlockId) -> &mut BTreeSet<BlockId> {
        self.0.range_mut(..=block).next_back().expect("every block is on a device").1
    }
}
