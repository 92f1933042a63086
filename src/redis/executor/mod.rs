//! Runs a connection's requests in transactions.
//!
//! Neighbouring data commands of a pipeline share one transaction, and so their device reads run
//! together and their writes take one flush. No command waits for its flush: replies gather in
//! the output, and [`settle`] waits once, before they are sent.

mod blocked;
mod blocking;
mod job;
pub mod multi;
mod registry;
mod saved;
mod watch;

use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

pub use blocked::Blocked;
pub use job::WINDOW_REPLY_BYTES;

use super::command::{Command, Flags, Keys, Request};
use super::keyspace::{HashSlot, Spaces, Tallies};
use super::placement::Partitions;
use super::{Abort, Client, Reply, Service, upkeep};
use crate::engine::{Access, Counter, Namespace, Tickets, Worker};
use blocking::{Waiter, Wish};
use job::{Job, Role};
use multi::Queue;
use registry::Registry;
use watch::Watch;

/// What all of a namespace's transactions share.
pub struct Shared {
    pub spaces: Spaces,
    pub tallies: Tallies,
    watchers: Registry<AtomicBool>,
    waiters: Registry<Waiter>,
}

/// What has happened to a namespace's keys.
pub struct Figures {
    pub hits: u64,
    pub misses: u64,
    pub expired: u64,
    pub changes: u64,
}

/// A connection's part in transactions.
#[derive(Default)]
pub struct State {
    /// The flushes that the replies not yet sent stand or fall with.
    tickets: Tickets,
    is_in_doubt: bool,
    /// How many of the next requests have passed the rate limits already.
    admitted: usize,
    queue: Option<Rc<Queue>>,
    watch: Option<Box<Watch>>,
    wish: Option<Wish>,
    /// How long its scripts have run since they last gave way together.
    script_time: Duration,
    /// The EXEC or script that the running command is part of.
    caller: Option<&'static Command>,
    /// How long the running command was blocked before its keys' master changed.
    pub waited: Duration,
    /// The partitions that the running command is to take in, if it is on all keys.
    pub scope: Option<Partitions>,
    /// The slot that a transaction had come to when it found that this node is not its master.
    pub reached_slot: Option<HashSlot>,
}

pub struct Ran {
    pub count: usize,
    /// The last of them has no reply yet.
    pub blocked: Option<Blocked>,
}

impl Ran {
    /// None of which is blocked.
    pub fn many(count: usize) -> Self {
        Self { count, blocked: None }
    }
}

impl Shared {
    pub fn new(spaces: Spaces, workers: usize) -> Self {
        Self {
            spaces,
            tallies: Tallies::new(|| Counter::new(workers)),
            watchers: Registry::new(),
            waiters: Registry::new(),
        }
    }

    pub fn blocked_clients(&self) -> usize {
        self.waiters.clients.load(SeqCst)
    }

    pub fn watching_clients(&self) -> usize {
        self.watchers.clients.load(SeqCst)
    }

    pub fn figures(&self, namespace: &Namespace) -> Figures {
        let (store, tallies) = (namespace.store(), &self.tallies);
        Figures {
            hits: tallies.hits.total(),
            misses: tallies.misses.total(),
            expired: tallies.expired.total() + store.totals().expired,
            changes: tallies.changes.total(),
        }
    }
}

impl Request<'_> {
    /// Whether it is a plain data command, which can share a transaction with its neighbours.
    pub fn can_share(&self) -> bool {
        self.command.has(Flags::READONLY | Flags::WRITE)
            && !self.command.has(Flags::BLOCKING | Flags::SCRIPT)
            && !matches!(self.command.keys, Keys::None)
    }

    /// The rate limit that it falls under.
    fn access(&self) -> Option<Access> {
        match self.command {
            command if command.has(Flags::READONLY) => Some(Access::Read),
            command if command.has(Flags::WRITE | Flags::SCRIPT) => Some(Access::Write),
            _ => None,
        }
    }
}

/// Runs the first request, and as many more as can share its transaction. Runs none if this node
/// turns out not to be their master.
pub async fn run(
    service: &Service,
    worker: &Worker,
    client: &mut Client,
    requests: &[Request<'_>],
    output: &mut Vec<u8>,
) -> Ran {
    let (first, ready) = (requests[0], Default::default());
    let mut job =
        Job { service, worker, client, output, ready, blocked: None, has_remapped: false };
    let window = &requests[..job.admit(requests).await];
    let count = if window.is_empty() {
        job.client.state.spoil();
        job.refuse(first, Abort::Refused("ERR the namespace's rate limit is exceeded".into()));
        1
    } else if job.client.state.queue.is_some() && first.command.is_queued() {
        for request in window {
            job.client.state.enqueue(*request, Reply::new(job.output, job.client.protocol));
        }
        window.len()
    } else if job.client.state.queue.is_some() && first.command.is_watch() {
        // Before its keys are looked up, which only their master may do.
        job.refuse(first, Abort::Refused("ERR WATCH inside MULTI is not allowed".into()));
        1
    } else {
        match job.transact(window, Role::Own).await {
            Ok(count) => count,
            Err(abort) => Box::pin(job.run_singly(window, abort)).await,
        }
    };
    job.client.state.admitted = window.len().saturating_sub(count);
    if count > 0 && first.command.is_exec() && job.client.state.queue.is_some() {
        job.client.state.reset(service);
    }
    if !job.ready.is_empty() {
        Box::pin(job.serve_waiters()).await;
    }
    if job.has_remapped {
        Box::pin(upkeep::keep_up_with_flushes(service)).await;
    }
    Ran { count, blocked: job.blocked }
}

impl Job<'_> {
    /// How many of the requests go together, after waiting for the rate limits.
    async fn admit(&self, requests: &[Request<'_>]) -> usize {
        let (namespace, waiters) = (self.service.namespace(), &self.service.shared.waiters);
        for (count, request) in requests.iter().enumerate() {
            if count > 0 && !request.can_share() {
                return count;
            }
            if let Some(access) = request.access().filter(|_| count >= self.client.state.admitted)
                && namespace.admit(self.worker, access, None).await.is_err()
            {
                return count;
            }
            // Those who wait for a push are served before the command that follows it.
            let is_awaited = |key| waiters.find(self.client.db, key, |_| true).is_some();
            if !request.can_share()
                || (!waiters.is_empty() && request.command.keys(request.args).any(is_awaited))
            {
                return count + 1;
            }
        }
        requests.len()
    }

    /// Finds which requests of a dropped transaction are to blame, and runs the others.
    async fn run_singly(&mut self, window: &[Request<'_>], abort: Abort) -> usize {
        if abort == Abort::NOT_MASTER {
            return 0;
        } else if let [request] = window {
            self.refuse(*request, abort);
            return 1;
        }
        let start = self.output.len();
        for (count, request) in window.iter().enumerate() {
            if self.output.len() - start > WINDOW_REPLY_BYTES {
                return count;
            }
            match self.transact(&[*request], Role::Own).await {
                Ok(_) => {}
                Err(abort) if abort == Abort::NOT_MASTER => return count,
                Err(abort) => self.refuse(*request, abort),
            }
        }
        window.len()
    }
}

/// Waits until the replies so far may be sent. If it returns false they may not, since a flush
/// has failed, and the connection must be closed.
pub async fn settle(client: &mut Client) -> bool {
    let state = &mut client.state;
    while let Some(ticket) = state.tickets.last() {
        state.is_in_doubt |= ticket.outcome().await.is_err();
        state.tickets.pop();
    }
    !state.is_in_doubt
}
