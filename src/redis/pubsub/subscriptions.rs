//! What one client has subscribed to.

use std::sync::Arc;

use indexmap::IndexSet;

use super::{Name, PubSub, Topic};
use crate::redis::client::Peer;

/// The names of each kind of [`Topic`]. Most clients never have any.
#[derive(Default)]
pub struct Subscriptions(Option<Box<[IndexSet<Name>; 3]>>);

impl Subscriptions {
    pub fn is_empty(&self) -> bool {
        self.counts() == [0; 3]
    }

    pub fn counts(&self) -> [usize; 3] {
        self.0.as_deref().map_or([0; 3], |sets| sets.each_ref().map(IndexSet::len))
    }

    pub fn names(&self, topic: Topic) -> Vec<Name> {
        self.0.iter().flat_map(|sets| &sets[topic as usize]).cloned().collect()
    }

    pub fn add(&mut self, pubsub: &PubSub, peer: &Arc<Peer>, topic: Topic, name: &[u8]) {
        let name = Name::from(name);
        if self.0.get_or_insert_default()[topic as usize].insert(Arc::clone(&name)) {
            pubsub.join(topic, name, peer);
        }
    }

    /// To be followed by [`drop_unwanted_mail`](Self::drop_unwanted_mail).
    pub fn remove(&mut self, pubsub: &PubSub, peer: &Peer, topic: Topic, name: &[u8]) {
        if self.0.as_mut().is_some_and(|sets| sets[topic as usize].swap_remove(name)) {
            pubsub.leave(topic, name, peer);
        }
    }

    /// A message that raced with the end of its subscription would be taken for the next reply.
    pub fn drop_unwanted_mail(&self, peer: &Peer) {
        let sets = self.0.as_deref();
        peer.outbox.retain(|topic, name| sets.is_some_and(|it| it[topic as usize].contains(name)));
    }

    pub fn clear(&mut self, pubsub: &PubSub, peer: &Peer) {
        let Some(sets) = self.0.take() else { return };
        for (topic, names) in [Topic::Channel, Topic::Pattern, Topic::Shard].into_iter().zip(*sets)
        {
            names.iter().for_each(|name| pubsub.leave(topic, name, peer));
        }
        self.drop_unwanted_mail(peer);
    }
}
