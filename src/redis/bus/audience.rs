//! What the clients of another node have subscribed to.

use foldhash::HashMap;

use crate::redis::glob;
use crate::redis::pubsub::{Name, Topic};

pub struct Audience {
    /// Tells the channel that this was heard on from the node's earlier ones.
    pub channel: u64,
    /// For each kind of [`Topic`], how many subscribers each name has.
    counts: [HashMap<Name, u32>; 3],
}

impl Audience {
    pub fn new(channel: u64) -> Self {
        Self { channel, counts: Default::default() }
    }

    pub fn set(&mut self, topic: Topic, name: &[u8], subscribers: u32) {
        let counts = &mut self.counts[topic as usize];
        match subscribers {
            0 => counts.remove(name),
            _ => counts.insert(name.into(), subscribers),
        };
    }

    pub fn is_empty(&self) -> bool {
        self.counts.iter().all(HashMap::is_empty)
    }

    pub fn names(&self, topic: Topic) -> impl Iterator<Item = &Name> {
        self.counts[topic as usize].keys()
    }

    pub fn subscribers(&self, topic: Topic, name: &[u8]) -> u64 {
        self.counts[topic as usize].get(name).map_or(0, |count| u64::from(*count))
    }

    pub fn receivers(&self, channel: &[u8], is_sharded: bool) -> u64 {
        if is_sharded {
            return self.subscribers(Topic::Shard, channel);
        }
        let patterns = self.counts[Topic::Pattern as usize].iter();
        let matching = patterns.filter(|(pattern, _)| glob::matches(pattern, channel));
        self.subscribers(Topic::Channel, channel) + matching.map(|it| u64::from(*it.1)).sum::<u64>()
    }
}
