//! The queue of transactions on each key.

use std::hash::BuildHasher;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::Mutex;

use crate::record::Digest;

const SHARDS_PER_WORKER: usize = 16;

/// What a transaction does when `transaction-pending-limit` others wait on one of its keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenHot {
    /// Fail with [`Error::KeyBusy`](super::Error::KeyBusy).
    Refuse,
    /// Queue all the same.
    Wait,
}

type Queue = Arc<tokio::sync::Mutex<()>>;
type Shard = Mutex<HashMap<Digest, Queue>>;

/// Holds only the keys that some transaction is using.
pub struct Locks {
    shards: Box<[CachePadded<Shard>]>,
    hasher: RandomState,
}

/// A place in a key's queue, kept until the transaction has its answer.
pub struct Place<'a> {
    shard: &'a Shard,
    digest: Digest,
    queue: Option<Queue>,
}

impl Locks {
    pub fn new(workers: usize) -> Self {
        let shards = (0..workers * SHARDS_PER_WORKER).map(|_| CachePadded::default()).collect();
        Self { shards, hasher: RandomState::default() }
    }

    /// Joins a key's queue, unless `limit` are already waiting there behind the first.
    pub fn join(&self, digest: Digest, limit: Option<u32>) -> Option<Place<'_>> {
        let shard = &*self.shards[self.hasher.hash_one(digest) as usize % self.shards.len()];
        let mut queues = shard.lock();
        let queue = queues.entry(digest).or_default();
        // The map holds one reference and each place another, changed only under the shard's lock.
        let unanswered = Arc::strong_count(queue) - 1;
        let has_room = limit.is_none_or(|limit| unanswered <= limit as usize);
        has_room.then(|| Place { shard, digest, queue: Some(Arc::clone(queue)) })
    }
}

impl Place<'_> {
    /// Waits until those ahead have made their changes, though not for those to be flushed.
    pub async fn turn(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.queue.as_ref().expect("it is taken only on drop").lock().await
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut queues = self.shard.lock();
        if self.queue.take().is_some_and(|queue| Arc::strong_count(&queue) == 2) {
            queues.remove(&self.digest);
        }
    }
}
