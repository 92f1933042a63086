//! What every node of a namespace must hear of: subscriptions, messages, scripts, and which
//! keyspace events are wanted.
//!
//! Each node sends its notes to each other over one channel, so they keep their order. A channel
//! starts with all that the sender knows, and a message goes only where it has a subscriber.

mod audience;
mod outlet;
mod receive;
mod send;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

pub use receive::listen;
pub use send::run;

use super::notify::Class;
use super::pubsub::{Name, Topic};
use super::script::{Declared, Script, Tenure};
use super::{Service, upkeep};
use crate::cluster::map::NodeId;
use crate::engine::{Ticket, Tickets};
use audience::Audience;
use outlet::Outlet;

/// The longest that a client waits for a node to take its notes.
const HEARING_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Note {
    /// The body is a name, which now has so many subscribers on the sender.
    Interest {
        topic: Topic,
        subscribers: u32,
    },
    /// The body is a channel and a payload.
    Message {
        channel_bytes: u32,
        is_sharded: bool,
    },
    Events(Choice),
    /// The body is its SHA-1 and its code.
    Script {
        declared: Declared,
        tenure: Tenure,
    },
    FlushScripts,
}

/// A `CONFIG SET notify-keyspace-events`. The highest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Choice {
    stamp: u64,
    classes: u16,
}

struct Parcel {
    note: Note,
    body: Vec<u8>,
    /// It is sent once these are durable.
    after: Tickets,
}

/// On a lone node it has no one to tell.
#[derive(Default)]
pub struct Bus {
    nodes: Mutex<Nodes>,
    has_audience: AtomicBool,
    choice: Mutex<Option<Choice>>,
}

#[derive(Default)]
struct Nodes {
    outlets: BTreeMap<NodeId, Arc<Outlet>>,
    audiences: BTreeMap<NodeId, Audience>,
}

impl Parcel {
    fn new(note: Note, body: &[&[u8]]) -> Self {
        Self { note, body: body.concat(), after: Tickets::new() }
    }

    fn interest(topic: Topic, name: &[u8], subscribers: usize) -> Self {
        Self::new(Note::Interest { topic, subscribers: subscribers as u32 }, &[name])
    }

    fn script(script: &Script, tenure: Tenure) -> Self {
        let note = Note::Script { declared: script.declared, tenure };
        Self::new(note, &[script.sha.as_bytes(), &script.code])
    }
}

impl Bus {
    /// Whether any other node has a subscriber.
    pub fn has_audience(&self) -> bool {
        self.has_audience.load(Relaxed)
    }

    /// Queues a message for the nodes that have subscribers to it.
    pub fn publish(&self, channel: &[u8], payload: &[u8], is_sharded: bool, after: &[Ticket]) {
        if !self.has_audience() {
            return;
        }
        let (nodes, mut parcel) = (self.nodes.lock(), None);
        for (node, audience) in &nodes.audiences {
            if let Some(outlet) = nodes.outlets.get(node)
                && audience.receivers(channel, is_sharded) > 0
            {
                outlet.push(parcel.get_or_insert_with(|| {
                    let note = Note::Message { channel_bytes: channel.len() as u32, is_sharded };
                    Arc::new(Parcel {
                        after: after.into(),
                        ..Parcel::new(note, &[channel, payload])
                    })
                }));
            }
        }
    }

    /// How many on other nodes would get a message published now.
    pub fn receivers(&self, channel: &[u8], is_sharded: bool) -> u64 {
        self.sum(|audience| audience.receivers(channel, is_sharded))
    }

    /// How many on other nodes have subscribed to exactly this name.
    pub fn subscribers(&self, topic: Topic, name: &[u8]) -> u64 {
        self.sum(|audience| audience.subscribers(topic, name))
    }

    /// The names that have subscribers on other nodes, once for each.
    pub fn names(&self, topic: Topic) -> Vec<Name> {
        self.nodes.lock().audiences.values().flat_map(|it| it.names(topic)).cloned().collect()
    }

    fn sum(&self, count: impl Fn(&Audience) -> u64) -> u64 {
        if self.has_audience() { self.nodes.lock().audiences.values().map(count).sum() } else { 0 }
    }

    pub fn tell_interest(&self, topic: Topic, name: &[u8], subscribers: usize) {
        self.tell(|| Parcel::interest(topic, name, subscribers));
    }

    pub fn tell_script(&self, script: &Script, tenure: Tenure) {
        self.tell(|| Parcel::script(script, tenure));
    }

    pub fn tell_scripts_flushed(&self) {
        self.tell(|| Parcel::new(Note::FlushScripts, &[]));
    }

    /// Has every node publish these events.
    pub fn choose_events(&self, service: &Service, classes: Class) {
        // The time counts only where this node has not heard of the last choice.
        let next = self.choice.lock().map_or(0, |last| last.stamp + 1);
        let stamp = next.max(service.namespace().now_ms());
        let choice = Choice { stamp, classes: classes.bits() };
        self.adopt(service, choice);
        self.tell(|| Parcel::new(Note::Events(choice), &[]));
    }

    fn adopt(&self, service: &Service, choice: Choice) {
        let mut last = self.choice.lock();
        if Some(choice) > *last {
            *last = Some(choice);
            service.settings.set_keyspace_events(Class::from_bits_truncate(choice.classes));
            upkeep::hold_expired_if_wanted(service);
        }
    }

    fn tell(&self, parcel: impl FnOnce() -> Parcel) {
        let nodes = self.nodes.lock();
        if !nodes.outlets.is_empty() {
            let parcel = Arc::new(parcel());
            nodes.outlets.values().for_each(|outlet| outlet.push(&parcel));
        }
    }

    /// Whether publishers should wait for some node.
    pub fn is_congested(&self) -> bool {
        self.has_audience() && self.nodes.lock().outlets.values().any(|it| it.is_congested())
    }

    /// Waits until each node that can be reached has acted on the notes so far.
    pub async fn heard(&self) {
        let outlets: Vec<_> = self.nodes.lock().outlets.values().cloned().collect();
        drop(timeout(HEARING_LIMIT, join_all(outlets.iter().map(|it| it.heard()))).await);
    }
}
