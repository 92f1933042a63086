//! One thread's share of a phase: a task for each connection, on a runtime of its own.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use super::client::{Client, Server};
use super::inbox;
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
    pub fn connect(server: &Server, connections: usize) -> anyhow::Result<Self> {
        let runtime = super::new_runtime()?;
        let mut clients = Vec::new();
        for _ in 0..connections {
            clients.push(runtime.block_on(server.connect())?);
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
    let (mut requests, mut outcomes) = (Vec::new(), Vec::new());
    loop {
        let room = plan.pipeline - requests.len();
        requests.extend(std::iter::from_fn(|| plan.workload.next(&mut random)).take(room));
        if requests.is_empty() {
            return Ok(());
        }
        let Some(due) = shared.next_due().await? else { return Ok(()) };
        let record = |requests: &[Request], outcomes: &[Outcome]| {
            let (latency, mut tally) = (due.elapsed(), tally.lock());
            for (&request, &outcome) in requests.iter().zip(outcomes) {
                tally.record(request, outcome, latency);
            }
        };
        if plan.must_complete() {
            if insist(&mut client, &mut requests, record).await.is_err() {
                plan.stop();
            }
            continue;
        }
        client.execute(&requests, &mut outcomes).await;
        record(&requests, &outcomes);
        carry_over(&mut requests, &outcomes, inbox::sequel);
        // A refused connection fails at once; without a pause, a closed loop would spin on it.
        if outcomes[0] == Outcome::Failed(Failure::UNREACHABLE) && shared.pacer.is_none() {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        }
    }
}

/// Replaces each request with the one that must be sent next because of its outcome, if any.
fn carry_over(
    requests: &mut Vec<Request>,
    outcomes: &[Outcome],
    sequel: impl Fn(Request, Outcome) -> Option<Request>,
) {
    let mut outcomes = outcomes.iter();
    requests.retain_mut(|request| {
        let next = outcomes.next().and_then(|&outcome| sequel(*request, outcome));
        next.inspect(|&next| *request = next).is_some()
    });
}

impl Shared {
    /// Waits until a pipeline should be sent, and gives the time its latency counts from.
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

/// Repeats requests that must succeed, for long enough to outlast a brief overload, removing each
/// as it does. `observe` is given the requests and outcomes of each attempt.
pub async fn insist(
    client: &mut Client,
    requests: &mut Vec<Request>,
    mut observe: impl FnMut(&[Request], &[Outcome]),
) -> Result<(), Failure> {
    let (mut attempts_left, mut outcomes) = (ATTEMPTS, Vec::new());
    loop {
        client.execute(requests, &mut outcomes).await;
        observe(requests, &outcomes);
        carry_over(requests, &outcomes, |request, outcome| outcome.failure().and(Some(request)));
        attempts_left -= 1;
        match outcomes.iter().find_map(|outcome| outcome.failure()) {
            None => return Ok(()),
            Some(failure) if attempts_left == 0 => return Err(failure),
            Some(_) => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
        }
    }
}
