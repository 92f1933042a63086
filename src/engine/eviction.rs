//! Deleting records to make room, where the operator has asked for that.
//!
//! An eviction is an ordinary durable delete. It starts a little below the limits, so that writers
//! seldom have to wait for it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use super::{Counter, Error, Namespace, Worker};
use crate::config::Eviction;
use crate::record::Digest;
use crate::storage::{Hands, Store};

/// Eviction keeps a namespace under this share of its limits.
const TARGET_PERCENT: u64 = 95;
/// The pause after finding nothing to evict, and the longest that a writer waits for room.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Evictor {
    bell: Notify,
    /// Tells waiting writers to look again.
    progress: Notify,
    /// There is nothing that the policy allows it to evict.
    is_stuck: AtomicBool,
    pub evicted: Counter,
}

fn reaches(store: &Store, percent: u64) -> bool {
    store.space().reaches(percent) || store.memory().reaches(percent)
}

impl Evictor {
    pub fn new(workers: usize) -> Self {
        let (bell, progress, is_stuck) = Default::default();
        Self { bell, progress, is_stuck, evicted: Counter::new(workers) }
    }

    /// Has it look at the limits and the policy again.
    pub fn wake(&self) {
        self.bell.notify_one();
    }

    /// Holds a writer back while the store is at a limit. Returns whether the writer can
    /// count on eviction if others fill the store before it commits.
    pub async fn make_room(&self, store: &Store) -> bool {
        if reaches(store, TARGET_PERCENT) {
            self.wake();
        }
        if !reaches(store, 100) {
            return !self.is_stuck.load(Relaxed);
        }
        let room = async {
            loop {
                let progress = self.progress.notified();
                if !reaches(store, 100) || self.is_stuck.load(Relaxed) {
                    return !reaches(store, 100);
                }
                progress.await;
            }
        };
        Box::pin(timeout(PATIENCE, room)).await.unwrap_or(false)
    }

    /// Evicts whenever that is called for, until the store is closed.
    pub async fn run(&self, namespace: &Namespace, worker: &Worker) {
        let (store, mut hands) = (namespace.store(), None);
        while !store.is_stopping() {
            let is_due = store.config().eviction.is_some() && reaches(store, TARGET_PERCENT)
                || tokio::select! {
                    biased;
                    () = store.running_out_of_blocks() => true,
                    () = self.bell.notified() => false,
                    () = store.stopping() => false,
                };
            let Some(policy) = store.config().eviction.filter(|_| is_due) else { continue };
            let goes_on =
                self.round(namespace, worker, hands.get_or_insert_default(), policy).await;
            self.progress.notify_waiters();
            match goes_on {
                true => worker.disk.give_way().await,
                false => drop(timeout(PATIENCE, store.stopping()).await),
            }
            if !reaches(store, TARGET_PERCENT) {
                self.is_stuck.store(false, Relaxed);
            }
        }
    }

    /// Returns false if there is no point in going on for now.
    async fn round(
        &self,
        namespace: &Namespace,
        worker: &Worker,
        hands: &mut Hands,
        policy: Eviction,
    ) -> bool {
        let store = namespace.store();
        let Some(mut digests) = hands.pick(store, policy) else {
            self.is_stuck.store(true, Relaxed);
            return false;
        };
        // A few large records may be all that is in the way.
        digests.truncate((store.objects() as usize).div_ceil(50));
        let evicted = namespace.transact_on_idle(worker, digests, async |transaction, digests| {
            let mut count = 0;
            for digest in digests {
                // It may have been rewritten since it was picked.
                if !policy.only_volatile || is_volatile(transaction, digest).await {
                    transaction.delete(*digest);
                    count += 1;
                }
            }
            count
        });
        let evicted: Result<u64, Error> = evicted.await;
        if evicted != Ok(0) {
            self.is_stuck.store(evicted.is_err(), Relaxed);
        }
        evicted.map(|count| self.evicted.add(worker, count)).is_ok()
    }
}

async fn is_volatile(transaction: &super::Transaction<'_>, digest: &Digest) -> bool {
    matches!(transaction.summary(digest).await, Ok(Some(summary)) if summary.expires)
}
