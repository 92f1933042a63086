//! Getting each request to the master of its keys: by running it here, by having that node run it,
//! or by telling the client where to go. A lone standalone node does without this.
//!
//! A connection's own state never leaves its node, so it outlives any change of master. A request
//! is tried again only if it is known not to have been applied, or only reads.

mod forward;
mod listing;
mod need;
mod scatter;

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::command::Request;
use super::executor::{self, Ran};
use super::keyspace::{CROSS_SLOT, HashSlot};
use super::{Client, Reply, Service};
use crate::cluster::Route;
use crate::cluster::map::NodeId;
use crate::config::RedisMode;
use crate::engine::{self, Worker};
use need::Need;

/// How long a request waits for a master.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// The node that a guest's requests came from does the rest of the waiting.
const GUEST_PATIENCE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

pub const DOWN: &str = "CLUSTERDOWN The cluster is down";

/// Like [`executor::run`], but it always deals with the first request.
pub async fn run(
    service: &Service,
    worker: &Worker,
    client: &mut Client,
    requests: &[Request<'_>],
    output: &mut Vec<u8>,
) -> Ran {
    Router { service, worker, client, output, stalled_since: None }.run(requests).await
}

struct Router<'a> {
    service: &'a Service,
    worker: &'a Worker,
    client: &'a mut Client,
    output: &'a mut Vec<u8>,
    stalled_since: Option<Instant>,
}

impl Router<'_> {
    async fn run(&mut self, requests: &[Request<'_>]) -> Ran {
        let (first, mode) = (requests[0], self.service.mode);
        let mut need = self.need(first);
        let is_proxy = mode == RedisMode::Proxy && !self.client.is_guest;
        let is_queuing = self.client.state.queue().is_some();
        loop {
            let ran = match need {
                Need::Slot(_) if is_proxy && requests.len() > 1 && !is_queuing => {
                    return Box::pin(self.run_pipeline(requests)).await;
                }
                Need::Slot(slot) => match self.route(slot).await {
                    Route::Here => self.run_as_master(requests, slot).await,
                    Route::Node(node) if !self.client.is_guest => match mode {
                        RedisMode::Cluster => self.redirect(first, slot, node),
                        _ => Box::pin(self.forward(requests, slot, node)).await,
                    },
                    Route::Node(_) | Route::Nowhere => return self.give_up(requests),
                },
                Need::Several if is_proxy && !is_queuing && scatter::can_divide(first) => {
                    return Box::pin(self.divide(first)).await;
                }
                Need::Several => return self.refuse(first, CROSS_SLOT),
                Need::All if !self.client.is_guest => return Box::pin(self.list(first)).await,
                Need::All | Need::Nothing => self.run_here(requests).await,
            };
            if ran.count > 0 {
                return ran;
            }
            // A script that declares no keys shows its slot by running.
            if let (Need::Nothing, Some(slot)) = (need, self.client.state.reached_slot.take()) {
                need = Need::Slot(slot);
            } else if !self.pause().await {
                return self.give_up(requests);
            }
        }
    }

    fn need(&self, request: Request<'_>) -> Need {
        Need::of(self.service.mode, self.client, request)
    }

    async fn route(&mut self, slot: HashSlot) -> Route {
        let namespace = self.service.namespace();
        let cluster = self.service.cluster.as_ref();
        let Some(cluster) = cluster.filter(|_| !namespace.serves(slot.partition())) else {
            return Route::Here;
        };
        Box::pin(cluster.route(namespace, slot.partition(), self.patience())).await
    }

    /// What is left of it. It starts to run out with the first call.
    fn patience(&mut self) -> Duration {
        let whole = match &self.client {
            client if client.is_guest => GUEST_PATIENCE,
            client if client.has_waited_in_vain => Duration::ZERO,
            _ => PATIENCE,
        };
        whole.saturating_sub(self.stalled_since.get_or_insert_with(Instant::now).elapsed())
    }

    /// Comes between two tries. Returns false if there is to be no other.
    async fn pause(&mut self) -> bool {
        let is_patient = !self.patience().is_zero();
        if let Some(since) = self.stalled_since.filter(|_| is_patient) {
            sleep(since.elapsed().min(LONGEST_PAUSE)).await;
        }
        is_patient
    }

    async fn run_as_master(&mut self, requests: &[Request<'_>], slot: HashSlot) -> Ran {
        let Self { service, worker, .. } = *self;
        let first = requests[0];
        match service.shared.spaces.refresh(service.namespace(), worker).await {
            Err(engine::Error::NotMaster) => Ran::many(0),
            Err(error) => self.refuse(first, &format!("ERR {error}")),
            Ok(()) => {
                let ran = self.run_here(requests).await;
                if first.command.is_watch() {
                    self.client.state.note_watched_slot(slot);
                }
                ran
            }
        }
    }

    /// Runs the first request, and those after it that are for this node too.
    async fn run_here(&mut self, requests: &[Request<'_>]) -> Ran {
        let count = self.count_local(requests).max(1);
        executor::run(self.service, self.worker, self.client, &requests[..count], self.output).await
    }

    fn count_local(&self, requests: &[Request<'_>]) -> usize {
        if requests.len() == 1 || self.service.mode == RedisMode::Standalone {
            return requests.len();
        }
        let namespace = self.service.namespace();
        let is_local = |request: &&Request<'_>| match self.need(**request) {
            Need::Nothing => true,
            Need::Slot(slot) => namespace.serves(slot.partition()),
            Need::Several | Need::All => false,
        };
        requests.iter().take_while(is_local).count()
    }

    fn redirect(&mut self, request: Request<'_>, slot: HashSlot, node: NodeId) -> Ran {
        match self.service.placement().member(node) {
            Some(master) => self.refuse(request, &format!("MOVED {} {}", slot.0, master.address())),
            None => Ran::many(0),
        }
    }

    fn give_up(&mut self, requests: &[Request<'_>]) -> Ran {
        if self.client.is_guest {
            return self.hang_up(requests);
        }
        self.client.has_waited_in_vain = true;
        self.refuse(requests[0], DOWN)
    }

    /// Leaves the requests unanswered, and runs no more. A client then knows that their outcome
    /// is unknown; a guest's node, that they have not run.
    fn hang_up(&mut self, requests: &[Request<'_>]) -> Ran {
        self.client.is_closing = true;
        Ran::many(requests.len())
    }

    /// Answers a request that will not run. An open transaction then fails.
    fn refuse(&mut self, Request { command, .. }: Request<'_>, error: &str) -> Ran {
        match command.is_exec() {
            true => self.client.state.reset(self.service),
            false => self.client.state.spoil(),
        }
        self.reply().error(error.as_bytes());
        self.service.statistics.count_rejection(self.worker, Some(command), error.as_bytes());
        Ran::many(1)
    }

    fn reply(&mut self) -> Reply<'_> {
        Reply::new(self.output, self.client.protocol)
    }
}
