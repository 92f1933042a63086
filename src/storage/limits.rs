//! When a store stops growing.

use super::Store;
use super::memory::BYTES_PER_RECORD;

/// How much of something is used, and how much may be.
#[derive(Clone, Copy, Debug)]
pub struct Gauge {
    /// What is used.
    pub used: u64,
    /// Where growth is refused.
    pub limit: u64,
}

impl Gauge {
    /// Whether at least this share of the limit is used.
    pub fn reaches(self, percent: u64) -> bool {
        self.used * 100 >= self.limit * percent
    }
}

impl Store {
    /// The device space of the live records.
    pub fn space(&self) -> Gauge {
        Gauge { used: self.sets.used_bytes(), limit: self.space_limit(self.blocks.count()) }
    }

    /// The memory of the index.
    pub fn memory(&self) -> Gauge {
        let used = self.sets.objects() * BYTES_PER_RECORD;
        let limit = self.memory.limit_for(used).min(self.config().memory_limit.unwrap_or(u64::MAX));
        Gauge { used, limit }
    }

    /// Whether it is near a limit, or commits are waiting for blocks.
    pub fn is_short_of_room(&self) -> bool {
        self.space().reaches(95) || self.memory().reaches(95) || self.expiry.is_hurried()
    }

    /// Waits until a commit needs a block and cleaning can win none. Large records can bring
    /// that about well below the limits, by leaving the ends of their blocks unused.
    pub async fn running_out_of_blocks(&self) {
        self.supply.exhaustion_bell.notified().await;
    }

    /// The live bytes that a store of `blocks` may hold.
    pub(super) fn space_limit(&self, blocks: usize) -> u64 {
        let percent_of = |blocks: usize, percent: u8| {
            blocks as u64 * u64::from(self.blocks.block_bytes()) * u64::from(percent) / 100
        };
        // Overwriting needs a block to write to, and some garbage to clean.
        let workable = percent_of(blocks.saturating_sub(self.geometry.reserve + 1), 97);
        percent_of(blocks, self.config().stop_writes_used_pct).min(workable)
    }
}
