//! Whether a record in a block that is being cleaned is still needed.

use crate::record::Record;
use crate::storage::Store;
use crate::storage::log::Ticket;
use crate::storage::partition::{View, Whereabouts};
use crate::storage::sets::Changes;

/// An intact record in the block.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub record: Record<'a>,
    pub address: u64,
    /// Of its frame.
    pub sequence: u64,
}

pub enum Verdict {
    Drop,
    /// It can be dropped once this write to its key is durable.
    DropAfter(Ticket),
    /// It is live, and in the set with this number.
    Move(u16),
    /// Its key has been absent since this batch, and an older version may remain somewhere.
    Carry(u64),
    /// The damage to keys with its prefix must be remembered.
    Loss,
}

pub struct Judge<'a> {
    pub store: &'a Store,
    pub horizon: u64,
}

impl Judge<'_> {
    /// Also takes the record out of the index if it has expired.
    pub fn verdict(&self, candidate: &Candidate<'_>) -> Verdict {
        let (store, record) = (self.store, &candidate.record);
        if record.is_marker() {
            return Verdict::Loss;
        }
        let digest = &record.header.digest;
        let mut partition = store.partitions[digest.partition()].lock();
        // Under the lock, so that it is no earlier than the time of any sweep that has been by.
        let expires_ms = record.header.expires_ms;
        let has_expired = expires_ms.is_some_and(|ms| ms <= store.time.trusted_ms());
        let is_due = has_expired && expires_ms.is_some_and(|ms| ms <= store.purge_ms());
        match partition.find(digest, View::Latest, false) {
            Whereabouts::Unpublished(_, ticket) => return Verdict::DropAfter(ticket),
            Whereabouts::Stored(meta) if meta.address != candidate.address => return Verdict::Drop,
            Whereabouts::Stored(meta) if !is_due => return Verdict::Move(meta.set),
            Whereabouts::Stored(_) => {
                let mut changes = Changes::default();
                store.purge(&mut partition, digest, &mut changes);
                store.count(changes);
            }
            Whereabouts::Lost => return Verdict::Loss,
            Whereabouts::Absent => {}
        }
        // An expired record hides its key's older versions just as a tombstone does.
        let absent_since = record.first_sequence().unwrap_or(candidate.sequence);
        let hides = absent_since >= self.horizon || partition.has_lost(digest.prefix());
        match hides && (record.is_tombstone() || has_expired) {
            true => Verdict::Carry(absent_since),
            false => Verdict::Drop,
        }
    }
}
