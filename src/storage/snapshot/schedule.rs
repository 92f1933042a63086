//! When to take a snapshot: each costs as much to write as it is large, and saves a restart from
//! reading the log written since the last.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};
use tracing::{debug, warn};

use super::write::write;
use crate::io::{CacheFile, Disk};
use crate::storage::Store;
use crate::storage::index::ENTRY_BYTES;

const TICK: Duration = Duration::from_secs(1);
const IDLE_TICKS: u32 = 3;
/// Under load, the log grows by this many times a snapshot's size between two of them.
const LOG_PER_SNAPSHOT: u64 = 12;
/// Nor is one taken under load for fewer blocks of log than this.
const FEWEST_BLOCKS: u64 = 8;
/// What snapshots may average, in bytes a second, on a store that is only now and then written to.
const TRICKLE: u64 = 256 << 10;
/// What a block's line in the manifest takes at most.
const BLOCK_BYTES: u64 = 80;

/// The task that takes a store's snapshots.
pub struct Snapshotter {
    store: Arc<Store>,
    file: Option<CacheFile>,
    /// How much log there was to replay at start-up, until a snapshot covers it.
    replayed_bytes: u64,
    /// The store's written bytes when the last one began.
    written_bytes: u64,
    last: Instant,
}

/// Counts the ticks for which a figure has not changed.
#[derive(Default)]
struct Stillness {
    figure: u64,
    ticks: u32,
}

impl Stillness {
    fn tick(&mut self, figure: u64) -> u32 {
        self.ticks = if figure == self.figure { self.ticks.saturating_add(1) } else { 0 };
        self.figure = figure;
        self.ticks
    }
}

impl Snapshotter {
    pub(in crate::storage) fn new(
        store: Arc<Store>,
        file: Option<CacheFile>,
        replayed_bytes: u64,
    ) -> Self {
        Self { store, file, replayed_bytes, written_bytes: 0, last: Instant::now() }
    }

    /// Runs until the store is closed and flushed. Blocks its thread while it writes.
    pub async fn run(mut self, disk: &Disk) {
        let (store, mut commits, mut log) =
            (Arc::clone(&self.store), Stillness::default(), Stillness::default());
        while timeout(TICK, store.writers_ended.wait()).await.is_err() {
            let (tail, size) = self.tail_and_size();
            let least = FEWEST_BLOCKS * u64::from(store.blocks.block_bytes());
            // Cleaning may go on long after the last commit, so its end is a second occasion.
            let is_idle = (commits.tick(store.tallies.flushes.get()) == IDLE_TICKS)
                | (log.tick(store.tallies.written_bytes.get()) >= IDLE_TICKS);
            let is_cheap = tail >= size / 2 || size <= self.last.elapsed().as_secs() * TRICKLE;
            if tail >= least.max(size * LOG_PER_SNAPSHOT) || (is_idle && tail > 0 && is_cheap) {
                self.take(disk).await;
            }
        }
        let (tail, size) = self.tail_and_size();
        if tail > size / 16 {
            self.take(disk).await;
        }
    }

    /// The log that the last snapshot does not cover, and about how large the next would be.
    fn tail_and_size(&self) -> (u64, u64) {
        let store = &self.store;
        let blocks = store.blocks.count().saturating_sub(store.supply.available()) as u64;
        (
            self.replayed_bytes + store.tallies.written_bytes.get() - self.written_bytes,
            store.sets.objects() * ENTRY_BYTES as u64 + blocks * BLOCK_BYTES,
        )
    }

    /// Takes one now.
    pub async fn take(&mut self, disk: &Disk) {
        let (store, Some(file)) = (&self.store, &self.file) else { return };
        // One that fails is not tried again any sooner than one that succeeds.
        (self.replayed_bytes, self.written_bytes) = (0, store.tallies.written_bytes.get());
        self.last = Instant::now();
        match write(store, file, disk).await {
            Ok(bytes) => {
                store.tallies.snapshots.add(1);
                store.tallies.snapshot_bytes.add(bytes);
                let ms = self.last.elapsed().as_millis() as u64;
                debug!(namespace = store.config().name, bytes, ms, "took a snapshot of the index");
            }
            Err(error) => warn!(
                namespace = store.config().name, %error,
                "cannot write a snapshot of the index; the next start will be slower"
            ),
        }
    }
}
