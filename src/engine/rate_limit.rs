//! Holding a namespace's clients to a number of operations a second.
//!
//! Each request books the next free turn, one interval after the last, and sleeps until then.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::{Counter, Worker};

/// Turns that went unused this recently can still be taken, at once.
const BURST: Duration = Duration::from_millis(100);
/// The longest that any request waits.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// The soonest that one is refused, however short its timeout.
const MIN_REFUSAL_WAIT: Duration = Duration::from_millis(10);

/// Which of a namespace's rate limits a request falls under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// `read-rate-limit`.
    Read,
    /// `write-rate-limit`, for all that may change a record.
    Write,
}

/// A request's turn would have come too late, so it must not be run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the namespace is over its rate limit")]
pub struct OverRateLimit;

/// What one rate limit has done since start-up. A request is counted at most once.
#[derive(Clone, Copy, Debug)]
pub struct RateStatistics {
    /// Requests that waited and were then run.
    pub delayed: u64,
    /// Requests that were not run.
    pub refused: u64,
}

pub struct RateLimit {
    /// 0 for no limit, which is then all that a request reads.
    per_second: AtomicU32,
    next_turn: CachePadded<Mutex<Instant>>,
    changed: Notify,
    delayed: Counter,
    refused: Counter,
}

impl RateLimit {
    pub fn new(per_second: Option<NonZeroU32>, workers: usize) -> Self {
        Self {
            per_second: per_second.map_or(0, NonZeroU32::get).into(),
            next_turn: Mutex::new(Instant::now()).into(),
            changed: Notify::new(),
            delayed: Counter::new(workers),
            refused: Counter::new(workers),
        }
    }

    /// If the rate differs, voids every booking and has the waiters book again.
    pub fn set(&self, per_second: Option<NonZeroU32>) {
        let per_second = per_second.map_or(0, NonZeroU32::get);
        let mut next_turn = self.next_turn.lock();
        if self.per_second.swap(per_second, Relaxed) != per_second {
            *next_turn = Instant::now();
            self.changed.notify_waiters();
        }
    }

    pub fn statistics(&self) -> RateStatistics {
        RateStatistics { delayed: self.delayed.total(), refused: self.refused.total() }
    }

    pub async fn admit(
        &self,
        worker: &Worker,
        timeout: Option<Duration>,
    ) -> Result<(), OverRateLimit> {
        if self.per_second.load(Relaxed) == 0 {
            return Ok(());
        }
        // Boxed, so that its timer is not part of every request's future.
        Box::pin(self.await_turn(worker, timeout)).await
    }

    async fn await_turn(
        &self,
        worker: &Worker,
        timeout: Option<Duration>,
    ) -> Result<(), OverRateLimit> {
        // The last quarter is for the work and the reply, so that the client still hears it.
        let patience = timeout.map_or(MAX_WAIT, |timeout| MAX_WAIT.min(timeout * 3 / 4));
        let arrival = Instant::now();
        // Refusing at once would let a client that retries in a loop keep this thread busy.
        let refusal = arrival + patience.max(MIN_REFUSAL_WAIT);
        let mut now = arrival;
        let turn = loop {
            let changed = self.changed.notified();
            let turn = self.book(now, arrival + patience);
            let until = turn.unwrap_or(refusal);
            if until <= arrival {
                return Ok(());
            } else if until <= now || timeout_at(until, changed).await.is_err() {
                break turn;
            }
            now = Instant::now();
        };
        if turn.is_some() { &self.delayed } else { &self.refused }.add(worker, 1);
        turn.map(drop).ok_or(OverRateLimit)
    }

    /// Takes the next turn, unless that is after `latest`.
    fn book(&self, now: Instant, latest: Instant) -> Option<Instant> {
        let mut next_turn = self.next_turn.lock();
        let interval = Duration::from_secs(1).checked_div(self.per_second.load(Relaxed));
        let turn = next_turn.max(now.checked_sub(BURST).unwrap_or(now));
        (turn <= latest).then(|| {
            *next_turn = turn + interval.unwrap_or_default();
            turn
        })
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use futures_util::future::{join, join_all};
    use tokio::time::sleep;

    use super::*;
    use crate::io::Disk;

    /// Sends `count` requests at once. Gives the millisecond of each answer.
    async fn flood(limit: &RateLimit, count: usize, timeout_ms: u64) -> Vec<Result<u128, u128>> {
        let (worker, start) =
            (Worker { number: 0, disk: Rc::new(Disk::blocking()) }, Instant::now());
        let request = async |_| {
            let admitted = limit.admit(&worker, Some(Duration::from_millis(timeout_ms))).await;
            let ms = start.elapsed().as_millis();
            admitted.map(|()| ms).map_err(|_| ms)
        };
        join_all((0..count).map(request)).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_then_requests_wait_then_are_refused() {
        let limit = RateLimit::new(NonZeroU32::new(20), 1);
        sleep(Duration::from_secs(3600)).await;
        let expected = [Ok(0), Ok(0), Ok(0), Ok(50), Ok(100), Err(120), Err(120)];
        assert_eq!(flood(&limit, 7, 160).await, expected);
        // The refused took no turns.
        assert_eq!(flood(&limit, 1, 160).await, [Ok(30)]);
        assert_eq!(flood(&limit, 1, 1).await, [Err(10)]);
        let RateStatistics { delayed, refused } = limit.statistics();
        assert_eq!((delayed, refused), (3, 3));
    }

    #[tokio::test(start_paused = true)]
    async fn waiters_follow_a_change_of_limit() {
        for (rate, expected) in [
            (1, [Ok(0), Ok(1000), Ok(2000), Err(2000)]),
            (10, [Ok(0), Ok(5), Ok(105), Ok(205)]),
            (0, [Ok(0), Ok(5), Ok(5), Ok(5)]),
        ] {
            let limit = RateLimit::new(NonZeroU32::new(1), 1);
            let change = async {
                sleep(Duration::from_millis(5)).await;
                limit.set(NonZeroU32::new(rate));
            };
            assert_eq!(join(flood(&limit, 4, 60_000), change).await.0, expected);
        }
    }
}
