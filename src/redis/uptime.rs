//! A clock that ticks once a second, and what is measured by it.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::time::sleep;

const WARNING_INTERVAL_SECONDS: u32 = 10;

#[derive(Default)]
pub struct Uptime {
    seconds: AtomicU32,
    commands_per_second: AtomicU64,
    quiet_until: AtomicU32,
}

impl Uptime {
    pub fn seconds(&self) -> u32 {
        self.seconds.load(Relaxed)
    }

    /// In the last whole second.
    pub fn commands_per_second(&self) -> u64 {
        self.commands_per_second.load(Relaxed)
    }

    /// Keeps clients from flooding the log.
    pub fn may_warn(&self) -> bool {
        let now = self.seconds();
        let claim = |until| (now >= until).then_some(now + WARNING_INTERVAL_SECONDS);
        self.quiet_until.fetch_update(Relaxed, Relaxed, claim).is_ok()
    }

    /// Ticks for ever. `commands` says how many have run.
    pub async fn run(&self, commands: impl Fn() -> u64) {
        let (started, mut before) = (Instant::now(), commands());
        loop {
            sleep(Duration::from_secs(1)).await;
            self.seconds.store(started.elapsed().as_secs() as u32, Relaxed);
            let total = commands();
            self.commands_per_second.store(total.saturating_sub(before), Relaxed);
            before = total;
        }
    }
}
