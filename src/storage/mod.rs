//! One namespace's records on its devices: the log, the index over it, and recovery.
//!
//! All threads share a [`Store`]. A write joins the open batch of a stream, and is visible only to
//! other writers until that batch is durable; then it is published to the index. Two kinds of task
//! must run for writes to make progress: [`Store::run_stream`] for each stream, and the [`Keeper`].

mod blocks;
mod error;
mod format;
mod index;
mod keeper;
mod label;
mod log;
mod members;
mod partition;
mod read;
mod recovery;
mod sets;
mod supply;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use arc_swap::{ArcSwap, Guard};
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use error::{Error, OpenError, Problem};
pub use format::layout::DEFAULT_BLOCK_BYTES;
pub use format::superblock::StoreId;
pub use keeper::Keeper;
pub use log::{Commit, Ticket};
pub use members::{Members, Overwrite};
pub use partition::{Found, View};
pub use read::{Loaded, Summary};
pub use recovery::Recovery;
pub use sets::SetStatistics;

use crate::config;
use crate::io::Clock;
use blocks::Blocks;
use log::Stream;
use partition::Partition;
use sets::Sets;
use supply::Supply;

const _: () = assert!(config::MAX_NAMESPACE_BYTES <= index::ADDRESSABLE_BYTES);

/// One namespace's records on this node.
pub struct Store {
    config: ArcSwap<config::Namespace>,
    clock: Clock,
    blocks: Blocks,
    partitions: Box<[Mutex<Partition>]>,
    sets: Sets,
    streams: Box<[CachePadded<Stream>]>,
    supply: Supply,
    keeper_bell: Notify,
    /// Set for good by a failed write or flush.
    failed: AtomicBool,
    tallies: CachePadded<Tallies>,
}

/// Numbers that change at most once a flush, so threads can share them.
#[derive(Default)]
struct Tallies {
    last_sequence: AtomicU64,
    flushes: AtomicU64,
    written_bytes: AtomicU64,
    padding_bytes: AtomicU64,
    damaged_reads: AtomicU64,
}

/// A store's figures at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Statistics {
    /// Records in the index.
    pub objects: u64,
    /// The device space that they take, overstated by at most 5%.
    pub used_bytes: u64,
    /// The space in all blocks.
    pub total_bytes: u64,
    /// The space in blocks not yet written to.
    pub available_bytes: u64,
    /// The memory of the index.
    pub index_bytes: u64,
    /// Bytes written to the log since start-up, padding included.
    pub written_bytes: u64,
    /// The padding among them.
    pub padding_bytes: u64,
    /// Batches made durable since start-up.
    pub flushes: u64,
    /// Reads that met damage.
    pub damaged_reads: u64,
    /// Whether writes that add data are being refused.
    pub stop_writes: bool,
}

impl Store {
    /// Recovers the store on `members`. The keeper must then be run beside the streams.
    pub fn open(
        config: &config::Namespace,
        members: Members,
        recovery: &Recovery,
    ) -> Result<(Arc<Self>, Keeper), OpenError> {
        let recovered = recovery.run(members)?;
        let blocks = recovered.blocks.count();
        // A block being filled and a spare for each stream come to 2% of the store.
        let streams = (blocks / 100).clamp(1, recovery.threads);
        let store = Arc::new(Self {
            config: ArcSwap::from_pointee(config.clone()),
            clock: recovered.clock,
            blocks: recovered.blocks,
            partitions: recovered.partitions,
            sets: recovered.sets,
            streams: (0..streams).map(|number| Stream::new(number).into()).collect(),
            supply: Supply::new(blocks.div_ceil(100)),
            keeper_bell: Notify::new(),
            failed: AtomicBool::new(false),
            tallies: CachePadded::default(),
        });
        store.tallies.last_sequence.store(recovered.last_sequence, Relaxed);
        let keeper = Keeper::new(Arc::clone(&store), recovered.tables);
        Ok((store, keeper))
    }

    /// The settings in force. Not to be held for long.
    pub fn config(&self) -> Guard<Arc<config::Namespace>> {
        self.config.load()
    }

    /// Puts new thresholds and limits in force.
    pub fn reconfigure(&self, config: config::Namespace) {
        self.config.store(Arc::new(config));
    }

    /// Whether any record has had an expiry time.
    pub fn has_expiring_records(&self) -> bool {
        true
    }

    /// The time by which records expire, in Unix milliseconds.
    pub fn now_ms(&self) -> u64 {
        self.clock.now_ms()
    }

    /// Its figures. Visits every partition, so it is not for the request path.
    pub fn statistics(&self) -> Statistics {
        let index_bytes: usize = self.partitions.iter().map(|each| each.lock().index_bytes()).sum();
        Statistics {
            objects: self.sets.objects(),
            used_bytes: self.sets.used_bytes(),
            total_bytes: self.blocks.total_bytes(),
            available_bytes: self.supply.available() as u64 * u64::from(self.blocks.block_bytes()),
            index_bytes: index_bytes as u64,
            written_bytes: self.tallies.written_bytes.load(Relaxed),
            padding_bytes: self.tallies.padding_bytes.load(Relaxed),
            flushes: self.tallies.flushes.load(Relaxed),
            damaged_reads: self.tallies.damaged_reads.load(Relaxed),
            stop_writes: self.has_failed() || self.is_over_limit() || self.supply.is_short(),
        }
    }

    /// The figures of each named set.
    pub fn sets(&self) -> Vec<SetStatistics> {
        self.sets.statistics()
    }

    fn is_over_limit(&self) -> bool {
        let limit = self.blocks.total_bytes() / 100 * u64::from(self.config().stop_writes_used_pct);
        self.sets.used_bytes() >= limit
    }

    fn has_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }

    /// Stops all writes. After a failed flush, only recovery can tell what the device holds.
    fn fail(&self, device: &crate::io::Device, error: &std::io::Error) {
        tracing::error!(
            namespace = self.config().name, device = ?device.path(), %error,
            "a write failed; the namespace is read-only until the node restarts"
        );
        self.failed.store(true, Relaxed);
        self.streams.iter().for_each(|stream| stream.wake_writers());
    }
}
