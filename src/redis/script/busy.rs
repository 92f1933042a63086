//! Scripts that run too long.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Instant;

use crate::redis::{Abort, Result, Service};

/// The scripts that are past `busy-reply-threshold`.
#[derive(Default)]
pub struct Overdue {
    count: AtomicUsize,
    kills: AtomicU64,
}

impl Overdue {
    pub fn exist(&self) -> bool {
        self.count.load(Relaxed) > 0
    }

    pub fn kill(&self) -> bool {
        let exist = self.count.load(SeqCst) > 0;
        self.kills.fetch_add(exist.into(), SeqCst);
        exist
    }
}

/// Times one script.
pub struct Stopwatch<'a> {
    service: &'a Service,
    start: Instant,
    /// Set once it is overdue. Any later kill is meant for it.
    earlier_kills: Option<u64>,
}

impl<'a> Stopwatch<'a> {
    pub fn start(service: &'a Service) -> Self {
        Self { service, start: Instant::now(), earlier_kills: None }
    }

    /// Fails if the script must stop.
    pub fn check(&mut self) -> Result<()> {
        let (overdue, settings) = (&self.service.scripts.overdue, self.service.settings.current());
        let (elapsed, kills) = (self.start.elapsed(), overdue.kills.load(SeqCst));
        if self.earlier_kills.is_none() && elapsed >= settings.busy_reply_threshold {
            self.earlier_kills = Some(kills);
            overdue.count.fetch_add(1, SeqCst);
            tracing::warn!(
                ?elapsed,
                "a script is slow; clients get BUSY until it ends or is killed"
            );
        }
        let reason = if self.earlier_kills.is_some_and(|earlier| earlier != kills) {
            "ERR Script killed by user with SCRIPT KILL..."
        } else if elapsed >= settings.script_time_limit {
            "ERR Script killed for running longer than script-time-limit"
        } else {
            return Ok(());
        };
        Err(Abort::Refused(reason.into()).into())
    }
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        if self.earlier_kills.is_some() {
            self.service.scripts.overdue.count.fetch_sub(1, SeqCst);
        }
    }
}
