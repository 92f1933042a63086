//! One namespace's records on its devices: the log, the index over it, cleaning and recovery.
//!
//! All threads share a [`Store`]. A write joins the open batch of a stream, and is visible only to
//! other writers until that batch is durable; then it is published to the index. For writes to
//! make progress, [`Store::run_on`] must run on every worker, and the [`Keeper`] beside them.

mod block;
mod blocks;
mod cache;
mod cleaner;
mod copies;
mod damage;
mod error;
mod expiry;
mod format;
mod geometry;
mod index;
mod inspect;
mod keeper;
mod label;
mod limits;
mod listing;
mod log;
mod members;
mod memory;
mod orphans;
mod partition;
mod read;
mod recovery;
mod sample;
mod sets;
mod snapshot;
mod statistics;
mod supply;
mod tables;
mod time;
mod walk;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arc_swap::{ArcSwap, ArcSwapOption, Guard};
use crossbeam_utils::CachePadded;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tracing::{error, warn};

pub use copies::Origin;
pub use damage::{Damage, Harm};
pub use error::{Error, OpenError, Problem};
pub use format::layout::DEFAULT_BLOCK_BYTES;
pub use format::superblock::StoreId;
pub use inspect::{DeviceReport, Inspection};
pub use keeper::Keeper;
pub use limits::Gauge;
pub use listing::Listed;
pub use log::{Commit, Ticket};
pub use members::{Blank, Members, Overwrite};
pub use memory::Memory;
pub use partition::{Found, View};
pub use read::{Loaded, PREFETCHED_KEYS, Summary};
pub use recovery::Recovery;
pub use sample::Hands;
pub use sets::{SetStatistics, SetUsage};
pub use snapshot::Snapshotter;
pub use statistics::{Statistics, Totals};
pub use walk::Pace;

use crate::config::{self, EvictionOrder};
use crate::io::{CacheFile, Disk};
use blocks::{Blocks, footprint};
use cache::Cache;
use cleaner::Cleaner;
use copies::History;
use expiry::Expiry;
use format::table::BlockState;
use geometry::Geometry;
use index::Meta;
use keeper::Requests;
use log::{Sequences, Stream};
use memory::BYTES_PER_RECORD;
use orphans::Orphans;
use partition::Partition;
use recovery::Access;
use sets::{Changes, Sets};
use statistics::Tallies;
use supply::{OpenBlock, Supply};
use time::Time;

const _: () = assert!(config::MAX_NAMESPACE_BYTES <= index::ADDRESSABLE_BYTES);

/// One namespace's records on this node.
pub struct Store {
    id: StoreId,
    config: ArcSwap<config::Namespace>,
    /// Whether the eviction policy needs it. Kept apart, as every lookup asks.
    tracks_use: AtomicBool,
    is_in_cluster: bool,
    geometry: Geometry,
    time: Time,
    blocks: Blocks,
    partitions: Box<[Mutex<Partition>]>,
    sets: Sets,
    cache: ArcSwapOption<Cache>,
    memory: Memory,
    expiry: Expiry,
    orphans: Orphans,
    streams: Box<[CachePadded<Stream>]>,
    sequences: CachePadded<Sequences>,
    history: CachePadded<History>,
    supply: Supply,
    requests: CachePadded<Requests>,
    /// The rest of an open block that has no writer, from an offset on. It is for a cleaner, or
    /// for deletes that have nowhere else to go.
    remnant: Mutex<Option<(OpenBlock, u32)>>,
    /// Some keys are known to be damaged.
    has_losses: AtomicBool,
    /// Set for good by a failed write or flush.
    failed: AtomicBool,
    stopped: SetOnce<()>,
    writers_ended: SetOnce<()>,
    tallies: CachePadded<Tallies>,
}

/// A store and the tasks that must be run for it, each on a thread that may block.
pub struct Opened {
    /// The store.
    pub store: Arc<Store>,
    /// Writes stall without it.
    pub keeper: Keeper,
    /// Restarts are slow without it.
    pub snapshotter: Snapshotter,
}

impl Store {
    /// Recovers the store on `members`, keeping snapshots of its index in `snapshots`.
    pub fn open(
        config: &config::Namespace,
        mut members: Members,
        snapshots: Option<CacheFile>,
        recovery: &Recovery,
    ) -> Result<Opened, OpenError> {
        let earlier_run = members.run();
        let mut found =
            recovery.run(config, &mut members, snapshots.as_ref(), Access::ReadWrite)?;
        let geometry = Geometry::new(found.blocks.count(), recovery.threads);
        let free = found.tables.blocks_in(BlockState::Free).len();
        let remnant = if free < geometry.cleaners { found.reopen_roomiest()? } else { None };
        let expires = |block| found.blocks[block].status().contents.has_expiring_records;
        let has_expiring_records = found.blocks.ids().any(expires);
        let has_losses = found.partitions.iter().any(|it| it.lock().losses().next().is_some());
        let origin = Origin {
            earlier_run,
            run: members.run(),
            sequence: found.tables.progress().sequence,
            has_lost_frames: recovery.accept_loss
                && found.damage.iter().any(|it| it.harm == Harm::Frames),
        };
        let stream = |number| Stream::new(number, geometry.lanes).into();
        let store = Arc::new(Self {
            id: members.id(),
            config: ArcSwap::from_pointee(config.clone()),
            tracks_use: tracks_use(config).into(),
            is_in_cluster: recovery.is_in_cluster,
            geometry,
            time: found.time,
            blocks: found.blocks,
            partitions: found.partitions,
            sets: found.sets,
            cache: ArcSwapOption::from_pointee(Cache::new(config.cache_size)),
            memory: recovery.memory.clone(),
            expiry: Expiry::new(has_expiring_records),
            orphans: Orphans::new(),
            streams: (0..geometry.streams).map(stream).collect(),
            sequences: Sequences::after(found.tables.progress().sequence).into(),
            history: History::new(origin).into(),
            supply: Supply::new(geometry, free),
            requests: Requests::new(geometry.streams + geometry.cleaners).into(),
            remnant: Mutex::new(remnant),
            has_losses: has_losses.into(),
            failed: false.into(),
            stopped: SetOnce::new(),
            writers_ended: SetOnce::new(),
            tallies: CachePadded::default(),
        });
        store
            .memory
            .add((store.sets.objects() * BYTES_PER_RECORD + config.memory_set_aside()) as i64);
        found.damage.iter().for_each(|damage| damage.report(&store.tallies));
        match store.time.doubt_ms() / 1000 {
            0 => {}
            // With nothing to purge, there is nothing that a wrong clock could cost.
            _ if !has_expiring_records => store.time.confirm(),
            gap_seconds => warn!(
                namespace = config.name,
                gap_seconds,
                "the system clock is far ahead of the last run; records that have expired by it \
                 are hidden but kept until `drumlin confirm-time`"
            ),
        }
        let snapshotter = Snapshotter::new(Arc::clone(&store), snapshots, found.replayed_bytes);
        Ok(Opened {
            keeper: Keeper::new(Arc::clone(&store), members, found.tables),
            snapshotter,
            store,
        })
    }

    /// Does a worker's share of flushing, cleaning and expiry. Ends after [`close`](Self::close).
    pub async fn run_on(&self, worker: usize, disk: &Disk) {
        let stream =
            (worker < self.streams.len()).then(|| self.run_stream(worker, disk).boxed_local());
        let cleaner = self
            .geometry
            .has_cleaner_on(worker)
            .then(|| Cleaner::new(self, disk).run().boxed_local());
        let sweeps = worker == self.streams.len() - 1;
        let expiry = sweeps.then(|| self.run_expiry(disk).boxed_local());
        let orphans = sweeps.then(|| self.run_orphan_search(disk).boxed_local());
        // Unlike a join, this polls only the one that was woken.
        [stream, cleaner, expiry, orphans]
            .into_iter()
            .flatten()
            .collect::<FuturesUnordered<_>>()
            .count()
            .await;
    }

    /// Refuses further commits, and lets its tasks finish.
    pub fn close(&self) {
        self.streams.iter().for_each(|stream| stream.close());
        self.stop_background_work();
    }

    /// What its devices were named when they were formatted together.
    pub fn id(&self) -> StoreId {
        self.id
    }

    /// How many records are in the index.
    pub fn objects(&self) -> u64 {
        self.sets.objects()
    }

    /// The settings in force. Not to be held for long.
    pub fn config(&self) -> Guard<Arc<config::Namespace>> {
        self.config.load()
    }

    /// Puts new thresholds and limits in force.
    pub fn reconfigure(&self, config: config::Namespace) {
        let config = Arc::new(config);
        let old = self.config.swap(Arc::clone(&config));
        self.tracks_use.store(tracks_use(&config), Relaxed);
        if old.cache_size != config.cache_size {
            self.cache.store(Cache::new(config.cache_size).map(Arc::new));
        }
        self.memory.add(config.memory_set_aside() as i64 - old.memory_set_aside() as i64);
        self.supply.cleaners_bell.notify_waiters();
    }

    /// The time by which records expire, in Unix milliseconds.
    pub fn now_ms(&self) -> u64 {
        self.time.now_ms()
    }

    /// Whether records that have expired by [`now_ms`](Self::now_ms) may yet come back.
    pub fn doubts_time(&self) -> bool {
        self.time.doubt_ms() > 0
    }

    /// Accepts that the system clock is right. Returns whether that was in doubt.
    pub fn confirm_time(&self) -> bool {
        let was_in_doubt = self.doubts_time();
        self.time.confirm();
        was_in_doubt
    }

    /// Waits until it is closed or has failed.
    pub async fn stopping(&self) {
        self.stopped.wait().await;
    }

    /// Whether it is closed or has failed.
    pub fn is_stopping(&self) -> bool {
        self.stopped.initialized()
    }

    /// Whether a write has failed, after which it takes no more.
    pub fn has_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }

    fn has_losses(&self) -> bool {
        self.has_losses.load(Relaxed)
    }

    /// Notes that an index entry no longer points into its block, while its partition is locked.
    /// `superseded_at` is the batch that must go on hiding the record, if any must.
    fn retire(&self, meta: &Meta, superseded_at: Option<u64>) {
        let block = self.blocks.of(meta);
        superseded_at.into_iter().for_each(|sequence| block.supersede(sequence));
        block.remove_live(footprint(meta.length));
    }

    fn count(&self, changes: Changes) {
        match self.sets.count(changes) {
            0 => {}
            objects => self.memory.add(objects * BYTES_PER_RECORD as i64),
        }
    }

    fn wake_writers(&self) {
        self.streams.iter().for_each(|stream| stream.wake_writers());
    }

    fn end_writer(&self) {
        if self.requests.writer_has_ended() == 0 {
            self.writers_ended.set(()).expect("only one writer is the last");
            self.supply.keeper_bell.notify_one();
        }
    }

    fn stop_background_work(&self) {
        // It may have both failed and been closed.
        let _ = self.stopped.set(());
        self.supply.restock_bell.notify_waiters();
        self.supply.cleaners_bell.notify_waiters();
    }

    /// Stops all writes. After a failed flush, only recovery can tell what the device holds.
    fn fail(&self, device: &Path, error: &dyn Display) {
        error!(
            namespace = self.config().name, ?device, %error,
            "a write failed; the namespace is read-only until the node restarts"
        );
        self.failed.store(true, Relaxed);
        self.wake_writers();
        self.stop_background_work();
    }
}

fn tracks_use(config: &config::Namespace) -> bool {
    config.eviction.is_some_and(|policy| policy.order == EvictionOrder::Lru)
}
