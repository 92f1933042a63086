//! Channels and their subscribers.
//!
//! A publisher's thread puts the message in each subscriber's [`Outbox`], and the subscriber's own
//! thread sends it. One lock covers a publication, so all subscribers see the same order.

mod outbox;
mod subscriptions;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

pub use outbox::Outbox;
pub use subscriptions::Subscriptions;

use super::client::{Peer, Signals};
use super::{Settings, glob};
use crate::engine::Ticket;
use outbox::{Letter, Message};

/// What can be subscribed to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    Shard,
}

type Name = Arc<[u8]>;
type Subscribers = HashMap<u64, Arc<Peer>>;
/// For each kind of [`Topic`], those that have subscribers.
type Topics = [HashMap<Name, Subscribers>; 3];

pub struct PubSub {
    topics: Mutex<Topics>,
    has_subscribers: AtomicBool,
    settings: Arc<Settings>,
}

impl PubSub {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { topics: Mutex::default(), has_subscribers: false.into(), settings }
    }

    pub fn has_subscribers(&self) -> bool {
        self.has_subscribers.load(Relaxed)
    }

    /// Queues a message, to be sent once `after` is durable. Returns how many will get it.
    pub fn publish(
        &self,
        channel: &[u8],
        payload: &[u8],
        is_sharded: bool,
        after: Option<&Ticket>,
    ) -> u64 {
        let (mut message, mut receivers) = (None, 0);
        let limit = self.settings.outbox_limit();
        self.visit_audience(channel, is_sharded, |pattern, subscribers| {
            let message = message.get_or_insert_with(|| {
                let (channel, payload, after) = (channel.into(), payload.into(), after.cloned());
                Arc::new(Message { channel, payload, is_sharded, after })
            });
            for peer in subscribers.values() {
                let letter = Letter { message: Arc::clone(message), pattern: pattern.cloned() };
                let fits = peer.outbox.push(letter, limit);
                peer.raise(if fits { Signals::MAIL } else { Signals::KILL });
                receivers += 1;
            }
        });
        receivers
    }

    /// How many would get a message published now.
    pub fn receivers(&self, channel: &[u8], is_sharded: bool) -> u64 {
        let mut receivers = 0;
        self.visit_audience(channel, is_sharded, |_, them| receivers += them.len() as u64);
        receivers
    }

    /// How many have subscribed to exactly this name.
    pub fn subscribers(&self, topic: Topic, name: &[u8]) -> usize {
        self.topics.lock()[topic as usize].get(name).map_or(0, Subscribers::len)
    }

    /// The names that have subscribers.
    pub fn names(&self, topic: Topic) -> Vec<Name> {
        self.topics.lock()[topic as usize].keys().cloned().collect()
    }

    pub fn count(&self, topic: Topic) -> usize {
        self.topics.lock()[topic as usize].len()
    }

    fn visit_audience(
        &self,
        channel: &[u8],
        is_sharded: bool,
        mut visit: impl FnMut(Option<&Name>, &Subscribers),
    ) {
        if !self.has_subscribers() {
            return;
        }
        let [channels, patterns, shards] = &*self.topics.lock();
        if let Some(subscribers) = if is_sharded { shards } else { channels }.get(channel) {
            visit(None, subscribers);
        }
        if !is_sharded {
            let matching = patterns.iter().filter(|(pattern, _)| glob::matches(pattern, channel));
            matching.for_each(|(pattern, subscribers)| visit(Some(pattern), subscribers));
        }
    }

    fn join(&self, topic: Topic, name: Name, peer: &Arc<Peer>) {
        let mut topics = self.topics.lock();
        topics[topic as usize].entry(name).or_default().insert(peer.id, Arc::clone(peer));
        self.has_subscribers.store(true, Relaxed);
    }

    fn leave(&self, topic: Topic, name: &[u8], peer: &Peer) {
        let mut topics = self.topics.lock();
        let names = &mut topics[topic as usize];
        if let Some(subscribers) = names.get_mut(name)
            && subscribers.remove(&peer.id).is_some()
            && subscribers.is_empty()
        {
            names.remove(name);
            self.has_subscribers.store(topics.iter().any(|names| !names.is_empty()), Relaxed);
        }
    }
}
