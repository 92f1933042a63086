//! Limiting the bytes a second that a node copies.

use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

/// How much unused time can be made up for.
const SLACK: Duration = Duration::from_millis(20);

/// Why records are being copied, which decides the rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// The shard has all its copies, and one is to be elsewhere.
    Move,
    /// It is short of one, or is being checked.
    Repair,
}

/// One cause's rate, which holds for sending and for receiving apart.
#[derive(Default)]
pub struct Throttle {
    /// `None` is no limit, and 0 pauses.
    rate: watch::Sender<Option<u64>>,
    /// When the bytes so far will have been paid for.
    free_at: [Mutex<Option<Instant>>; 2],
}

#[derive(Clone, Copy)]
pub enum Direction {
    Out,
    In,
}

impl Throttle {
    pub fn rate(&self) -> Option<u64> {
        *self.rate.borrow()
    }

    pub fn set(&self, rate: Option<u64>) {
        if self.rate() != rate {
            self.free_at.iter().for_each(|it| *it.lock() = None);
            self.rate.send_replace(rate);
        }
    }

    /// Waits for the turn of so many bytes.
    pub async fn take(&self, direction: Direction, bytes: usize) {
        let mut changes = self.rate.subscribe();
        loop {
            let rate = *changes.borrow_and_update();
            let turn = async {
                match rate {
                    None => {}
                    Some(0) => std::future::pending().await,
                    Some(rate) => {
                        sleep_until(self.reserve(direction, bytes as f64 / rate as f64)).await
                    }
                }
            };
            tokio::select! {
                biased;
                () = turn => return,
                _ = changes.changed() => {}
            }
        }
    }

    fn reserve(&self, direction: Direction, seconds: f64) -> Instant {
        let (mut free_at, now) = (self.free_at[direction as usize].lock(), Instant::now());
        let start = free_at.map_or(now, |it| (it + SLACK).max(now) - SLACK);
        *free_at = Some(start + Duration::from_secs_f64(seconds));
        start
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_keeps_to_its_rate_in_each_direction() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        throttle.set(Some(1000));
        for _ in 0..=50 {
            tokio::join!(throttle.take(Direction::Out, 100), throttle.take(Direction::In, 100));
        }
        assert_eq!(start.elapsed().as_millis() / 100, 50);
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_rate_frees_those_who_wait() {
        for slow in [0, 1] {
            let (throttle, start) = (Throttle::default(), Instant::now());
            throttle.set(Some(slow));
            let raise = async {
                tokio::time::sleep(Duration::from_secs(2)).await;
                throttle.set(Some(1 << 30));
            };
            tokio::join!(
                throttle.take(Direction::Out, 1000),
                throttle.take(Direction::Out, 1000),
                raise
            );
            assert_eq!(start.elapsed().as_secs(), 2);
        }
    }
}
