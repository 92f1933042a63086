//! The cluster's time, by which records expire.
//!
//! System clocks count only when no node has it. After that it is passed from node to node, and
//! runs on by clocks that never step.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use crate::cluster::Cluster;
use crate::cluster::map::Refusal;
use crate::cluster::replication::CATCHING_UP_SECONDS;

/// Clocks that are closer than this agree.
const TOLERANCE_MS: u64 = 5000;
/// A smaller lead is not followed, or rounding would have nodes push each other forward.
const SLACK_MS: u64 = 10;
/// A running node catches up by at most one step in this long.
const STEP_MS: u64 = 2000;

/// What a node says of the time.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Reading {
    /// It has the cluster's.
    Agreed {
        now_ms: u64,
        /// Goes up when the operator confirms a clock, which all then follow at once.
        era: u32,
    },
    Unset(Evidence),
}

/// What a node that lacks the cluster's time has to go by.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Evidence {
    pub system_ms: u64,
    /// See [`Cluster::earliest_time_ms`].
    pub earliest_ms: u64,
    /// The least `max-restart-gap` of its namespaces.
    pub max_gap_ms: u64,
}

pub struct Timekeeper {
    cluster: Arc<Cluster>,
    setting: Cell<Option<Setting>>,
    is_alarmed: Cell<bool>,
}

#[derive(Clone, Copy)]
struct Setting {
    /// The cluster's time, and the machine's at that moment.
    time_ms: u64,
    at_ms: u64,
    era: u32,
}

impl Timekeeper {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self { cluster, setting: Cell::default(), is_alarmed: Cell::default() }
    }

    pub fn now_ms(&self) -> Option<u64> {
        self.setting.get().map(|it| it.time_ms + self.cluster.clock.now_ms() - it.at_ms)
    }

    pub fn reading(&self) -> Reading {
        match self.now_ms().zip(self.setting.get()) {
            Some((now_ms, setting)) => Reading::Agreed { now_ms, era: setting.era },
            None => Reading::Unset(Evidence {
                system_ms: self.cluster.clock.wall_ms(),
                earliest_ms: self.cluster.earliest_time_ms(),
                max_gap_ms: self.cluster.control.max_gap_ms.load(Relaxed),
            }),
        }
    }

    /// Takes a peer's reading into account.
    pub fn follow(&self, reading: Reading) {
        let Reading::Agreed { now_ms: theirs, era } = reading else { return };
        let Some((ours, last)) = self.now_ms().zip(self.setting.get()) else {
            return self.set(theirs, era);
        };
        if era > last.era {
            self.set(theirs.max(ours), era);
        } else if theirs > ours + SLACK_MS {
            let allowance_ms = STEP_MS.min(ours - last.time_ms);
            self.set(theirs.min(ours + allowance_ms), last.era);
        }
    }

    /// Passes the time on to the stores, of which a reload may have added one. If one is a little
    /// ahead, the cluster follows it.
    pub fn tick(&self) {
        let Some((now_ms, setting)) = self.now_ms().zip(self.setting.get()) else { return };
        match self.cluster.earliest_time_ms() {
            ms if ms > now_ms + SLACK_MS && ms - now_ms <= CATCHING_UP_SECONDS * 1000 => {
                self.set(ms, setting.era)
            }
            _ => self.cluster.set_time(now_ms),
        }
    }

    /// For the leader, when none of the nodes that it hears has the time.
    pub fn start(&self, readings: impl Iterator<Item = Reading>) {
        let evidence = readings.chain([self.reading()]).map(|reading| match reading {
            Reading::Unset(evidence) => Some(evidence),
            Reading::Agreed { .. } => None,
        });
        if let Some(evidence) = evidence.collect() {
            self.set(first_time(evidence), 0);
        }
    }

    pub fn confirm(&self) -> Result<(), Refusal> {
        let Reading::Agreed { now_ms, era } = self.reading() else {
            return Err(Refusal("this node does not have the cluster's time yet".to_owned()));
        };
        self.set(now_ms.max(self.cluster.clock.wall_ms()), era + 1);
        Ok(())
    }

    /// How far the system clock is ahead, if it disagrees. Logs when that starts and ends.
    pub fn alarm_ms(&self) -> Option<i64> {
        let ahead_ms = self.cluster.clock.wall_ms() as i64 - self.now_ms()? as i64;
        let is_alarmed = ahead_ms.unsigned_abs() > TOLERANCE_MS;
        match (self.is_alarmed.replace(is_alarmed), is_alarmed) {
            (false, true) => warn!(
                ahead_ms,
                "the system clock disagrees with the cluster's time, and is not followed; set the \
                 clock, or if it is right and ahead, run `drumlin confirm-time`"
            ),
            (true, false) => info!("the system clock agrees with the cluster's time again"),
            _ => {}
        }
        is_alarmed.then_some(ahead_ms)
    }

    fn set(&self, time_ms: u64, era: u32) {
        self.setting.set(Some(Setting { time_ms, at_ms: self.cluster.clock.now_ms(), era }));
        self.cluster.set_time(time_ms);
    }
}

/// The median of the system clocks; of two, the earlier, since being late purges nothing.
pub fn first_time(mut evidence: Vec<Evidence>) -> u64 {
    evidence.sort_by_key(|it| it.system_ms);
    let median_ms = evidence[(evidence.len() - 1) / 2].system_ms;
    // A log that is far ahead of most clocks and most logs was written by a wrong clock.
    let mut logs: Vec<_> = evidence.iter().map(|it| it.earliest_ms).collect();
    logs.sort_unstable();
    let credible_ms = median_ms.max(logs[(logs.len() - 1) / 2]) + CATCHING_UP_SECONDS * 1000;
    let earliest_ms = logs.into_iter().rfind(|ms| *ms <= credible_ms).unwrap_or(0);
    let is_long = |it: &Evidence| median_ms.saturating_sub(earliest_ms) > it.max_gap_ms;
    let agreeing = evidence.iter().filter(|it| it.system_ms.abs_diff(median_ms) <= TOLERANCE_MS);
    let is_witnessed = agreeing.count() > (evidence.len() / 2).max(1);
    match earliest_ms > 0 && evidence.iter().any(is_long) && !is_witnessed {
        true => earliest_ms,
        false => median_ms.max(earliest_ms),
    }
}
