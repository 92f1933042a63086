//! The defragmenter: it copies what is still needed out of a block, so that the block can be reused.
//!
//! A cleaner takes no key locks. Its batch gets its sequence *before* the last check that each
//! record is its key's latest version, so any write that comes after the check outranks the copy.
//! It runs on a worker thread, in slices, and gives way to requests between them.

mod copier;
mod survey;
mod verdict;
mod victim;

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::Store;
use super::block::Phase;
use super::blocks::BlockId;
use super::supply::Pressure;
use crate::io::Disk;
use copier::Copier;
use survey::{Horizon, Plan};

/// How often a cleaner with nothing to do looks again, plus a little for each block.
const IDLE: Duration = Duration::from_millis(250);
const IDLE_PER_BLOCK: Duration = Duration::from_micros(10);
/// How long refused writers leave the cleaner in peace.
const REST: Duration = Duration::from_millis(5);

/// The store has failed or is closing.
struct Stopped;

pub struct Cleaner<'a> {
    store: &'a Store,
    disk: &'a Disk,
    copier: Copier<'a>,
    /// The block being cleaned.
    bytes: Vec<u8>,
    /// When `defrag-rate` allows the next block to be read.
    next_read: Instant,
}

impl<'a> Cleaner<'a> {
    pub fn new(store: &'a Store, disk: &'a Disk) -> Self {
        let copier = Copier::new(store, disk);
        Self { store, disk, copier, bytes: Vec::new(), next_read: Instant::now() }
    }

    /// Runs until the store is closed.
    pub async fn run(mut self) {
        while self.round().await.is_ok() {}
        self.store.end_writer();
    }

    async fn round(&mut self) -> Result<(), Stopped> {
        let store = self.store;
        let bell = pin!(store.supply.cleaners_bell.notified());
        self.check_running()?;
        self.copier.review_blocks().await?;
        let (survey, pressure) = (store.supply.begin_survey(), store.supply.pressure());
        if pressure > Pressure::None {
            store.expiry.hurry();
        }
        if pressure == Pressure::Stalled {
            // Deletes that were acknowledged before the wait began must count as garbage.
            store.flush_accepted().await.map_err(|_| Stopped)?;
        }
        let plan = Plan::make(store, self.disk, pressure).await;
        if plan.closes_blocks {
            store.streams.iter().for_each(|stream| stream.leave_closing(&store.blocks));
            self.copier.review_blocks().await?;
        }
        plan.dead.iter().filter(|dead| self.claim(**dead)).for_each(|(block, _)| self.free(*block));

        let is_resting = |next_read| pressure == Pressure::None && Instant::now() < next_read;
        let mut has_worked = false;
        for &victim in &plan.victims {
            let is_outdated =
                (store.supply.pressure() == Pressure::None) != (pressure == Pressure::None);
            if is_outdated || is_resting(self.next_read) {
                break;
            } else if self.claim(victim) {
                has_worked = true;
                self.clean(victim.0, &plan.horizon).await?;
            }
        }
        if has_worked {
            return Ok(());
        }
        if pressure == Pressure::Stalled && plan.is_fruitless() {
            self.copier.lend_block();
            store.supply.give_up(survey);
            store.wake_writers();
            tokio::time::sleep(REST + IDLE_PER_BLOCK * store.blocks.count() as u32 / 10).await;
            return Ok(());
        }
        let until = if !plan.victims.is_empty() && is_resting(self.next_read) {
            self.next_read.min(Instant::now() + IDLE)
        } else if pressure == Pressure::Stalled {
            Instant::now() + REST
        } else {
            self.bytes = Vec::new();
            Instant::now() + IDLE + IDLE_PER_BLOCK * store.blocks.count() as u32
        };
        tokio::select! {
            biased;
            () = bell => {}
            () = sleep_until(until) => {}
        }
        Ok(())
    }

    /// Takes a block for this cleaner, unless it has changed hands since the survey.
    fn claim(&self, (block, stamp): (BlockId, u64)) -> bool {
        let mut status = self.store.blocks[block].status();
        let is_there = (status.phase, status.stamp) == (Phase::Closed, stamp);
        if is_there {
            status.phase = Phase::Cleaning;
        }
        is_there
    }

    async fn clean(&mut self, block: BlockId, horizon: &Horizon) -> Result<(), Stopped> {
        let read_bytes = self.store.blocks[block].status().contents.end;
        let rate = self.store.config().defrag_rate;
        let pause = rate.map_or(0.0, |rate| f64::from(read_bytes) / rate as f64);
        self.next_read = Instant::now() + Duration::from_secs_f64(pause);
        if self.empty(block, horizon).await? {
            self.free(block);
        } else {
            self.store.blocks[block].status().phase = Phase::Closed;
        }
        Ok(())
    }

    fn free(&self, block: BlockId) {
        let store = self.store;
        store.tallies.cleaned_blocks.add(1);
        store.supply.expect_free_block();
        store.requests.free(block);
        if store.supply.is_low() {
            store.supply.keeper_bell.notify_one();
        }
    }

    fn check_running(&self) -> Result<(), Stopped> {
        if self.store.is_stopping() { Err(Stopped) } else { Ok(()) }
    }
}
