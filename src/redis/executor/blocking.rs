//! Commands that wait for a key to hold something.
//!
//! Whoever fills a key runs its waiters' commands, oldest first, before its own reply is sent. So
//! as in Redis, a push that a waiter takes is never seen by the client that made it.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::sync::{Mutex, SetOnce};

use super::job::{Job, Role};
use super::saved::Saved;
use super::{Shared, State};
use crate::engine::Tickets;
use crate::redis::command::{Call, Request};
use crate::redis::keyspace::{HashSlot, Name};
use crate::redis::placement::Placement;
use crate::redis::value::Kind;
use crate::redis::{Abort, Client, Protocol, Service};

/// What a command that found nothing would wait for.
pub struct Wish {
    names: Vec<Name>,
    kind: Kind,
    pub(super) timeout: Option<Duration>,
}

pub struct Waiter {
    request: Saved,
    db: u8,
    protocol: Protocol,
    pub(super) kind: Kind,
    names: Vec<Name>,
    /// That of its keys, and the epoch of its master.
    partition: usize,
    epoch: u64,
    /// Held while its command is being run for it.
    turn: Mutex<()>,
    outcome: SetOnce<Outcome>,
}

pub enum Outcome {
    /// With a reply, which stands or falls with the tickets.
    Served {
        reply: Vec<u8>,
        tickets: Tickets,
        is_in_doubt: bool,
    },
    GaveUp,
    /// It must be run anew, as this node may no longer be the master of its keys.
    Displaced,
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

impl Waiter {
    /// Must be called while the keys are locked, so that no push is missed.
    pub(super) fn enlist(
        service: &Service,
        client: &Client,
        request: Request<'_>,
        Wish { names, kind, .. }: Wish,
    ) -> Arc<Self> {
        let partition = names.first().map_or(0, |name| HashSlot::of(name.key()).partition());
        let waiter = Arc::new(Self {
            request: Saved::new(request),
            db: client.db,
            protocol: client.protocol,
            kind,
            names,
            partition,
            epoch: service.placement().epoch(partition),
            turn: Mutex::new(()),
            outcome: SetOnce::new(),
        });
        let waiters = &service.shared.waiters;
        waiters.clients.fetch_add(1, SeqCst);
        waiter.names.iter().for_each(|name| waiters.add(name.clone(), &waiter));
        waiter
    }

    pub(super) async fn concluded(&self) {
        self.outcome.wait().await;
    }

    /// Ends its wait, unless that has ended.
    pub(super) async fn withdraw(self: &Arc<Self>, service: &Service) -> &Outcome {
        let _turn = self.turn.lock().await;
        let is_displaced = self.is_displaced(service, &service.placement());
        self.conclude(service, if is_displaced { Outcome::Displaced } else { Outcome::GaveUp });
        self.outcome.wait().await
    }

    /// Whether another master may have been filling its keys.
    fn is_displaced(&self, service: &Service, placement: &Placement<'_>) -> bool {
        placement.epoch(self.partition) != self.epoch || !service.namespace().serves(self.partition)
    }

    /// Only the first outcome counts.
    fn conclude(self: &Arc<Self>, service: &Service, outcome: Outcome) {
        if self.outcome.set(outcome).is_ok() {
            let waiters = &service.shared.waiters;
            self.names.iter().for_each(|name| waiters.remove(name.clone(), self));
            waiters.clients.fetch_sub(1, SeqCst);
        }
    }
}

impl Shared {
    /// Sends on their way the waiters whose keys this node has stopped serving.
    pub fn displace_waiters(&self, service: &Service, placement: &Placement<'_>) {
        for waiter in self.waiters.filter(|waiter| waiter.is_displaced(service, placement)) {
            // One that is being served must get its element.
            if let Ok(_turn) = waiter.turn.try_lock() {
                waiter.conclude(service, Outcome::Displaced);
            }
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
        let served = self.transact(&[request], Role::Serving(key, waiter.kind)).await;
        let is_displaced = served == Err(Abort::NOT_MASTER);
        if let (Err(abort), false) = (served, is_displaced) {
            self.refuse(request, abort);
        }
        (self.client.db, self.client.protocol) = (own.0, own.1);
        let outcome = match std::mem::replace(self.output, own.2) {
            _ if is_displaced => Outcome::Displaced,
            reply if reply.is_empty() => return false,
            reply => {
                let State { tickets, is_in_doubt, .. } = &self.client.state;
                Outcome::Served { reply, tickets: tickets.clone(), is_in_doubt: *is_in_doubt }
            }
        };
        waiter.conclude(self.service, outcome);
        true
    }
}
