//! Commands that wait for a key to hold something.
//!
//! Whoever fills a key runs its waiters' commands, oldest first, before its own reply is sent. So
//! as in Redis, a push that a waiter takes is never seen by the client that made it.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::sync::{Mutex, SetOnce};
use tokio::time::{Instant, timeout_at};

use super::job::{Job, Role};
use super::saved::Saved;
use crate::engine::Tickets;
use crate::redis::command::{Call, Request};
use crate::redis::keyspace::Name;
use crate::redis::value::Kind;
use crate::redis::{Client, Protocol, Reply, Service};

/// What a command that found nothing would wait for.
pub struct Wish {
    names: Vec<Name>,
    kind: Kind,
    timeout: Option<Duration>,
}

pub struct Waiter {
    request: Saved,
    db: u8,
    protocol: Protocol,
    pub(super) kind: Kind,
    names: Vec<Name>,
    /// Held while its command is being run for it.
    turn: Mutex<()>,
    /// Its reply and the flushes behind that, or `None` if it gave up.
    outcome: SetOnce<Option<(Vec<u8>, Tickets)>>,
}

/// A connection's side of its wait.
pub struct Blocked {
    waiter: Arc<Waiter>,
    deadline: Option<Instant>,
    timeout_reply: Vec<u8>,
}

impl Call<'_> {
    /// False in MULTI and in scripts.
    pub fn may_block(&self) -> bool {
        self.client.state.caller.is_none()
    }

    /// Has the reply so far stand for a timeout, and the command run again when one of `keys`
    /// holds this kind of value.
    pub fn block(&mut self, keys: &[&[u8]], kind: Kind, timeout: Option<Duration>) {
        if self.may_block() {
            let mut keys = keys.to_vec();
            keys.sort_unstable();
            keys.dedup();
            let names = keys.iter().map(|key| Name::new(self.client.db, key)).collect();
            self.client.state.wish = Some(Wish { names, kind, timeout });
        }
    }
}

impl Blocked {
    /// Must be called while the keys are locked, so that no push is missed.
    pub(super) fn new(
        service: &Service,
        client: &Client,
        request: Request<'_>,
        Wish { names, kind, timeout }: Wish,
        timeout_reply: Vec<u8>,
    ) -> Self {
        let waiter = Arc::new(Waiter {
            request: Saved::new(request),
            db: client.db,
            protocol: client.protocol,
            kind,
            names,
            turn: Mutex::new(()),
            outcome: SetOnce::new(),
        });
        let waiters = &service.shared.waiters;
        waiters.clients.fetch_add(1, SeqCst);
        waiter.names.iter().for_each(|name| waiters.add(name.clone(), &waiter));
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Self { waiter, deadline, timeout_reply }
    }

    /// Waits until it is served or its time is up. May be dropped and called again.
    pub async fn wait(&mut self) {
        let served = self.waiter.outcome.wait();
        match self.deadline {
            Some(deadline) => drop(timeout_at(deadline, served).await),
            None => drop(served.await),
        }
    }

    /// Ends the wait, and writes its reply: what it was served, or else `error` or the timeout's.
    pub async fn finish(
        self,
        service: &Service,
        client: &mut Client,
        output: &mut Vec<u8>,
        error: Option<&[u8]>,
    ) {
        let _turn = self.waiter.turn.lock().await;
        self.waiter.conclude(service, None);
        match (self.waiter.outcome.get().and_then(Option::as_ref), error) {
            (Some((reply, tickets)), _) => {
                output.extend_from_slice(reply);
                client.state.tickets.extend(tickets.iter().cloned());
            }
            (None, Some(error)) => Reply::new(output, client.protocol).error(error),
            (None, None) => output.extend_from_slice(&self.timeout_reply),
        }
    }
}

impl Waiter {
    /// Only the first outcome counts.
    fn conclude(self: &Arc<Self>, service: &Service, outcome: Option<(Vec<u8>, Tickets)>) {
        if self.outcome.set(outcome).is_ok() {
            let waiters = &service.shared.waiters;
            self.names.iter().for_each(|name| waiters.remove(name.clone(), self));
            waiters.clients.fetch_sub(1, SeqCst);
        }
    }
}

impl Job<'_> {
    /// Serves the waiters of the keys that have been filled, and of those that this fills in turn.
    pub(super) async fn serve_waiters(&mut self) {
        let service = self.service;
        while let Some((name, kind)) = self.ready.pop_front() {
            let is_for_it = |waiter: &Waiter| waiter.kind == kind;
            while let Some(waiter) =
                service.shared.waiters.find(name.number(), name.key(), is_for_it)
            {
                let _turn = waiter.turn.lock().await;
                if !waiter.outcome.initialized() && !self.serve(&waiter, name.key()).await {
                    break;
                }
            }
        }
    }

    /// Returns false if the key had nothing left for it.
    async fn serve(&mut self, waiter: &Arc<Waiter>, key: &[u8]) -> bool {
        let own = (self.client.db, self.client.protocol, std::mem::take(self.output));
        (self.client.db, self.client.protocol) = (waiter.db, waiter.protocol);
        let request = Request { command: waiter.request.command, args: &waiter.request.args() };
        if let Err(abort) = self.transact(&[request], Role::Serving(key, waiter.kind)).await {
            self.refuse(request, abort);
        }
        (self.client.db, self.client.protocol) = (own.0, own.1);
        let reply = std::mem::replace(self.output, own.2);
        let is_served = !reply.is_empty();
        if is_served {
            waiter.conclude(self.service, Some((reply, self.client.state.tickets.clone())));
        }
        is_served
    }
}
