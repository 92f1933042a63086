//! Deleting records to make room, where the operator has asked for that.
//!
//! An eviction is an ordinary durable delete. It starts a little below the limits, so that writers
//! seldom have to wait for it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use super::{Counter, Error, Found, Intent, Namespace, OpenTransaction, Worker};
use crate::config::Eviction;
use crate::record::{Digest, PAGE_SET};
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
    pub async fn run(
        &self,
        namespace: &Namespace,
        worker: &Worker,
        evict: impl AsyncFn(Vec<Digest>, Eviction) -> Result<u64, Error>,
    ) {
        let (store, mut hands) = (&**namespace.store(), None);
        while !store.is_stopping() {
            if store.config().eviction.is_some() {
                // Or more keys would go for the room that evicted collections are about to give.
                store.reclaim_orphans(&worker.disk).await;
                self.progress.notify_waiters();
            }
            let is_due = store.config().eviction.is_some() && reaches(store, TARGET_PERCENT)
                || tokio::select! {
                    biased;
                    () = store.running_out_of_blocks() => true,
                    () = self.bell.notified() => false,
                    () = store.stopping() => false,
                };
            let Some(policy) = store.config().eviction.filter(|_| is_due) else { continue };
            let goes_on =
                self.round(namespace, worker, hands.get_or_insert_default(), policy, &evict).await;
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
        evict: impl AsyncFn(Vec<Digest>, Eviction) -> Result<u64, Error>,
    ) -> bool {
        let store = namespace.store();
        let Some(mut digests) = hands.pick(store, policy, |partition| namespace.serves(partition))
        else {
            self.is_stuck.store(true, Relaxed);
            return false;
        };
        // A few large records may be all that is in the way.
        let keys = store.objects().saturating_sub(store.set_usage(PAGE_SET).objects);
        digests.truncate((keys as usize).div_ceil(50));
        let evicted = evict(digests, policy).await;
        if evicted != Ok(0) {
            self.is_stuck.store(evicted.is_err(), Relaxed);
        }
        evicted.map(|count| self.evicted.add(worker, count)).is_ok()
    }
}

impl OpenTransaction<'_> {
    /// Whether `policy` still allows evicting a key, which may have been rewritten since it was
    /// picked.
    pub async fn may_evict(&self, digest: &Digest, found: &Found, policy: Eviction) -> bool {
        !policy.only_volatile
            || matches!(self.summarize(digest, found).await, Ok(Some(it)) if it.expires)
    }
}

/// Evicts records that own no pages.
pub async fn delete(
    namespace: &Namespace,
    worker: &Worker,
    digests: Vec<Digest>,
    policy: Eviction,
) -> Result<u64, Error> {
    let (transaction, mut count) = (namespace.begin(worker), 0);
    for digest in digests.iter().filter(|digest| transaction.lock_if_idle(**digest)) {
        let found = transaction.find(digest);
        if transaction.may_evict(digest, &found, policy).await {
            transaction.delete(*digest, &found);
            count += 1;
        }
    }
    transaction.commit(Intent::Remove).await?;
    transaction.publish().await.map(|()| count)
}
