//! What is known of one write block while the node runs.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::format::frame::LISTING_BYTES;
use super::index::ALIGNMENT;
use crate::record::Record;

/// The value of [`Block::superseded_at`] while every record in the block is its key's latest.
pub const NEVER: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Free,
    /// Ready for a writer, or being filled by one.
    Open,
    /// Its writer has been asked to leave it.
    Closing,
    Closed,
    /// A cleaner has it, or the keeper is about to free it.
    Cleaning,
}

/// A summary of the frames written to a block.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Contents {
    /// Where they end.
    pub end: u32,
    pub last_sequence: u64,
    pub last_written_ms: u64,
    pub largest_record: u32,
    pub tombstone_bytes: u32,
    /// The latest batch with a record that, even when dead, may hide its key's older versions.
    pub last_hider: u64,
    /// When its last value expires; [`NEVER`] if one does not.
    pub last_expiry_ms: u64,
    pub has_expiring_records: bool,
    /// It has damage, or a marker of some, so it cannot be freed unread.
    pub has_losses: bool,
}

impl Contents {
    pub fn note_frame(&mut self, end: u32, sequence: u64, time_ms: u64) {
        (self.end, self.last_sequence, self.last_written_ms) = (end, sequence, time_ms);
    }

    /// Notes a record of the frame that was noted last.
    pub fn note(&mut self, record: &Record<'_>) {
        let bytes = (record.bytes().len().next_multiple_of(ALIGNMENT) + LISTING_BYTES) as u32;
        self.largest_record = self.largest_record.max(bytes);
        if record.is_marker() {
            self.has_losses = true;
        } else if record.is_tombstone() {
            self.tombstone_bytes += bytes;
            let deleted_at = record.first_sequence().unwrap_or(self.last_sequence);
            self.last_hider = self.last_hider.max(deleted_at);
        } else if let Some(expires_ms) = record.header.expires_ms {
            (self.has_expiring_records, self.last_hider) = (true, self.last_sequence);
            self.last_expiry_ms = self.last_expiry_ms.max(expires_ms);
        } else {
            self.last_expiry_ms = NEVER;
        }
    }
}

/// What changes at most once a flush.
#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    pub phase: Phase,
    /// Of its present incarnation.
    pub stamp: u64,
    pub contents: Contents,
    /// Frames are missing from it, and any of them may have held a tombstone.
    pub has_gap: bool,
    /// How often cleaning it has had to be given up.
    pub failed_cleanings: u8,
    /// How often cleaning has met damage in it.
    pub damage_sightings: u8,
    pub next_cleaning_ms: u64,
}

pub struct Block {
    status: Mutex<Status>,
    /// The number of its device.
    pub(super) volume: AtomicU8,
    live_bytes: AtomicU32,
    superseded_at: AtomicU64,
    expiry_base_ms: AtomicU64,
    freed_in: AtomicU64,
}

impl Default for Block {
    fn default() -> Self {
        let (status, volume, live_bytes, expiry_base_ms, freed_in) = Default::default();
        Self { status, volume, live_bytes, superseded_at: NEVER.into(), expiry_base_ms, freed_in }
    }
}

impl Block {
    pub fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock()
    }

    /// Starts an incarnation.
    pub fn begin(&self, phase: Phase, stamp: u64, expiry_base_ms: u64) {
        self.expiry_base_ms.store(expiry_base_ms, SeqCst);
        *self.status() = Status { phase, stamp, ..Status::default() };
    }

    /// Ends an incarnation, once the table durably says so.
    pub fn free(&self, era: u64) {
        assert_eq!(self.live_bytes(), 0, "no index entry points into a free block");
        self.freed_in.store(era, SeqCst);
        self.superseded_at.store(NEVER, Relaxed);
        *self.status() = Status::default();
    }

    /// The era in which it was last freed.
    pub fn freed_in(&self) -> u64 {
        self.freed_in.load(SeqCst)
    }

    /// The time that its records' expiry classes are measured from.
    pub fn expiry_base_ms(&self) -> u64 {
        self.expiry_base_ms.load(SeqCst)
    }

    /// The space of the records that the index points to.
    pub fn live_bytes(&self) -> u32 {
        self.live_bytes.load(Acquire)
    }

    pub fn add_live(&self, bytes: u32) {
        self.live_bytes.fetch_add(bytes, Relaxed);
    }

    pub fn remove_live(&self, bytes: u32) {
        self.live_bytes.fetch_sub(bytes, Release);
    }

    /// The earliest batch that replaced one of its records. While the block is in use, tombstones
    /// from that batch on are needed.
    pub fn superseded_at(&self) -> u64 {
        self.superseded_at.load(Relaxed)
    }

    pub fn supersede(&self, sequence: u64) {
        if sequence < self.superseded_at() {
            self.superseded_at.fetch_min(sequence, Relaxed);
        }
    }
}
