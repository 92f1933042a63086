//! The queue of transactions on each key.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::record::Digest;

/// A reader takes one of a key's permits, and a writer all.
const PERMITS: u32 = 1 << 24;
const SHARDS_PER_WORKER: usize = 16;

/// What a transaction does when `transaction-pending-limit` others wait on one of its keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenHot {
    /// Fail with [`Error::KeyBusy`](super::Error::KeyBusy).
    Refuse,
    /// Queue all the same.
    Wait,
}

/// How a key is locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    /// Together with other readers.
    Shared,
    /// Alone.
    Exclusive,
}

type Shard = Arc<CachePadded<Mutex<HashMap<Digest, Queue>>>>;

struct Queue {
    turns: Arc<Semaphore>,
    members: u32,
    writers: u32,
}

/// Holds only the keys that some transaction is using.
pub struct Locks {
    shards: Box<[Shard]>,
    hasher: RandomState,
}

/// A place in a key's queue, kept until the transaction has its answer.
pub struct Place {
    shard: Shard,
    digest: Digest,
    turns: Arc<Semaphore>,
    lock: Lock,
    has_turn: bool,
}

impl Locks {
    pub fn new(workers: usize) -> Self {
        let shards = (0..workers * SHARDS_PER_WORKER).map(|_| Shard::default()).collect();
        Self { shards, hasher: RandomState::default() }
    }

    /// Joins a key's queue, unless `limit` writers are already waiting there behind the first.
    pub fn join(&self, digest: Digest, lock: Lock, limit: Option<u32>) -> Option<Place> {
        let shard = &self.shards[self.hasher.hash_one(digest) as usize % self.shards.len()];
        let mut queues = shard.lock();
        let queue = queues.entry(digest).or_insert_with(|| Queue {
            turns: Arc::new(Semaphore::new(PERMITS as usize)),
            members: 0,
            writers: 0,
        });
        if limit.is_some_and(|limit| queue.writers > limit) {
            return None;
        }
        queue.members += 1;
        queue.writers += u32::from(lock == Lock::Exclusive);
        let (shard, turns) = (Arc::clone(shard), Arc::clone(&queue.turns));
        Some(Place { shard, digest, turns, lock, has_turn: false })
    }
}

impl Place {
    /// Waits until those ahead have made their changes, though not for those to be flushed.
    pub async fn take_turn(&mut self) {
        if !self.try_turn() {
            self.turns.acquire_many(self.permits()).await.expect("it is never closed").forget();
            self.has_turn = true;
        }
    }

    /// Takes its turn if that needs no waiting.
    pub fn try_turn(&mut self) -> bool {
        self.has_turn = self.turns.try_acquire_many(self.permits()).map(|it| it.forget()).is_ok();
        self.has_turn
    }

    /// Lets the next go, while still counting as a member of the queue.
    pub fn end_turn(&mut self) {
        if std::mem::take(&mut self.has_turn) {
            self.turns.add_permits(self.permits() as usize);
        }
    }

    fn permits(&self) -> u32 {
        if self.lock == Lock::Exclusive { PERMITS } else { 1 }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut queues = self.shard.lock();
        let Entry::Occupied(mut queue) = queues.entry(self.digest) else {
            unreachable!("a queue lasts as long as its members")
        };
        queue.get_mut().members -= 1;
        queue.get_mut().writers -= u32::from(self.lock == Lock::Exclusive);
        if queue.get().members == 0 {
            queue.remove();
        } else {
            drop(queues);
            self.end_turn();
        }
    }
}
