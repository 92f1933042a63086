//! What is known of each connection.

mod pause;
mod peer;
mod registry;

use std::sync::Arc;

pub use pause::{Pause, Paused};
pub use peer::{Peer, Signals};
pub use registry::Clients;

use super::pubsub::Subscriptions;
use super::{Protocol, Service, executor};

/// The state that a connection's own commands see and change.
pub struct Client {
    pub db: u8,
    pub protocol: Protocol,
    pub state: executor::State,
    pub peer: Arc<Peer>,
    pub subscriptions: Subscriptions,
    pub replies: Replies,
    pub is_authenticated: bool,
    /// Whether the connection ends after the present reply.
    pub is_closing: bool,
}

/// What `CLIENT REPLY` has asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replies {
    On,
    Off,
    /// Off for this many commands, counting the one that is running.
    Skip(u8),
}

impl Client {
    pub fn new(peer: Arc<Peer>, service: &Service) -> Self {
        Self {
            db: 0,
            protocol: Protocol::Resp2,
            state: executor::State::default(),
            is_authenticated: !service.settings.has_password()
                && service.settings.trusts(peer.address.ip()),
            peer,
            subscriptions: Subscriptions::default(),
            replies: Replies::On,
            is_closing: false,
        }
    }

    /// Whether it must give the password before anything else.
    pub fn is_stranger(&self, service: &Service) -> bool {
        !self.is_authenticated && (service.settings.has_password() || self.is_denied(service))
    }

    /// Whether protected mode shuts it out. That can begin later, if the password is taken away.
    pub fn is_denied(&self, service: &Service) -> bool {
        !self.is_authenticated && !service.settings.admits(self.peer.address.ip())
    }

    /// In RESP2 a reply cannot be told from a message, so a subscriber may run few commands.
    pub fn is_only_listening(&self) -> bool {
        self.protocol == Protocol::Resp2 && !self.subscriptions.is_empty()
    }

    /// Gives up its transaction, watches and subscriptions.
    pub fn release(&mut self, service: &Service) {
        self.state.reset(service);
        self.subscriptions.clear(&service.pubsub, &self.peer);
    }

    /// Brings what other clients see of it up to date.
    pub fn update_profile(&self) {
        let profile = &mut *self.peer.profile.lock();
        (profile.db, profile.protocol) = (self.db, self.protocol);
        (profile.queued, profile.watched) = (self.state.queued(), self.state.watched());
        profile.subscriptions = self.subscriptions.counts();
    }
}
