//! Taking expired records out of the index, so that their memory and blocks can be reused.
//!
//! Reads hide an expired record whether or not a sweep has reached it. A sweep writes nothing: the
//! record's own expiry time keeps it dead on the device.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::timeout;

use super::Store;
use super::index::{ExpiryClass, Meta};
use super::partition::{Found, Partition, View};
use super::sets::Changes;
use super::walk::{Cursor, Pace};
use crate::io::Disk;
use crate::record::{Digest, PAGE_SET};

const SLICE_ENTRIES: usize = 4096;
/// Removing an entry costs as much as looking at this many.
const REMOVAL_COST: usize = 32;
/// How long an expired record is kept for whoever announces its expiry.
const HOLD_MS: u64 = 10 * 60 * 1000;
const BETWEEN_SWEEPS: Duration = Duration::from_millis(250);

pub struct Expiry {
    has_expiring_records: AtomicBool,
    /// No record in the index expires before this.
    first_ms: AtomicU64,
    is_hurried: AtomicBool,
    holds_expired: AtomicBool,
}

impl Expiry {
    pub fn new(has_expiring_records: bool) -> Self {
        let first_ms = AtomicU64::new(if has_expiring_records { 0 } else { u64::MAX });
        Self {
            has_expiring_records: has_expiring_records.into(),
            first_ms,
            is_hurried: false.into(),
            holds_expired: false.into(),
        }
    }

    /// To be called before such a record can be read.
    pub fn note_expiring_record(&self) {
        if !self.has_expiring_records.load(Relaxed) {
            self.has_expiring_records.store(true, Relaxed);
        }
    }

    /// To be called once a record that expires at this time is in the index.
    pub fn expect(&self, expires_ms: u64) {
        if expires_ms < self.first_ms.load(Relaxed) {
            self.first_ms.fetch_min(expires_ms, Relaxed);
        }
    }

    /// Has the sweep that is running, or the next, go on without resting.
    pub fn hurry(&self) {
        self.is_hurried.store(true, Relaxed);
    }

    pub fn is_hurried(&self) -> bool {
        self.is_hurried.load(Relaxed)
    }
}

impl Store {
    /// Whether any record on its devices has had an expiry time.
    pub fn has_expiring_records(&self) -> bool {
        self.expiry.has_expiring_records.load(Relaxed)
    }

    /// Has expired records kept for some minutes, so that they can be read and announced.
    pub fn hold_expired(&self, holds: bool) {
        self.expiry.holds_expired.store(holds, Relaxed);
    }

    /// Records that expire by this time are taken out of the index.
    pub(super) fn purge_ms(&self) -> u64 {
        let is_held = self.expiry.holds_expired.load(Relaxed);
        self.time.trusted_ms().saturating_sub(if is_held { HOLD_MS } else { self.time.grace_ms() })
    }

    /// Sweeps whenever something is due, until the store is closed.
    pub(super) async fn run_expiry(&self, disk: &Disk) {
        while timeout(BETWEEN_SWEEPS, self.stopping()).await.is_err() {
            if self.expiry.first_ms.load(Relaxed) <= self.purge_ms() {
                self.expiry.first_ms.store(u64::MAX, Relaxed);
                self.sweep(disk).await;
            }
            self.expiry.is_hurried.store(false, Relaxed);
        }
    }

    async fn sweep(&self, disk: &Disk) {
        let (mut cursor, mut pace, mut has_more) = (Cursor::default(), Pace::default(), true);
        while has_more && !self.is_stopping() {
            let (now_ms, mut expired, mut first_ms) = (self.purge_ms(), Vec::new(), u64::MAX);
            has_more = cursor.advance(self, SLICE_ENTRIES, |digest, meta| {
                if meta.expiry != ExpiryClass::NEVER {
                    let base_ms = self.blocks.of(&meta).expiry_base_ms();
                    match meta.expiry.has_passed(base_ms, now_ms) {
                        Some(true) => expired.push(digest),
                        _ => first_ms = first_ms.min(meta.expiry.earliest_ms(base_ms)),
                    }
                }
            });
            self.expiry.expect(first_ms);
            for digests in expired.chunks(SLICE_ENTRIES / REMOVAL_COST * 4) {
                self.purge_if_expired(digests, now_ms);
                pace.spend(digests.len() * REMOVAL_COST, self, disk).await;
            }
            pace.spend(SLICE_ENTRIES, self, disk).await;
        }
    }

    fn purge_if_expired(&self, digests: &[Digest], now_ms: u64) {
        let mut changes = Changes::default();
        for digest in digests {
            let mut partition = self.partitions[digest.partition()].lock();
            let has_expired = |meta: Meta| self.blocks.has_expired(&meta, || now_ms) == Some(true);
            if partition.index().get(digest).is_some_and(has_expired) {
                self.purge(&mut partition, digest, &mut changes);
            }
        }
        self.count(changes);
    }

    /// Takes a record that was found to have expired out of the index, ahead of the sweep.
    pub fn purge_found(&self, digest: &Digest, found: &Found) {
        let (mut partition, mut changes) =
            (self.partitions[digest.partition()].lock(), Changes::default());
        let now =
            Found { whereabouts: partition.find(digest, View::Latest, false), ..found.clone() };
        if now.ticket().is_none() && self.is_same_value(found, &now) && !self.doubts_time() {
            self.purge(&mut partition, digest, &mut changes);
        }
        self.count(changes);
    }

    /// Takes an expired record out of the index.
    pub(super) fn purge(&self, partition: &mut Partition, digest: &Digest, changes: &mut Changes) {
        if let Some(old) = partition.apply(digest, None) {
            self.retire(&old, None);
            changes.remove(&old);
            match self.sets.name(old.set) {
                PAGE_SET => self.suspect_orphans(digest.partition()),
                _ => self.tallies.expired.add(1),
            }
        }
    }
}
