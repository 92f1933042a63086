//! A cleaner's own end of the log. Survivors go to blocks of their own, apart from new writes.

use super::Stopped;
use crate::io::Disk;
use crate::storage::Store;
use crate::storage::log::{Batch, Chain, Staged};
use crate::storage::supply::{Claim, OpenBlock, Wait};

pub struct Copier<'a> {
    store: &'a Store,
    disk: &'a Disk,
    batch: Batch,
    chain: Chain,
}

impl<'a> Copier<'a> {
    pub fn new(store: &'a Store, disk: &'a Disk) -> Self {
        Self { store, disk, batch: Batch::first(0, store.geometry.lanes), chain: Chain::default() }
    }

    /// Offers the rest of its block to deletes, which may have used up their own reserve.
    pub fn lend_block(&mut self) {
        let mut remnant = self.store.remnant.lock();
        if remnant.is_none() && self.store.supply.available() <= self.store.geometry.cleaners {
            (*remnant, self.chain) =
                (self.batch.hand_over(self.store.blocks.block_bytes()), Chain::default());
        }
    }

    /// Takes up any block that has no writer, and stops filling those that are to be closed.
    pub async fn review_blocks(&mut self) -> Result<(), Stopped> {
        let remnant = self.store.remnant.lock().take();
        remnant.into_iter().for_each(|remnant| self.batch.resume(remnant));
        self.batch.leave_closing(&self.store.blocks);
        if self.batch.weight > 0 {
            self.flush(self.store.sequences.begin()).await?;
        }
        Ok(())
    }

    /// Writes what `confirm` makes of each of `records`, which it is shown by position once the
    /// batch has its sequence. Returns false, having written nothing, if there is no room.
    pub async fn write(
        &mut self,
        mut records: Vec<Staged>,
        mut confirm: impl FnMut(usize, Staged) -> Option<Staged>,
    ) -> Result<bool, Stopped> {
        if records.is_empty() {
            return Ok(true);
        }
        let store = self.store;
        self.batch.route(&mut records, || store.now_ms());
        let mut fresh = self.take_blocks(&records, Claim::Tidying).await?;
        if fresh.is_none() {
            self.batch.route_together(&mut records);
            fresh = self.take_blocks(&records, Claim::Cleaning).await?;
        }
        let Some(mut fresh) = fresh else { return Ok(false) };
        let sequence = store.sequences.begin();
        for (position, staged) in records.into_iter().enumerate() {
            if let Some(staged) = confirm(position, staged) {
                self.batch.add(staged, None, store.blocks.block_bytes(), &mut fresh);
            }
        }
        store.supply.put_back(fresh);
        self.flush(sequence).await.map(|()| true)
    }

    async fn take_blocks(
        &self,
        records: &[Staged],
        claim: Claim,
    ) -> Result<Option<Vec<OpenBlock>>, Stopped> {
        let (store, mut wait) = (self.store, Wait::new(claim));
        let needed = self.batch.blocks_needed(records, store.blocks.block_bytes());
        loop {
            let bell = store.supply.restock_bell.notified();
            match store.supply.take(needed, &mut wait) {
                Ok(None) if store.is_stopping() => return Err(Stopped),
                Ok(None) => bell.await,
                taken => return Ok(taken.ok().flatten()),
            }
        }
    }

    async fn flush(&mut self, sequence: u64) -> Result<(), Stopped> {
        let next = self.batch.successor();
        let batch = std::mem::replace(&mut self.batch, next);
        self.store.flush(self.disk, &batch, sequence, &mut self.chain).await.map_err(|_| Stopped)
    }
}
