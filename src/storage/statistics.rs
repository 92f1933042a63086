//! A store's figures.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{SetStatistics, SetUsage, Store};

/// Declares counters that threads share, and the figures that are read from them.
macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Each changes at most once a flush or a slice of background work, or on damage.
        #[derive(Default)]
        pub struct Tallies { $(pub $name: Tally,)* }

        /// What a store has done since start-up.
        #[derive(Clone, Copy, Debug)]
        pub struct Totals { $($(#[$doc])* pub $name: u64,)* }

        impl Tallies {
            fn totals(&self) -> Totals {
                Totals { $($name: self.$name.get(),)* }
            }
        }
    };
}

counters! {
    /// Frames of commits made durable.
    flushes,
    /// Bytes written to the log, padding and cleaning included.
    written_bytes,
    /// The padding among them.
    padding_bytes,
    /// Those that the cleaners wrote, without padding.
    moved_bytes,
    /// Blocks freed.
    cleaned_blocks,
    /// Index snapshots taken.
    snapshots,
    /// Their bytes.
    snapshot_bytes,
    /// Expired records taken out of the index.
    expired,
    /// Reads that met damage.
    damaged_reads,
    /// Damaged records found by recovery or cleaning.
    damaged_records,
    /// Blocks in which recovery or cleaning found frames missing.
    damaged_blocks,
}

#[derive(Default)]
pub struct Tally(AtomicU64);

impl Tally {
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A store's figures at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Statistics {
    /// Records in the index.
    pub objects: u64,
    /// The device space that they take, overstated by at most 5%.
    pub used_bytes: u64,
    /// The space in all blocks, leaving out draining devices.
    pub total_bytes: u64,
    /// The space in free blocks.
    pub available_bytes: u64,
    /// The space of the tombstones on the devices.
    pub tombstone_bytes: u64,
    /// The memory of the index.
    pub index_bytes: u64,
    /// The memory of the record cache.
    pub cache_bytes: u64,
    /// Devices that are being emptied.
    pub draining_devices: usize,
    /// The gap between two runs that is waiting to be confirmed.
    pub unconfirmed_gap_ms: u64,
    /// Whether a write to a device has failed.
    pub has_failed: bool,
    /// Whether writes that add data are being refused.
    pub stop_writes: bool,
    /// What it has done since start-up.
    pub totals: Totals,
}

impl Store {
    /// Its figures. Visits every partition and block, so it is not for the request path.
    pub fn statistics(&self) -> Statistics {
        let index_bytes: usize = self.partitions.iter().map(|it| it.lock().index().bytes()).sum();
        let tombstones = |block| u64::from(self.blocks[block].status().contents.tombstone_bytes);
        let draining = self.blocks.volumes().filter(|volume| volume.is_draining());
        let is_at_a_limit = self.space().reaches(100) || self.memory().reaches(100);
        Statistics {
            objects: self.sets.objects(),
            used_bytes: self.sets.used_bytes(),
            total_bytes: self.blocks.total_bytes(),
            available_bytes: self.supply.available() as u64 * u64::from(self.blocks.block_bytes()),
            tombstone_bytes: self.blocks.ids().map(tombstones).sum(),
            index_bytes: index_bytes as u64,
            cache_bytes: self.cache.load().as_ref().map_or(0, |cache| cache.bytes()),
            draining_devices: draining.count(),
            unconfirmed_gap_ms: self.time.doubt_ms(),
            has_failed: self.has_failed(),
            stop_writes: self.has_failed() || is_at_a_limit || self.supply.is_exhausted(),
            totals: self.tallies.totals(),
        }
    }

    /// What it has done since start-up.
    pub fn totals(&self) -> Totals {
        self.tallies.totals()
    }

    /// The counts of one named set. Cheap.
    pub fn set_usage(&self, name: &[u8]) -> SetUsage {
        self.sets.usage(name)
    }

    /// The figures of each named set.
    pub fn sets(&self) -> Vec<SetStatistics> {
        self.sets.statistics()
    }
}
