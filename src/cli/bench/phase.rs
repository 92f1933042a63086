//! One workload, run to its end on every thread while the main thread draws progress.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::HumanCount;
use parking_lot::Mutex;
use tokio::task::{JoinSet, spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::Arguments;
use super::client::Server;
use super::pacer::Schedule;
use super::tally::Tally;
use super::worker::Worker;
use super::workload::Workload;
use crate::cli::progress_bar;

const REDRAW_INTERVAL: Duration = Duration::from_millis(250);

/// What every thread is to do, and until when.
pub struct Plan {
    pub workload: Workload,
    /// How many requests a connection sends together.
    pub pipeline: usize,
    start: Instant,
    duration: Duration,
    /// How long after the end a request that fell due before it may still be sent.
    grace: Duration,
    stopped: AtomicBool,
}

/// What came of a plan.
pub struct Phase {
    pub tally: Tally,
    pub elapsed: Duration,
    /// Requests that fell due, but were still waiting for a connection when the time was up.
    pub unsent: u64,
}

impl Plan {
    /// Whether it ends when every request has succeeded, rather than when its time is up.
    pub fn must_complete(&self) -> bool {
        self.workload.length().is_some()
    }

    /// Whether a request that is `due` at some time is still to be sent `now`.
    pub fn allows(&self, due: Instant, now: Instant) -> bool {
        let end = self.start + self.duration;
        let in_time = self.must_complete() || (due < end && now < end + self.grace);
        in_time && !self.stopped.load(Ordering::Relaxed)
    }

    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }
}

impl Phase {
    pub async fn run(
        workload: Workload,
        arguments: &Arguments,
        server: &Server,
        interrupted: &CancellationToken,
    ) -> anyhow::Result<Self> {
        let &Arguments { duration, timeout, rate, .. } = arguments;
        let pipeline = u64::from(arguments.pipeline);
        let (server, threads) = (server.clone(), arguments.threads.get());
        let connections = arguments.connections.get();
        let workers = spawn_blocking(move || {
            let shares = (0..threads).map(|thread| (connections + thread) / threads);
            shares.map(|share| Worker::connect(&server, share)).collect::<anyhow::Result<Vec<_>>>()
        });
        let workers = workers.await??;
        let tallies: Vec<Arc<Mutex<Tally>>> = workers.iter().map(|_| Arc::default()).collect();

        let start = Instant::now();
        let stopped = AtomicBool::new(false);
        let plan = Arc::new(Plan {
            workload,
            pipeline: pipeline as usize,
            start,
            duration,
            grace: timeout,
            stopped,
        });
        let mut running = JoinSet::new();
        for ((worker, tally), thread) in workers.into_iter().zip(&tallies).zip(0..) {
            let (plan, tally) = (Arc::clone(&plan), Arc::clone(tally));
            let (position, stride) = (thread * pipeline, threads as u64 * pipeline);
            let schedule = rate.map(|rate| Schedule { start, rate, position, stride });
            running.spawn_blocking(move || worker.run(plan, schedule, tally));
        }
        let results = tokio::select! {
            results = running.join_all() => results,
            never = supervise(&plan, &tallies, interrupted) => match never {},
        };
        let elapsed = start.elapsed();
        results.into_iter().collect::<std::io::Result<()>>()?;

        let mut tally = Tally::default();
        tallies.iter().for_each(|share| tally.add(&share.lock()));
        let is_timed = !plan.must_complete() && !interrupted.is_cancelled();
        Ok(match rate.filter(|_| is_timed) {
            Some(rate) => {
                let due = Schedule::requests_within(rate, duration).div_ceil(pipeline);
                let unsent = due.saturating_sub(tally.send_lag.0.len()) * pipeline;
                // The last request is due one interval before the end.
                Self { tally, elapsed: elapsed.max(duration), unsent }
            }
            None => Self { tally, elapsed, unsent: 0 },
        })
    }
}

/// Passes on Ctrl-C, and draws progress if standard error is a terminal.
async fn supervise(
    plan: &Plan,
    tallies: &[Arc<Mutex<Tally>>],
    interrupted: &CancellationToken,
) -> std::convert::Infallible {
    let label = if plan.must_complete() { "load" } else { "run" };
    let bar =
        progress_bar(label, plan.workload.length().unwrap_or(plan.duration.as_millis() as u64));
    let (mut drawn_at, mut answered_before) = (plan.start, 0);
    loop {
        tokio::time::sleep(REDRAW_INTERVAL).await;
        if interrupted.is_cancelled() {
            plan.stop();
        }
        let sum = |count: fn(&Tally) -> u64| tallies.iter().map(|tally| count(&tally.lock())).sum();
        let (answered, failed): (u64, u64) = (sum(Tally::answered), sum(Tally::failed));
        let rate = (answered - answered_before) as f64 / drawn_at.elapsed().as_secs_f64();
        (drawn_at, answered_before) = (Instant::now(), answered);
        let elapsed_ms = plan.start.elapsed().as_millis() as u64;
        bar.set_position(if plan.must_complete() { answered } else { elapsed_ms });
        bar.set_message(format!("{}/s, {} errors", HumanCount(rate as u64), HumanCount(failed)));
    }
}
