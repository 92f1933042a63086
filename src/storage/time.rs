//! The time by which a store's records expire.
//!
//! It never goes back, even across restarts. After a suspiciously long gap between runs, records
//! are hidden by the new time but purged by the old, until the operator confirms the new.
//! In a cluster it goes on from the last recorded time, until it is given the cluster's.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::time::Duration;

use tracing::warn;

use crate::io::Clock;

/// How often an idle store that has expiring records writes its time down.
pub const RECORDING_INTERVAL_MS: u64 = 5000;

/// How long a node of a cluster keeps an expired record, since a renewal may be on its way.
const CLUSTER_GRACE_MS: u64 = 10_000;

/// How far ahead of its cluster a store may start.
const CLUSTER_LEAD_MS: u64 = 1000;

pub struct Time {
    clock: Clock,
    /// How far it is ahead of `clock`.
    shift_ms: AtomicI64,
    doubt_ms: AtomicU64,
    grace_ms: u64,
    awaits_cluster: AtomicBool,
}

impl Time {
    fn new(clock: Clock, doubt_ms: u64) -> Self {
        let (shift_ms, grace_ms, awaits_cluster) = Default::default();
        Self { clock, shift_ms, doubt_ms: doubt_ms.into(), grace_ms, awaits_cluster }
    }

    /// Carries on from `recorded_ms`, whatever the system's clock says.
    pub fn awaiting_cluster(system: Clock, recorded_ms: u64) -> Self {
        let shift_ms = (recorded_ms as i64 - system.now_ms() as i64).into();
        Self {
            shift_ms,
            grace_ms: CLUSTER_GRACE_MS,
            awaits_cluster: true.into(),
            ..Self::new(system, 0)
        }
    }

    /// Moves on to the cluster's time. Returns whether that has ended its wait.
    ///
    /// One that has recorded a much later time goes on waiting, since it cannot go back, and would
    /// purge records that the cluster still has.
    pub fn follow(&self, now_ms: u64) -> bool {
        if self.awaits_cluster() && self.now_ms() > now_ms + CLUSTER_LEAD_MS {
            return false;
        }
        self.shift_ms.fetch_max(now_ms as i64 - self.clock.now_ms() as i64, Relaxed);
        self.awaits_cluster.swap(false, SeqCst)
    }

    pub fn awaits_cluster(&self) -> bool {
        self.awaits_cluster.load(SeqCst)
    }

    /// How long after they expire records are kept.
    pub fn grace_ms(&self) -> u64 {
        self.grace_ms
    }

    /// Carries on from `recorded_ms`, the last time on the devices; 0 if there is none.
    pub fn resume(system: Clock, recorded_ms: u64, max_gap: Duration) -> Self {
        let Some(gap_ms) = system.now_ms().checked_sub(recorded_ms) else {
            let behind_ms = recorded_ms.saturating_sub(system.now_ms());
            warn!(behind_ms, "the system clock is behind the log; keeping to the log's time");
            // Clients may have seen records expire up to this much later.
            let clock = system.not_before(recorded_ms + RECORDING_INTERVAL_MS);
            return Self::new(clock, 0);
        };
        let is_doubtful = recorded_ms > 0 && u128::from(gap_ms) > max_gap.as_millis();
        Self::new(system, if is_doubtful { gap_ms } else { 0 })
    }

    /// Records that expire by this time are not served.
    pub fn now_ms(&self) -> u64 {
        self.clock.now_ms().saturating_add_signed(self.shift_ms.load(Relaxed))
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
