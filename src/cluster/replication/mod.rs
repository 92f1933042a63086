//! Keeping the copies of each shard equal. `docs/replication.md` gives the rules.
//!
//! A master puts each commit on a [`link`] to every replica as it enters the local log, and the
//! replica's [`follower`] stores it. Whatever could break that, from a lost connection to a new
//! node, is mended in one way: a [`session`] opens, and [`compare`]s the keys that are in
//! [`doubts`]. Each worker has a [`lane`] of the shards to look after.
//!
//! Locks are taken in this order: a stream's, shards', and then any one other.

mod collections;
mod commit;
mod compare;
mod doubts;
mod follower;
mod gate;
mod lane;
mod link;
mod local;
mod mend;
mod note;
mod review;
mod roles;
mod session;
mod shard;
mod shed;
mod span;
mod throttle;
mod wire;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::error;

pub use local::Local;
pub use mend::Comparison;

use super::map::{Shape, StoreState};
use crate::io::CacheFile;
use crate::record::PARTITIONS;
use crate::storage::Store;
use gate::Gate;
use lane::Inbox;
use link::Congestion;
use shard::Shard;

/// The cluster's time catches up with a store that is ahead by no more than this.
pub const CATCHING_UP_SECONDS: u64 = 60;

/// One namespace's replication on this node, shared by its threads.
pub struct Replicated {
    pub name: String,
    pub store: Arc<Store>,
    local: Arc<Local>,
    shards: Box<[Mutex<Shard>]>,
    /// By partition.
    gates: Box<[Mutex<Gate>]>,
    /// By worker.
    inboxes: Box<[Inbox]>,
    congestion: Arc<Congestion>,
    era: AtomicU64,
    /// Numbers sessions and connections.
    serial: AtomicU64,
    /// Rung when a shard may have changed hands, or come to agree.
    pub changes: Notify,
    has_lost_writes: bool,
    /// Its log is so far ahead of the cluster's time that it cannot be used.
    is_ahead: AtomicBool,
}

impl Replicated {
    /// For a store that no worker runs yet. It reads the end of the log.
    pub fn new(local: Arc<Local>, store: Arc<Store>, shards: u16, notes: &CacheFile) -> Self {
        let recalled = note::recall(notes, &store);
        let replicated = Self {
            name: store.config().name.clone(),
            shards: (0..shards).map(|_| Mutex::default()).collect(),
            gates: (0..PARTITIONS).map(|_| Mutex::default()).collect(),
            inboxes: (0..local.workers).map(|_| Inbox::default()).collect(),
            congestion: Arc::default(),
            era: AtomicU64::new(0),
            serial: AtomicU64::new(1),
            changes: Notify::new(),
            has_lost_writes: recalled.has_lost_writes,
            is_ahead: false.into(),
            local,
            store,
        };
        for (number, shard) in replicated.shards.iter().enumerate() {
            shard.lock().ledger.doubts = recalled.doubts.within(replicated.partitions_of(number));
        }
        replicated
    }

    /// Gives the store the cluster's time, without which it has no part in the map.
    pub fn set_time(&self, now_ms: u64) {
        if self.store.set_time(now_ms) {
            self.follow(&self.local.map(), None);
        }
        let ahead_seconds = self.store.now_ms().saturating_sub(now_ms) / 1000;
        let is_ahead = self.store.awaits_time() && ahead_seconds > CATCHING_UP_SECONDS;
        if is_ahead && !self.is_ahead.swap(true, Relaxed) {
            error!(
                namespace = self.name,
                ahead_seconds,
                "its devices have run by a clock that is ahead of the cluster's, so they are not used; \
                 format them"
            );
        }
    }

    /// The store as it is now.
    pub fn state(&self) -> StoreState {
        let (store, config) = (&self.store, self.store.config());
        let (space, memory) = (store.space(), store.memory());
        let by_memory =
            (memory.used > 0).then(|| space.used as f64 / memory.used as f64 * memory.limit as f64);
        StoreState {
            shape: Shape {
                redis_mode: config.redis.as_ref().map(|redis| redis.mode),
                shards: self.shards.len() as u16,
                replication_factor: config.replication_factor,
                min_in_sync: config.min_in_sync,
            },
            id: store.id().0,
            earlier_run: store.origin().earlier_run,
            run: store.origin().run,
            sequence: store.durable_sequence(),
            has_lost_writes: false,
            is_volatile: config.storage.is_memory(),
            has_failed: store.has_failed() || self.is_ahead.load(Relaxed),
            is_full: self.is_full(),
            objects: store.objects(),
            used_bytes: space.used,
            limit_bytes: by_memory.map_or(space.limit, |limit| space.limit.min(limit as u64)),
        }
    }

    /// The same, with its place in the log as it was at start-up.
    pub fn first_state(&self) -> StoreState {
        let (sequence, has_lost_writes) = (self.store.origin().sequence, self.has_lost_writes);
        StoreState { sequence, has_lost_writes, ..self.state() }
    }

    fn is_full(&self) -> bool {
        self.store.space().reaches(100) || self.store.memory().reaches(100)
    }

    fn shard_of(&self, partition: usize) -> usize {
        partition * self.shards.len() / PARTITIONS
    }

    fn partitions_of(&self, shard: usize) -> Range<usize> {
        let each = PARTITIONS / self.shards.len();
        shard * each..(shard + 1) * each
    }
}
