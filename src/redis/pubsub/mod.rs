//! Channels and their subscribers.
//!
//! A publisher's thread puts the message in each subscriber's [`Outbox`], and the subscriber's own
//! thread sends it. One lock covers a publication, so all of a node's subscribers see the same
//! order. The `bus` takes it to those of other nodes.

mod outbox;
mod subscriptions;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

pub use outbox::Outbox;
pub use subscriptions::Subscriptions;

use super::bus::Bus;
use super::client::{Peer, Signals};
use super::{Settings, glob};
use crate::config::RedisMode;
use crate::engine::Ticket;
use outbox::{Letter, Message};

/// What can be subscribed to.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Topic {
    Channel,
    Pattern,
    Shard,
}

impl Topic {
    const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::Shard];
}

pub type Name = Arc<[u8]>;
type Subscribers = HashMap<u64, Arc<Peer>>;
/// For each kind of [`Topic`], those that have subscribers.
type Topics = [HashMap<Name, Subscribers>; 3];

pub struct PubSub {
    topics: Mutex<Topics>,
    has_subscribers: AtomicBool,
    settings: Arc<Settings>,
    /// As in Redis Cluster, clients are told only of this node's subscribers.
    counts_only_here: bool,
    pub bus: Bus,
}

impl PubSub {
    pub fn new(settings: Arc<Settings>) -> Self {
        let counts_only_here = settings.current().mode == RedisMode::Cluster;
        let (topics, has_subscribers, bus) = Default::default();
        Self { topics, has_subscribers, settings, counts_only_here, bus }
    }

    /// On any node.
    pub fn has_subscribers(&self) -> bool {
        self.has_subscribers.load(Relaxed) || self.bus.has_audience()
    }

    /// Queues a message for the subscribers on every node, to be sent once `after` are durable.
    pub fn publish(&self, channel: &[u8], payload: &[u8], is_sharded: bool, after: &[Ticket]) {
        self.publish_here(channel, payload, is_sharded, after);
        self.bus.publish(channel, payload, is_sharded, after);
    }

    /// Like [`publish`](Self::publish), for those on this node.
    pub fn publish_here(&self, channel: &[u8], payload: &[u8], is_sharded: bool, after: &[Ticket]) {
        let (mut message, limit) = (None, self.settings.outbox_limit());
        self.visit_audience(channel, is_sharded, |pattern, subscribers| {
            let message = message.get_or_insert_with(|| {
                let (channel, payload, after) = (channel.into(), payload.into(), after.into());
                Arc::new(Message { channel, payload, is_sharded, after })
            });
            for peer in subscribers.values() {
                let letter = Letter { message: Arc::clone(message), pattern: pattern.cloned() };
                let fits = peer.outbox.push(letter, limit);
                peer.raise(if fits { Signals::MAIL } else { Signals::KILL });
            }
        });
    }

    /// How many would get a message published now.
    pub fn receivers(&self, channel: &[u8], is_sharded: bool) -> u64 {
        let mut receivers = self.others().map_or(0, |bus| bus.receivers(channel, is_sharded));
        self.visit_audience(channel, is_sharded, |_, them| receivers += them.len() as u64);
        receivers
    }

    /// How many have subscribed to exactly this name.
    pub fn subscribers(&self, topic: Topic, name: &[u8]) -> u64 {
        let here = self.topics.lock()[topic as usize].get(name).map_or(0, Subscribers::len);
        here as u64 + self.others().map_or(0, |bus| bus.subscribers(topic, name))
    }

    /// The names that have subscribers.
    pub fn names(&self, topic: Topic) -> HashSet<Name> {
        let mut names: HashSet<_> = self.topics.lock()[topic as usize].keys().cloned().collect();
        names.extend(self.others().into_iter().flat_map(|bus| bus.names(topic)));
        names
    }

    fn others(&self) -> Option<&Bus> {
        Some(&self.bus).filter(|bus| bus.has_audience() && !self.counts_only_here)
    }

    /// Shows `visit` each name with its subscribers on this node, none of whom can leave meanwhile.
    pub fn visit_topics(&self, mut visit: impl FnMut(Topic, &[u8], usize)) {
        for (topic, names) in Topic::ALL.into_iter().zip(&*self.topics.lock()) {
            names.iter().for_each(|(name, subscribers)| visit(topic, name, subscribers.len()));
        }
    }

    /// Signals this node's subscribers to the names that pass a test.
    pub fn signal(&self, topic: Topic, test: impl Fn(&[u8]) -> bool, signal: Signals) {
        let topics = self.topics.lock();
        let passing = topics[topic as usize].iter().filter(|(name, _)| test(name));
        passing.flat_map(|(_, subscribers)| subscribers.values()).for_each(|it| it.raise(signal));
    }

    /// How many names have subscribers on this node.
    pub fn count(&self, topic: Topic) -> usize {
        self.topics.lock()[topic as usize].len()
    }

    fn visit_audience(
        &self,
        channel: &[u8],
        is_sharded: bool,
        mut visit: impl FnMut(Option<&Name>, &Subscribers),
    ) {
        if !self.has_subscribers.load(Relaxed) {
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
        let subscribers = topics[topic as usize].entry(Arc::clone(&name)).or_default();
        subscribers.insert(peer.id, Arc::clone(peer));
        self.bus.tell_interest(topic, &name, subscribers.len());
        self.has_subscribers.store(true, Relaxed);
    }

    fn leave(&self, topic: Topic, name: &[u8], peer: &Peer) {
        let mut topics = self.topics.lock();
        let names = &mut topics[topic as usize];
        let Some(subscribers) = names.get_mut(name) else { return };
        subscribers.remove(&peer.id);
        self.bus.tell_interest(topic, name, subscribers.len());
        if subscribers.is_empty() {
            names.remove(name);
            self.has_subscribers.store(topics.iter().any(|names| !names.is_empty()), Relaxed);
        }
    }
}
