//! The cluster map: the members, and where each partition lives. It is all that consensus holds.
//!
//! Nothing here does I/O or reads a clock. Every node works out the effect of each command for
//! itself, so a release that changes an effect, placement included, must give it a new command.

mod apply;
mod balance;
mod command;
mod layout;
mod members;
mod placement;
mod register;
mod roster;
mod shard;
mod steer;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use command::{Command, Observations, Refusal, Registration, Report, Request, Wish};
use placement::Basis;
pub use tally::{Holding, Tally, Troubles};

use crate::config::RedisMode;
use crate::record::PARTITIONS;

/// Names a node for as long as its work directory lasts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Default)]
pub struct NodeId(pub u64);

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}", self.0)
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The members, by name.
type Nodes = BTreeMap<NodeId, Node>;

/// What a cluster has agreed on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Map {
    /// Drawn when the cluster was founded.
    pub id: u128,
    /// Goes up with every change, except those that only bring a [`StoreState`]'s figures up to
    /// date. 0 before the cluster is founded.
    pub version: u64,
    /// The members.
    pub nodes: BTreeMap<NodeId, Node>,
    /// By name.
    pub namespaces: BTreeMap<String, Layout>,
    /// The operator has paused the moves that only improve the balance.
    pub is_paused: bool,
    /// The operator's rate for those moves, in place of each node's `migrate-rate`.
    pub migrate_rate: Option<u64>,
    /// Former members, which may not come back.
    pub removed: BTreeSet<NodeId>,
}

/// A member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Node {
    /// Drawn at each start of its process.
    pub incarnation: u64,
    /// Where it is reached.
    pub addresses: Addresses,
    /// Its `rack-id`.
    pub rack: u32,
    /// It votes and holds no data.
    pub is_witness: bool,
    /// Whether it is running.
    pub presence: Presence,
    /// Its copies are being moved to other nodes.
    pub is_draining: bool,
    /// It is down and no longer waited for, so its copies are made anew elsewhere.
    pub is_written_off: bool,
    /// By namespace.
    pub stores: BTreeMap<String, StoreState>,
    /// Those that its file no longer names, in case that was a mistake.
    pub former_stores: BTreeMap<String, StoreState>,
    /// Those that it runs on in place of a former store that has the only copy of something. They
    /// are left alone until the right devices are back, or the operator accepts the loss.
    pub stale_stores: BTreeMap<String, StoreState>,
}

/// Whether a member is running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Presence {
    /// It is.
    #[default]
    Up,
    /// It is about to stop, and is handing its partitions over.
    Leaving,
    /// It is not, or cannot be heard.
    Down {
        /// By the cluster's clock, in Unix milliseconds.
        since_ms: u64,
    },
}

/// What a node tells others to connect to. Each is `host:port`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addresses {
    /// For other nodes.
    pub fabric: String,
    /// For Aerospike clients.
    pub aerospike: String,
    /// For those that ask for alternate addresses, as from outside a NAT.
    pub aerospike_alternate: Option<String>,
    /// For Redis clients, by namespace.
    pub redis: BTreeMap<String, String>,
}

/// One namespace's storage on one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoreState {
    /// What that node's file says of the namespace.
    pub shape: Shape,
    /// Changes when the devices are formatted.
    pub id: u128,
    /// Goes up at each start. With `sequence`, it tells an old copy of the devices.
    pub run: u64,
    /// The run that the devices had before that start.
    pub earlier_run: u64,
    /// Of its last durable batch. In a registration, as found at start-up.
    pub sequence: u64,
    /// In a registration: it is known to have lost writes since its last run.
    pub has_lost_writes: bool,
    /// It is in memory, and so is empty at each start.
    pub is_volatile: bool,
    /// A write has failed, and it takes no more until the node restarts.
    pub has_failed: bool,
    /// It is at stop-writes, so its shards' masters refuse growth.
    pub is_full: bool,
    /// Its records, of all copies.
    pub objects: u64,
    /// The device space that they take.
    pub used_bytes: u64,
    /// Where stop-writes is, by device space or by memory, whichever comes first.
    pub limit_bytes: u64,
}

/// What all nodes must agree on about a namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// `None` for Aerospike clients.
    pub redis_mode: Option<RedisMode>,
    /// How many it has: a power of two, from 1 to [`PARTITIONS`].
    pub shards: u16,
    /// Its `replication-factor`.
    pub replication_factor: u8,
    /// Its `min-in-sync`.
    pub min_in_sync: u8,
}

/// Where one namespace lives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// What is in force.
    pub shape: Shape,
    /// By number.
    pub shards: Vec<Shard>,
    /// Copies should be made or moved, but are not, since this node would pass stop-writes.
    pub withheld_for: Option<NodeId>,
    /// What the shards' `wanted` were worked out from.
    basis: Basis,
}

/// Neighbouring partitions that have one master and move as one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    /// The map's version when this last changed, or a node that it lists started or went down.
    pub version: u64,
    /// The map's version when its master was appointed. A master that restarts is appointed anew.
    pub epoch: u64,
    /// One of the copies in sync, unless all of those have been lost. It may be down.
    pub master: NodeId,
    /// The nodes that hold it or are getting it, the master among them.
    pub copies: SmallVec<[Replica; 3]>,
    /// The copy that the master is asked to hand over to.
    pub successor: Option<NodeId>,
    /// Where it is to end up, the master first.
    pub wanted: SmallVec<[NodeId; 3]>,
}

/// One node's copy of a shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replica {
    /// Where it is.
    pub node: NodeId,
    /// How far it can be trusted.
    pub standing: Standing,
}

/// How far a copy can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    /// It has every acknowledged write.
    InSync,
    /// It was in sync, and the others have kept track of what it has missed.
    Lagging,
    /// Nothing is known of it, so it is compared whole.
    Joining,
}

impl Map {
    /// Whether a node is a member and not down.
    pub fn is_up(&self, node: NodeId) -> bool {
        self.nodes.get(&node).is_some_and(Node::is_up)
    }

    /// Whether this run of a node has been admitted, and is not down.
    pub fn knows(&self, node: NodeId, incarnation: u64) -> bool {
        self.is_up(node) && self.nodes[&node].incarnation == incarnation
    }

    /// Whether a node's store may hold copies of a namespace: it has one, of a shape that fits.
    pub fn accepts(&self, node: NodeId, namespace: &str) -> bool {
        let both = self.nodes.get(&node).zip(self.namespaces.get(namespace));
        both.is_some_and(|(node, layout)| node.store(namespace, &layout.shape).is_some())
    }
}

impl Node {
    /// Whether it is not down.
    pub fn is_up(&self) -> bool {
        !matches!(self.presence, Presence::Down { .. })
    }

    /// Its store for a namespace, if that can hold shards of this shape.
    fn store(&self, namespace: &str, shape: &Shape) -> Option<&StoreState> {
        let kind = |shape: &Shape| (shape.redis_mode, shape.shards);
        self.stores.get(namespace).filter(|it| kind(&it.shape) == kind(shape))
    }

    /// The store that it last had for a namespace, whether or not it still does.
    fn last_store(&self, namespace: &str) -> Option<&StoreState> {
        self.stores.get(namespace).or_else(|| self.former_stores.get(namespace))
    }
}

impl Shape {
    /// The number of the shard that has a partition.
    pub fn shard_of(&self, partition: usize) -> usize {
        partition * usize::from(self.shards) / PARTITIONS
    }

    /// The partitions of a shard.
    pub fn partitions_of(&self, shard: usize) -> Range<usize> {
        let each = PARTITIONS / usize::from(self.shards);
        shard * each..(shard + 1) * each
    }
}

impl Layout {
    /// One that is yet to be placed on the members.
    pub fn new(shape: Shape, shards: Vec<Shard>) -> Self {
        Self { shape, shards, withheld_for: None, basis: Basis::default() }
    }

    /// The shard that has a partition.
    pub fn shard_of(&self, partition: usize) -> &Shard {
        &self.shards[self.shape.shard_of(partition)]
    }
}

impl Shard {
    /// That of a node's copy, if it has one.
    pub fn standing(&self, node: NodeId) -> Option<Standing> {
        self.copies.iter().find(|it| it.node == node).map(|it| it.standing)
    }

    /// The nodes that have every acknowledged write.
    pub fn in_sync(&self) -> impl Iterator<Item = NodeId> {
        self.copies.iter().filter(|it| it.standing == Standing::InSync).map(|it| it.node)
    }
}

/// The settings that the leader steers by.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// Its `failure-timeout`.
    pub failure_timeout: Duration,
    /// Its `repair-delay`.
    pub repair_delay: Duration,
}
