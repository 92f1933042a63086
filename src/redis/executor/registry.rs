//! Who is waiting on which key. While no one is, asking costs one shared read.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crossbeam_utils::CachePadded;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::Mutex;

use crate::redis::keyspace::Name;

const SHARDS: usize = 64;

type Shard<T> = Mutex<HashMap<Name, VecDeque<Arc<T>>>>;

/// Its names start with the number of a database.
pub struct Registry<T> {
    shards: Box<[CachePadded<Shard<T>>]>,
    hasher: RandomState,
    entries: AtomicUsize,
    /// How many connections have entries. Kept by whoever adds them.
    pub clients: AtomicUsize,
}

impl<T> Registry<T> {
    pub fn new() -> Self {
        let shards = (0..SHARDS).map(|_| CachePadded::default()).collect();
        Self { shards, hasher: RandomState::default(), entries: 0.into(), clients: 0.into() }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.load(SeqCst) == 0
    }

    /// Puts `member` last in a key's queue.
    pub fn add(&self, name: Name, member: &Arc<T>) {
        self.entries.fetch_add(1, SeqCst);
        self.shard(&name).lock().entry(name).or_default().push_back(Arc::clone(member));
    }

    pub fn remove(&self, name: Name, member: &Arc<T>) {
        if let Entry::Occupied(mut queue) = self.shard(&name).lock().entry(name)
            && let Some(place) = queue.get().iter().position(|other| Arc::ptr_eq(other, member))
        {
            queue.get_mut().remove(place);
            self.entries.fetch_sub(1, SeqCst);
            if queue.get().is_empty() {
                queue.remove();
            }
        }
    }

    /// The first member of a key's queue that passes a test.
    pub fn find(&self, db: u8, key: &[u8], mut test: impl FnMut(&T) -> bool) -> Option<Arc<T>> {
        if self.is_empty() {
            return None;
        }
        let name = Name::new(db, key);
        self.shard(&name).lock().get(&name)?.iter().find(|member| test(member)).cloned()
    }

    /// The members that pass a test, once for each of their keys.
    pub fn filter(&self, test: impl Fn(&T) -> bool) -> Vec<Arc<T>> {
        let mut found = Vec::new();
        for shard in self.shards.iter().take_while(|_| !self.is_empty()) {
            found.extend(shard.lock().values().flatten().filter(|member| test(member)).cloned());
        }
        found
    }

    /// The keys of a database that have a queue.
    pub fn names_in(&self, db: u8) -> Vec<Name> {
        let of_shard = |shard: &CachePadded<Shard<T>>| -> Vec<_> {
            shard.lock().keys().filter(|name| name.number() == db).cloned().collect()
        };
        self.shards.iter().flat_map(of_shard).collect()
    }

    fn shard(&self, name: &Name) -> &Shard<T> {
        &self.shards[self.hasher.hash_one(name) as usize % SHARDS]
    }
}
