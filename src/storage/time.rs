//! The time by which a store's records expire.
//!
//! It never goes back, even across restarts. After a suspiciously long gap between runs, records
//! are hidden by the new time but purged by the old, until the operator confirms the new.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tracing::warn;

use crate::io::Clock;

/// How often an idle store that has expiring records writes its time down.
pub const RECORDING_INTERVAL_MS: u64 = 5000;

pub struct Time {
    clock: Clock,
    doubt_ms: AtomicU64,
}

impl Time {
    /// Carries on from `recorded_ms`, the last time on the devices; 0 if there is none.
    pub fn resume(system: Clock, recorded_ms: u64, max_gap: Duration) -> Self {
        let Some(gap_ms) = system.now_ms().checked_sub(recorded_ms) else {
            let behind_ms = recorded_ms.saturating_sub(system.now_ms());
            warn!(behind_ms, "the system clock is behind the log; keeping to the log's time");
            // Clients may have seen records expire up to this much later.
            let clock = system.not_before(recorded_ms + RECORDING_INTERVAL_MS);
            return Self { clock, doubt_ms: AtomicU64::new(0) };
        };
        let is_doubtful = recorded_ms > 0 && u128::from(gap_ms) > max_gap.as_millis();
        Self { clock: system, doubt_ms: AtomicU64::new(if is_doubtful { gap_ms } else { 0 }) }
    }

    /// Records that expire by this time are not served.
    pub fn now_ms(&self) -> u64 {
        self.clock.now_ms()
    }

    /// Records that expire by this time may be purged.
    pub fn trusted_ms(&self) -> u64 {
        self.now_ms() - self.doubt_ms()
    }

    /// The gap that has yet to be confirmed.
    pub fn doubt_ms(&self) -> u64 {
        self.doubt_ms.load(Relaxed)
    }

    pub fn confirm(&self) {
        self.doubt_ms.store(0, Relaxed);
    }
}
