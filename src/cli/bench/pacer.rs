//! The schedule of a fixed-rate run.

use std::io;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

/// When each of one thread's pipelines is due. The threads take turns, so sends are evenly spaced.
pub struct Schedule {
    pub start: Instant,
    /// Requests a second.
    pub rate: NonZeroU32,
    /// The position of this thread's next request among those of all threads.
    pub position: u64,
    /// How many requests make one pipeline for each thread.
    pub stride: u64,
}

impl Schedule {
    pub fn next_due(&mut self) -> Instant {
        let due = self.start + Duration::from_secs(self.position) / self.rate.get();
        self.position += self.stride;
        due
    }

    /// How many requests of all threads fall due within `duration`.
    pub fn requests_within(rate: NonZeroU32, duration: Duration) -> u64 {
        (duration * rate.get()).as_nanos().div_ceil(1_000_000_000) as u64
    }
}

/// Tokio's timer rounds up to a millisecond, which would be counted as the server's latency.
pub struct PreciseTimer(pipe::Receiver);

impl PreciseTimer {
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let timer = timerfd_create(TimerfdClockId::Monotonic, flags)?;
        // A timerfd reads like a pipe, and this is tokio's safe way to wait on one.
        pipe::Receiver::from_owned_fd_unchecked(timer).map(Self)
    }

    pub async fn sleep_until(&mut self, due: Instant) -> io::Result<()> {
        let wait = due.saturating_duration_since(Instant::now());
        if !wait.is_zero() {
            let it_value = Timespec::try_from(wait).map_err(io::Error::other)?;
            let once = Itimerspec { it_interval: Timespec::default(), it_value };
            timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &once)?;
            self.0.read_u64().await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_take_turns_without_drift() {
        let (start, rate) = (Instant::now(), NonZeroU32::new(3).unwrap());
        let mut second_of_two = Schedule { start, rate, position: 1, stride: 2 };
        let due = [(); 3].map(|()| (second_of_two.next_due() - start).as_nanos());
        assert_eq!(due, [333_333_333, 1_000_000_000, 1_666_666_666]);
        assert_eq!(Schedule::requests_within(rate, Duration::from_millis(1000)), 3);
        assert_eq!(Schedule::requests_within(rate, Duration::from_millis(1001)), 4);
    }
}
