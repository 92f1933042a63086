//! The one writer of a store's block tables and superblocks, which works off the write path.
//!
//! Each round it records how far the writers have durably got, closes the blocks they have left,
//! frees those that have been cleaned, and opens fresh ones before they are needed.

mod devices;
mod free;
mod requests;

use std::sync::Arc;
use std::time::Duration;

use tracing::warn;

pub use requests::{Mark, Requests};

use super::block::Phase;
use super::blocks::BlockId;
use super::format::table::{BlockState, Progress, Slot};
use super::supply::{Delivery, OpenBlock, Pressure};
use super::tables::Tables;
use super::time::RECORDING_INTERVAL_MS;
use super::{Members, OpenError, Store};
use crate::io::Disk;
use free::FreeBlocks;
use requests::Pending;

/// The longest that a durable frame goes without a mark, and so could pass for a torn tail.
const ROUND_INTERVAL: Duration = Duration::from_millis(250);

/// The task that keeps a store's block tables.
pub struct Keeper {
    store: Arc<Store>,
    members: Members,
    tables: Tables,
    free: FreeBlocks,
    /// Blocks whose final marks the last round made durable.
    to_close: Vec<BlockId>,
    /// Blocks that were made useless by batches that the last round marked.
    to_free: Vec<BlockId>,
    recorded_ms: u64,
}

impl Keeper {
    pub(super) fn new(store: Arc<Store>, members: Members, tables: Tables) -> Self {
        let (free, recorded_ms) = (FreeBlocks::of(&tables), tables.progress().time_ms);
        Self {
            store,
            members,
            tables,
            free,
            to_close: Vec::new(),
            to_free: Vec::new(),
            recorded_ms,
        }
    }

    /// Runs until every writer has ended and its last batch is marked, or until a write fails.
    pub async fn run(mut self, disk: &Disk) {
        if let Err(error) = self.hold_rounds(disk).await {
            self.store.fail(&error.device, &error.problem);
        }
    }

    async fn hold_rounds(&mut self, disk: &Disk) -> Result<(), OpenError> {
        while !self.store.has_failed() {
            let mut pending = self.store.requests.take();
            if pending.writers == 0 {
                self.round(disk, pending, true).await?;
                // So that a copy of a device made during this run shows as stale.
                return self.members.begin_run(disk).await;
            }
            for (device, answer) in pending.newcomers.drain(..) {
                // Whoever asked may have stopped waiting.
                let _ = answer.send(self.add_device(disk, device).await?);
            }
            self.round(disk, pending, false).await?;
            self.remove_drained_devices(disk).await?;
            let is_halfway = !self.to_close.is_empty() || !self.to_free.is_empty();
            if !(is_halfway && self.store.supply.is_low()) {
                let bell = self.store.supply.keeper_bell.notified();
                // Running out of time is the other reason to hold a round.
                let _ = tokio::time::timeout(ROUND_INTERVAL, bell).await;
            }
        }
        Ok(())
    }

    async fn round(
        &mut self,
        disk: &Disk,
        pending: Pending,
        is_last: bool,
    ) -> Result<(), OpenError> {
        let store = Arc::clone(&self.store);
        // Recovery judges a batch by its frames in open blocks. So a block is closed only once
        // every frame of its batches, wherever that lies, is durably under a mark.
        let closed = std::mem::take(&mut self.to_close);
        closed.iter().for_each(|block| self.tables.change(*block).state = BlockState::Closed);
        for (block, mark) in pending.marks {
            self.tables.change(block).mark = mark.end;
            self.to_close.extend(mark.is_final.then_some(block));
        }
        // Likewise it is freed only once what replaces it cannot be taken for a torn tail.
        let mut freed = std::mem::replace(&mut self.to_free, pending.cleaned);
        freed.iter().for_each(|block| self.free_block(*block));
        let unopened = self.free.usable(&store.blocks);
        let (withdrawn, lacking) =
            store.supply.withdraw(unopened, |it| store.blocks.is_draining(it));
        withdrawn.iter().for_each(|block| self.free_block(*block));
        freed.extend(withdrawn);
        // A block measures expiry from the time when it is opened.
        let is_idle = is_last || store.time.awaits_cluster();
        let (mut opened, refusal) =
            self.open_blocks(if is_idle { 0 } else { store.supply.shortfall() }, false);
        // With nowhere else to copy to, the cleaners could never make room on the other devices.
        opened.extend(self.open_blocks(lacking, true).0);

        let progress = self.progress();
        let is_time =
            is_last || progress.time_ms >= self.recorded_ms + RECORDING_INTERVAL_MS - 1000;
        if is_time && store.has_expiring_records() {
            self.tables.0[0].change(0);
        }
        if self.tables.commit(disk, progress).await? {
            self.recorded_ms = progress.time_ms;
        }

        closed.iter().for_each(|block| store.blocks[*block].status().phase = Phase::Closed);
        freed.iter().for_each(|block| store.blocks.free(*block));
        for OpenBlock { id, stamp } in &opened {
            store.blocks[*id].begin(Phase::Open, *stamp, progress.time_ms);
        }
        let has_news = !(closed.is_empty() && freed.is_empty() && opened.is_empty());
        let (unopened, is_starved) = (self.free.usable(&store.blocks), refusal.is_some());
        let delivery = Delivery { opened, freed: freed.len(), unopened, is_starved };
        if let (false, Some(refusal)) = (store.supply.restock(delivery), refusal) {
            warn!(%refusal, "a file cannot grow; the namespace makes do with the space it has");
        }
        // Whoever wants a block would only ask for another round.
        if !is_last && store.time.awaits_cluster() {
            return Ok(());
        }
        store.wake_writers();
        store.supply.restock_bell.notify_waiters();
        if has_news && store.supply.pressure() > Pressure::None {
            store.supply.cleaners_bell.notify_waiters();
        }
        Ok(())
    }

    fn free_block(&mut self, block: BlockId) {
        self.tables.change(block).state = BlockState::Free;
        self.free.insert(block);
    }

    fn progress(&self) -> Progress {
        Progress { sequence: self.store.sequences.last(), time_ms: self.store.time.trusted_ms() }
    }

    /// Opens up to `count` blocks in the tables. If files could not give them, also returns why.
    fn open_blocks(
        &mut self,
        count: usize,
        on_draining: bool,
    ) -> (Vec<OpenBlock>, Option<OpenError>) {
        let (blocks, floor) = (&self.store.blocks, self.store.sequences.last() + 1);
        let mut volumes: Vec<_> =
            blocks.volumes().filter(|volume| volume.is_draining() == on_draining).collect();
        let (mut opened, mut refusal) = (Vec::new(), None);
        while opened.len() < count
            && let Some((position, id)) = self.free.next(&volumes)
        {
            let volume = &volumes[position];
            if let Err(error) =
                volume.device.reserve(volume.offset_of(id), blocks.block_bytes().into())
            {
                refusal = Some(OpenError::new(volume.device.path(), error));
                volumes.swap_remove(position);
                continue;
            }
            self.free.remove(id);
            let slot = self.tables.change(id);
            let incarnation = slot.incarnation.wrapping_add(1);
            *slot = Slot { state: BlockState::Open, incarnation, floor, ..Slot::default() };
            opened.push(OpenBlock { id, stamp: volume.stamp(id, incarnation) });
        }
        let is_short = opened.len() < count;
        (opened, refusal.filter(|_| is_short))
    }
}
