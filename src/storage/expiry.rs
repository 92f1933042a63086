//! Taking expired records out of the index, so that their memory and blocks can be reused.
//!
//! Reads hide an expired record whether or not a sweep has reached it. A sweep writes nothing: the
//! record's own expiry time keeps it dead on the device.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Store;
use super::index::{ExpiryClass, Meta};
use super::partition::Partition;
use super::sets::Changes;
use super::walk::Cursor;
use crate::io::Disk;
use crate::record::Digest;

const SLICE_ENTRIES: usize = 4096;
/// Removing an entry costs as much as looking at this many.
const REMOVAL_COST: usize = 32;
/// An unhurried sweep rests this long after so much work, which keeps it near 5% of a core.
const REST: Duration = Duration::from_millis(10);
const WORK_BETWEEN_RESTS: usize = 64 << 10;
const BETWEEN_SWEEPS: Duration = Duration::from_millis(250);

pub struct Expiry {
    has_expiring_records: AtomicBool,
    /// No record in the index expires before this.
    first_ms: AtomicU64,
    is_hurried: AtomicBool,
}

impl Expiry {
    pub fn new(has_expiring_records: bool) -> Self {
        let first_ms = AtomicU64::new(if has_expiring_records { 0 } else { u64::MAX });
        Self {
            has_expiring_records: has_expiring_records.into(),
            first_ms,
            is_hurried: false.into(),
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
}

impl Store {
    /// Whether any record on its devices has had an expiry time.
    pub fn has_expiring_records(&self) -> bool {
        self.expiry.has_expiring_records.load(Relaxed)
    }

    /// Sweeps whenever something is due, until the store is closed.
    pub(super) async fn run_expiry(&self, disk: &Disk) {
        while timeout(BETWEEN_SWEEPS, self.stopping()).await.is_err() {
            if self.expiry.first_ms.load(Relaxed) <= self.time.trusted_ms() {
                self.expiry.first_ms.store(u64::MAX, Relaxed);
                self.sweep(disk).await;
            }
            self.expiry.is_hurried.store(false, Relaxed);
        }
    }

    async fn sweep(&self, disk: &Disk) {
        let (mut cursor, mut work, mut has_more) = (Cursor::default(), 0, true);
        while has_more && !self.is_stopping() {
            let (now_ms, mut expired, mut first_ms) =
                (self.time.trusted_ms(), Vec::new(), u64::MAX);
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
            work += SLICE_ENTRIES + expired.len() * REMOVAL_COST;
            for digests in expired.chunks(SLICE_ENTRIES / REMOVAL_COST * 4) {
                self.purge_if_expired(digests, now_ms);
                disk.give_way().await;
            }
            if self.space().reaches(95) || self.memory().reaches(95) {
                self.expiry.hurry();
            }
            if work >= WORK_BETWEEN_RESTS && !self.expiry.is_hurried.load(Relaxed) {
                work = 0;
                sleep(REST).await;
            } else if expired.is_empty() {
                disk.give_way().await;
            }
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

    /// Takes an expired record out of the index.
    pub(super) fn purge(&self, partition: &mut Partition, digest: &Digest, changes: &mut Changes) {
        if let Some(old) = partition.apply(digest, None) {
            self.retire(&old, None);
            changes.remove(&old);
            self.tallies.expired.add(1);
        }
    }
}
