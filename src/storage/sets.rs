//! The sets of a namespace: their numbers in the index, and what each holds.
//!
//! Records carry their set's name, so the numbers live only in memory.

use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use foldhash::HashMap;
use foldhash::fast::RandomState;

use super::index::{ExpiryClass, Meta, PAGE_SET_ID, SET_IDS};
use crate::record::PAGE_SET;

/// The number of records that are in no set.
const NO_SET: u16 = 0;

/// What one set holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetStatistics {
    /// Its name, as clients sent it.
    pub name: Vec<u8>,
    /// Its records in the index.
    pub objects: u64,
    /// The device space that they take.
    pub used_bytes: u64,
}

/// How many records of one set the index has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SetUsage {
    /// All of them.
    pub objects: u64,
    /// Those with an expiry time.
    pub expiring: u64,
}

pub struct Sets {
    /// An open-addressed table that only grows, so that looking a name up takes no lock.
    names: Box<[OnceLock<Box<[u8]>>]>,
    hasher: RandomState,
    usage: Box<[Usage]>,
    total: CachePadded<Usage>,
}

/// Signed, because one stream may count a deletion before another counts the insertion.
#[derive(Clone, Copy, Default, PartialEq)]
struct Usage<T = AtomicI64> {
    objects: T,
    expiring: T,
    bytes: T,
}

/// Changes in usage by set, gathered so that shared counters change once a batch.
#[derive(Default)]
pub struct Changes {
    latest: (u16, Usage<i64>),
    earlier: HashMap<u16, Usage<i64>>,
}

impl Changes {
    pub fn add(&mut self, meta: &Meta) {
        self.change(meta, 1);
    }

    pub fn remove(&mut self, meta: &Meta) {
        self.change(meta, -1);
    }

    fn change(&mut self, meta: &Meta, sign: i64) {
        // Neighbouring records are nearly always of one set.
        if self.latest.0 != meta.set {
            self.set_latest_aside();
            self.latest.0 = meta.set;
        }
        let usage = &mut self.latest.1;
        usage.objects += sign;
        usage.expiring += sign * i64::from(meta.expiry != ExpiryClass::NEVER);
        usage.bytes += sign * meta.length.bytes() as i64;
    }

    fn set_latest_aside(&mut self) {
        let (set, change) = std::mem::take(&mut self.latest);
        if change != Usage::default() {
            let sums = self.earlier.entry(set).or_default();
            sums.objects += change.objects;
            sums.expiring += change.expiring;
            sums.bytes += change.bytes;
        }
    }
}

fn read(counter: &AtomicI64) -> u64 {
    counter.load(Relaxed).max(0) as u64
}

impl Sets {
    pub fn new() -> Self {
        Self {
            names: (0..SET_IDS).map(|_| OnceLock::new()).collect(),
            hasher: RandomState::default(),
            usage: (0..SET_IDS).map(|_| Usage::default()).collect(),
            total: CachePadded::default(),
        }
    }

    /// The number of a set, given it now if it is new. `None` if there is none left.
    pub fn id(&self, name: &[u8]) -> Option<u16> {
        if name.is_empty() {
            return Some(NO_SET);
        }
        let is_its = |id: &usize| **self.names[*id].get_or_init(|| name.into()) == *name;
        self.probes(name).find(is_its).map(|id| id as u16)
    }

    /// The number of a named set, if it has been given one.
    pub fn existing_id(&self, name: &[u8]) -> Option<u16> {
        let mut taken = self.probes(name).map_while(|id| Some((id, self.names[id].get()?)));
        taken.find(|(_, taken)| ***taken == *name).map(|(id, _)| id as u16)
    }

    /// Other sets take the number of pages last, and a namespace with pages has too few for that.
    fn probes(&self, name: &[u8]) -> impl Iterator<Item = usize> + use<> {
        const PAGES: usize = PAGE_SET_ID as usize;
        let first = match name {
            PAGE_SET => PAGES,
            _ => PAGES + 1 + self.hasher.hash_one(name) as usize % (SET_IDS - PAGES - 1),
        };
        (first..SET_IDS).chain((PAGES..first).rev())
    }

    pub fn usage(&self, name: &[u8]) -> SetUsage {
        self.existing_id(name).map_or_else(SetUsage::default, |id| {
            let usage = &self.usage[usize::from(id)];
            SetUsage { objects: read(&usage.objects), expiring: read(&usage.expiring) }
        })
    }

    pub fn name(&self, id: u16) -> &[u8] {
        self.names[usize::from(id)].get().map_or(&[], |name| name)
    }

    /// Every set that has a number.
    pub fn names(&self) -> impl Iterator<Item = (u16, &[u8])> {
        (0..).zip(&self.names).filter_map(|(id, name)| Some((id, &**name.get()?)))
    }

    /// Returns the change in the number of objects.
    pub fn count(&self, mut changes: Changes) -> i64 {
        changes.set_latest_aside();
        for (set, change) in &changes.earlier {
            for usage in [&self.usage[usize::from(*set)], &self.total] {
                usage.objects.fetch_add(change.objects, Relaxed);
                usage.expiring.fetch_add(change.expiring, Relaxed);
                usage.bytes.fetch_add(change.bytes, Relaxed);
            }
        }
        changes.earlier.values().map(|change| change.objects).sum()
    }

    pub fn objects(&self) -> u64 {
        read(&self.total.objects)
    }

    pub fn used_bytes(&self) -> u64 {
        read(&self.total.bytes)
    }

    pub fn statistics(&self) -> Vec<SetStatistics> {
        let named = self.names.iter().zip(&self.usage).filter_map(|(name, usage)| {
            let (objects, used_bytes) = (read(&usage.objects), read(&usage.bytes));
            Some(SetStatistics { name: name.get()?.to_vec(), objects, used_bytes })
        });
        let mut sets: Vec<_> = named.collect();
        sets.sort_by(|a, b| a.name.cmp(&b.name));
        sets
    }
}
