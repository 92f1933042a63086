//! The one writer of a store's block tables, which works off the write path.
//!
//! Each round it records how far the streams have durably got, closes the blocks they have left,
//! and opens fresh ones before they are needed.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tracing::warn;

use super::Store;
use super::blocks::BlockId;
use super::format::table::{BlockState, Slot, Table};
use super::supply::OpenBlock;
use crate::io::Disk;

/// The longest that a durable frame goes without a mark, and so could pass for a torn tail.
const ROUND_INTERVAL: Duration = Duration::from_millis(250);

/// The task that keeps a store's block tables.
pub struct Keeper {
    store: Arc<Store>,
    tables: Vec<Table>,
    /// For each member, its free blocks, the next to use last.
    free: Vec<Vec<u32>>,
    /// Blocks whose final marks the last round made durable.
    to_close: Vec<BlockId>,
}

impl Keeper {
    pub(super) fn new(store: Arc<Store>, tables: Vec<Table>) -> Self {
        let free_in = |table: &Table| {
            let slots = (0..table.slots().len() as u32).zip(table.slots()).rev();
            slots.filter(|(_, slot)| slot.state == BlockState::Free).map(|(n, _)| n).collect()
        };
        let free: Vec<Vec<u32>> = tables.iter().map(free_in).collect();
        store.supply.add_free(free.iter().map(Vec::len).sum());
        Self { store, tables, free, to_close: Vec::new() }
    }

    /// Runs until every stream has ended and its last batch is marked, or until a write fails.
    pub async fn run(mut self, disk: &Disk) {
        loop {
            let is_last = self.store.streams.iter().all(|stream| stream.has_ended());
            if self.round(disk).await.is_err() || is_last {
                return;
            }
            // Running out of time is the other reason to hold a round.
            let _ = tokio::time::timeout(ROUND_INTERVAL, self.store.keeper_bell.notified()).await;
        }
    }

    async fn round(&mut self, disk: &Disk) -> io::Result<()> {
        // Recovery judges a batch by its frames in open blocks. So a block is closed only once
        // every frame of its batches, wherever that lies, is durably under a mark.
        for block in std::mem::take(&mut self.to_close) {
            self.change(block).state = BlockState::Closed;
        }
        let store = Arc::clone(&self.store);
        for mark in store.streams.iter().flat_map(|stream| stream.take_marks()) {
            self.change(mark.block).mark = mark.end;
            self.to_close.extend(mark.is_final.then_some(mark.block));
        }
        let (opened, refusal) = self.open_blocks(store.supply.shortfall(store.streams.len() + 1));
        for (table, member) in self.tables.iter_mut().zip(store.blocks.members()) {
            table.commit(disk).await.inspect_err(|error| store.fail(&member.device, error))?;
        }
        if let (false, Some((block, error))) =
            (store.supply.restock(opened, refusal.is_some()), refusal)
        {
            let device = store.blocks.place(block).0.path();
            warn!(?device, %error, "the file cannot grow; writes are refused until it can");
        }
        store.streams.iter().for_each(|stream| stream.wake_writers());
        Ok(())
    }

    /// Opens up to `count` blocks in the tables. Also returns why a file could not give one.
    fn open_blocks(&mut self, count: usize) -> (Vec<OpenBlock>, Option<(BlockId, io::Error)>) {
        let mut opened = Vec::new();
        while opened.len() < count
            && let Some(id) = self.next_free()
        {
            let blocks = &self.store.blocks;
            let (device, start) = blocks.place(id);
            if let Err(error) = device.reserve(start, blocks.block_bytes().into()) {
                return (opened, Some((id, error)));
            }
            self.free[id.member].pop();
            let floor = self.store.tallies.last_sequence.load(Relaxed) + 1;
            let slot = self.change(id);
            let incarnation = slot.incarnation.wrapping_add(1);
            *slot = Slot { state: BlockState::Open, mark: 0, incarnation, floor };
            opened.push(OpenBlock { id, stamp: self.store.blocks.stamp(id, incarnation) });
        }
        (opened, None)
    }

    /// A block of the emptiest device, so that devices fill evenly and share the load.
    fn next_free(&self) -> Option<BlockId> {
        let free_share =
            |member: &usize| (self.free[*member].len() << 32) / self.tables[*member].slots().len();
        let member = (0..self.free.len()).max_by_key(free_share)?;
        Some(BlockId { member, number: *self.free[member].last()? })
    }

    fn change(&mut self, block: BlockId) -> &mut Slot {
        self.tables[block.member].change(block.number)
    }
}
