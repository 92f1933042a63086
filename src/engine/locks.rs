//! The queue of transactions on each key.

use std::collections::hash_map::Entry;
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

type Shard = Mutex<HashMap<Digest, Queue>>;

#[derive(Default)]
struct Queue {
    turn: Arc<tokio::sync::Mutex<()>>,
    members: u32,
    writers: u32,
}

/// Holds only the keys that some transaction is using.
pub struct Locks {
    shards: Box<[CachePadded<Shard>]>,
    hasher: RandomState,
}

/// A place in a key's queue, kept until the transaction has its answer.
pub struct Place<'a> {
    shard: &'a Shard,
    digest: Digest,
    turn: Arc<tokio::sync::Mutex<()>>,
    is_writer: bool,
}

impl Locks {
    pub fn new(workers: usize) -> Self {
        let shards = (0..workers * SHARDS_PER_WORKER).map(|_| CachePadded::default()).collect();
        Self { shards, hasher: RandomState::default() }
    }

    /// Joins a key's queue, unless `limit` writers are already waiting there behind the first.
    pub fn join(&self, digest: Digest, limit: Option<u32>) -> Option<Place<'_>> {
        self.enter(digest, true, limit.unwrap_or(u32::MAX))
    }

    /// Joins a key's queue without counting toward any limit.
    pub fn join_to_read(&self, digest: Digest) -> Place<'_> {
        self.enter(digest, false, u32::MAX).expect("there is no limit")
    }

    fn enter(&self, digest: Digest, is_writer: bool, limit: u32) -> Option<Place<'_>> {
        let shard = &*self.shards[self.hasher.hash_one(digest) as usize % self.shards.len()];
        let mut queues = shard.lock();
        let queue = queues.entry(digest).or_default();
        if queue.writers > limit {
            return None;
        }
        queue.members += 1;
        queue.writers += u32::from(is_writer);
        Some(Place { shard, digest, turn: Arc::clone(&queue.turn), is_writer })
    }
}

impl Place<'_> {
    /// Waits until those ahead have made their changes, though not for those to be flushed.
    pub async fn turn(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.turn.lock().await
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut queues = self.shard.lock();
        let Entry::Occupied(mut queue) = queues.entry(self.digest) else {
            unreachable!("a queue lasts as long as its members")
        };
        queue.get_mut().members -= 1;
        queue.get_mut().writers -= u32::from(self.is_writer);
        if queue.get().members == 0 {
            queue.remove();
        }
    }
}
