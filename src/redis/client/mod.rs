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
    /// It is connected to another node, which has sent its requests here.
    pub is_guest: bool,
    /// A request has found no master, so the rest of its pipeline need not wait for one.
    pub has_waited_in_vain: bool,
    pub news: News,
}

/// The most pressing of what a client has done that other nodes may not have heard of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum News {
    Nothing,
    Message,
    /// To subscriptions, scripts or settings, which must hold everywhere once it is answered.
    Change,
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
            is_guest: false,
            has_waited_in_vain: false,
            news: News::Nothing,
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

    /// Whether its replies wait for [`let_others_hear`](Self::let_others_hear).
    pub fn must_wait_for_others(&self, service: &Service) -> bool {
        self.news == News::Change || self.news == News::Message && service.pubsub.bus.is_congested()
    }

    /// Waits until the other nodes have heard its news, so that nothing it does next overtakes that.
    pub async fn let_others_hear(&mut self, service: &Service) {
        if std::mem::replace(&mut self.news, News::Nothing) != News::Nothing
            && service.cluster.is_some()
        {
            Box::pin(service.pubsub.bus.heard()).await;
        }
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
