//! The time of day, as expiry and last-update times see it.

use std::time::SystemTime;

use rustix::time::{ClockId, clock_gettime};
use tokio::time::Instant;

/// Unix time that never goes back: the wall clock is read once, and elapsed time is added to it.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    zero_ms: u64,
    source: Source,
}

#[derive(Clone, Copy, Debug)]
enum Source {
    /// `CLOCK_BOOTTIME`, which unlike `Instant` counts while the machine is suspended.
    Boot,
    Simulated(Instant),
}

impl Clock {
    /// A clock set from the system's.
    pub fn system() -> Self {
        let clock = Self { zero_ms: 0, source: Source::Boot };
        clock.not_before(clock.wall_ms())
    }

    /// A clock that starts at `now_ms` and follows the paused time of the current Tokio runtime.
    pub fn simulated(now_ms: u64) -> Self {
        Self { zero_ms: now_ms, source: Source::Simulated(Instant::now()) }
    }

    /// This clock, moved forward if it is behind `floor_ms`.
    #[must_use]
    pub fn not_before(self, floor_ms: u64) -> Self {
        Self { zero_ms: self.zero_ms + floor_ms.saturating_sub(self.now_ms()), ..self }
    }

    /// What the system's clock says now, steps and all.
    pub fn wall_ms(&self) -> u64 {
        match self.source {
            Source::Boot => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            Source::Simulated(_) => self.now_ms(),
        }
    }

    /// Milliseconds since the Unix epoch.
    pub fn now_ms(&self) -> u64 {
        let elapsed_ms = match self.source {
            Source::Boot => {
                let time = clock_gettime(ClockId::Boottime);
                time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000
            }
            Source::Simulated(start) => start.elapsed().as_millis() as u64,
        };
        self.zero_ms + elapsed_ms
    }
}
