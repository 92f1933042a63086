//! What one client has subscribed to.

use std::sync::Arc;

use indexmap::IndexSet;

use super::{Name, PubSub, Topic};
use crate::redis::Reply;
use crate::redis::client::Peer;

const MAX_BYTES: usize = 256 << 20;
/// What a subscription takes besides its name, here and in the list of topics.
const OVERHEAD_BYTES: usize = 256;

#[derive(Default)]
pub struct Subscriptions {
    /// The names of each kind of [`Topic`]. Most clients never have any.
    sets: Option<Box<[IndexSet<Name>; 3]>>,
    bytes: usize,
}

impl Subscriptions {
    pub fn is_empty(&self) -> bool {
        self.counts() == [0; 3]
    }

    pub fn counts(&self) -> [usize; 3] {
        self.sets.as_deref().map_or([0; 3], |sets| sets.each_ref().map(IndexSet::len))
    }

    pub fn names(&self, topic: Topic) -> Vec<Name> {
        self.sets.iter().flat_map(|sets| &sets[topic as usize]).cloned().collect()
    }

    pub fn has_room_for(&self, names: &[&[u8]]) -> bool {
        self.bytes + names.iter().map(|name| name.len() + OVERHEAD_BYTES).sum::<usize>()
            <= MAX_BYTES
    }

    pub fn add(&mut self, pubsub: &PubSub, peer: &Arc<Peer>, topic: Topic, name: &[u8]) {
        let name = Name::from(name);
        if self.sets.get_or_insert_default()[topic as usize].insert(Arc::clone(&name)) {
            self.bytes += name.len() + OVERHEAD_BYTES;
            pubsub.join(topic, name, peer);
        }
    }

    /// To be followed by [`drop_unwanted_mail`](Self::drop_unwanted_mail).
    pub fn remove(&mut self, pubsub: &PubSub, peer: &Peer, topic: Topic, name: &[u8]) {
        if self.sets.as_mut().is_some_and(|sets| sets[topic as usize].swap_remove(name)) {
            self.bytes -= name.len() + OVERHEAD_BYTES;
            pubsub.leave(topic, name, peer);
        }
    }

    /// Tells the client of a change, and how many of that kind it now has.
    pub fn confirm(&self, mut reply: Reply<'_>, change: &str, topic: Topic, name: Option<&[u8]>) {
        let [channels, patterns, shards] = self.counts();
        reply.push(3);
        reply.bulk(change.as_bytes());
        reply.optional(name);
        reply.integer(if topic == Topic::Shard { shards } else { channels + patterns });
    }

    /// A message that raced with the end of its subscription would be taken for the next reply.
    pub fn drop_unwanted_mail(&self, peer: &Peer) {
        let sets = self.sets.as_deref();
        peer.outbox.retain(|topic, name| sets.is_some_and(|it| it[topic as usize].contains(name)));
    }

    pub fn clear(&mut self, pubsub: &PubSub, peer: &Peer) {
        let Some(sets) = std::mem::take(self).sets else { return };
        for (topic, names) in Topic::ALL.into_iter().zip(*sets) {
            names.iter().for_each(|name| pubsub.leave(topic, name, peer));
        }
        self.drop_unwanted_mail(peer);
    }
}
