//! Records that are read often, kept in memory.
//!
//! An entry is good only for the place on the device that it was read from, so writes need not
//! find and remove it. Only a key that is read twice in a short while gets in, so reading many
//! keys once each displaces nothing.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use foldhash::fast::{FixedState, RandomState};
use quick_cache::Weighter;
use quick_cache::sync::DefaultLifecycle;

use super::index::prefetch;
use crate::record::{Digest, OwnedRecord, PAGE_SET, Record};

/// What an entry takes besides its record.
const OVERHEAD_BYTES: u64 = 160;
const BYTES_PER_SIGHTING: u64 = 512;
const TWICE: u16 = 1;

/// An address, and the era in which its block was last freed. Together they never recur.
pub type Place = (u64, u64);
type Cached = (Place, OwnedRecord);

#[derive(Clone)]
struct ByBytes;

impl Weighter<Digest, Cached> for ByBytes {
    fn weight(&self, _: &Digest, (_, record): &Cached) -> u64 {
        record.bytes().len() as u64 + OVERHEAD_BYTES
    }
}

pub struct Cache {
    records: quick_cache::sync::Cache<Digest, Cached, ByBytes, RandomState>,
    /// Fingerprints of the keys most lately read from a device, with [`TWICE`] if read again.
    sightings: Box<[AtomicU16]>,
}

impl Cache {
    /// `None` if `bytes` is too little for one.
    pub fn new(bytes: u64) -> Option<Self> {
        let sightings = Some((bytes / BYTES_PER_SIGHTING) as usize).filter(|count| *count > 0)?;
        let (hasher, lifecycle) = (RandomState::default(), DefaultLifecycle::default());
        // The estimate of entries sets the number of shards, and a record must fit in one.
        let entries = (bytes >> 14).max(1) as usize;
        let records = quick_cache::sync::Cache::with(entries, bytes, ByBytes, hasher, lifecycle);
        Some(Self { records, sightings: (0..sightings).map(|_| 0.into()).collect() })
    }

    pub fn bytes(&self) -> u64 {
        self.records.weight()
    }

    pub fn prefetch(&self, digest: &Digest) {
        prefetch(self.sighting(digest).0);
    }

    pub fn get(&self, digest: &Digest, place: Place) -> Option<OwnedRecord> {
        self.records.get(digest).filter(|cached| cached.0 == place).map(|(_, record)| record)
    }

    /// Notes that a key had to be read from a device, and keeps the record if that keeps happening.
    pub fn offer(&self, place: Place, record: &Record<'_>) {
        let (sighting, fingerprint) = self.sighting(&record.header.digest);
        if sighting.load(Relaxed) & !TWICE == fingerprint {
            sighting.store(fingerprint | TWICE, Relaxed);
            self.keep(place, record);
        } else {
            sighting.store(fingerprint, Relaxed);
        }
    }

    /// Keeps a new version of a key that was let in lately. For a page, whose neighbours will need
    /// it again, one read is enough.
    pub fn refresh(&self, place: Place, record: &Record<'_>) {
        let (sighting, fingerprint) = self.sighting(&record.header.digest);
        let leeway = if record.header.set == PAGE_SET { TWICE } else { 0 };
        if sighting.load(Relaxed) | leeway == fingerprint | TWICE {
            self.keep(place, record);
        }
    }

    fn keep(&self, place: Place, record: &Record<'_>) {
        if (record.bytes().len() as u64) < self.records.shard_capacity() / 4 {
            self.records.insert(record.header.digest, (place, record.to_shared()));
        }
    }

    fn sighting(&self, digest: &Digest) -> (&AtomicU16, u16) {
        // Unseeded, since a collision here only keeps a key out of the cache.
        let hash = FixedState::default().hash_one(digest);
        let slot = ((u128::from(hash) * self.sightings.len() as u128) >> 64) as usize;
        (&self.sightings[slot], hash as u16 & !TWICE)
    }
}
