//! One thread's share of a phase: a task for each connection, on a runtime of its own.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use super::aerospike::{Client, Cluster};
use super::pacer::{PreciseTimer, Schedule};
use super::phase::Plan;
use super::request::{Failure, Outcome, Request};
use super::tally::Tally;

const ATTEMPTS: usize = 20;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub struct Worker {
    runtime: Runtime,
    clients: Vec<Client>,
}

/// What the connections of one thread share.
struct Shared {
    plan: Arc<Plan>,
    /// Free connections queue here, and the first waits for the next request to fall due. When
    /// none is free the schedule falls behind, so a backlog takes no memory.
    pacer: Option<tokio::sync::Mutex<(Schedule, PreciseTimer)>>,
    tally: Arc<Mutex<Tally>>,
}

impl Worker {
    /// Opens every connection, so that no request's latency includes a handshake.
    pub fn connect(cluster: &Arc<Cluster>, connections: usize) -> anyhow::Result<Self> {
        let runtime = super::new_runtime()?;
        let mut clients = Vec::new();
        for _ in 0..connections {
            clients.push(runtime.block_on(Client::connect(cluster))?);
        }
        Ok(Self { runtime, clients })
    }

    pub fn run(
        self,
        plan: Arc<Plan>,
        schedule: Option<Schedule>,
        tally: Arc<Mutex<Tally>>,
    ) -> io::Result<()> {
        self.runtime.block_on(async {
            let timer = PreciseTimer::new()?;
            let pacer = schedule.map(|schedule| (schedule, timer).into());
            let shared = Arc::new(Shared { plan, pacer, tally });
            let tasks = self.clients.into_iter().map(|client| drive(client, Arc::clone(&shared)));
            tasks.collect::<JoinSet<_>>().join_all().await.into_iter().collect()
        })
    }
}

async fn drive(mut client: Client, shared: Arc<Shared>) -> io::Result<()> {
    let Shared { plan, tally, .. } = &*shared;
    let mut random = SmallRng::seed_from_u64(getrandom::u64().map_err(io::Error::other)?);
    while let Some(request) = plan.workload.next(&mut random) {
        let Some(due) = shared.next_due().await? else { break };
        let record = |outcome, finished| tally.lock().record(request, outcome, finished - due);
        if plan.must_complete() {
            if let Outcome::Failed(_) = insist(&mut client, request, record).await {
                plan.stop();
            }
            continue;
        }
        let outcome = client.execute(request).await;
        record(outcome, Instant::now());
        // A refused connection fails at once; without a pause, a closed loop would spin on it.
        if outcome == Outcome::Failed(Failure::UNREACHABLE) && shared.pacer.is_none() {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        }
    }
    Ok(())
}

impl Shared {
    /// Waits until a request should be sent, and gives the time its latency counts from.
    async fn next_due(&self) -> io::Result<Option<Instant>> {
        let Some(pacer) = &self.pacer else {
            let now = Instant::now();
            return Ok(self.plan.allows(now, now).then_some(now));
        };
        let (schedule, timer) = &mut *pacer.lock().await;
        let due = schedule.next_due();
        if !self.plan.allows(due, Instant::now()) {
            return Ok(None);
        }
        timer.sleep_until(due).await?;
        self.tally.lock().send_lag.record(due.elapsed());
        Ok(Some(due))
    }
}

/// Repeats a request that must succeed, for long enough to outlast a brief overload.
/// `observe` is given the outcome and the end of each attempt.
pub async fn insist(
    client: &mut Client,
    request: Request,
    observe: impl Fn(Outcome, Instant),
) -> Outcome {
    let mut attempts_left = ATTEMPTS;
    loop {
        let outcome = client.execute(request).await;
        observe(outcome, Instant::now());
        attempts_left -= 1;
        if !matches!(outcome, Outcome::Failed(_)) || attempts_left == 0 {
            return outcome;
        }
        tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
    }
}
