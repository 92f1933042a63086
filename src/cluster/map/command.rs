//! The changes that can be made to the map.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Addresses, NodeId, StoreState};

/// An entry of the consensus log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// Starts the cluster, unless it has been.
    Found {
        /// For [`Map::id`].
        id: u128,
        /// Its first members.
        founders: Vec<Registration>,
    },
    /// A node joins, has started again, is heard again after being taken for down, or has had its
    /// file reloaded.
    Register(Registration),
    /// A node is about to stop.
    Leave {
        /// Which.
        node: NodeId,
        /// Which run of it.
        incarnation: u64,
    },
    /// What masters ask of their shards.
    Requests(Vec<Request>),
    /// The operator has a node emptied, or calls that off.
    Drain {
        /// Which.
        node: NodeId,
        /// False calls it off.
        is_draining: bool,
    },
    /// The operator takes a node out of the cluster.
    Remove {
        /// Which.
        node: NodeId,
        /// Even if it has the only copy of something.
        accept_loss: bool,
    },
    /// The operator has shards whose copies in sync are all lost go on from the best other copy.
    AcceptLoss,
    /// The operator pauses or resumes the rebalance.
    Pause(bool),
    /// The operator sets [`Map::migrate_rate`].
    MigrateRate(Option<u64>),
    /// The operator gives up on a lost majority: these nodes are removed, whatever that loses.
    Abandon(Vec<NodeId>),
    /// The leader passes on what it has heard, and what it has not.
    Report(Report),
}

/// What the leader has observed that the map should know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The cluster's time, in Unix milliseconds.
    pub now_ms: u64,
    /// The nodes to be taken for down, each with its incarnation.
    pub down: Vec<(NodeId, u64)>,
    /// Those not heard lately, which may be about to follow them.
    pub quiet: Vec<NodeId>,
    /// Those that have been down for the whole of `repair-delay`.
    pub overdue: Vec<NodeId>,
    /// The stores whose figures have changed, by node and namespace.
    pub stores: Vec<(NodeId, String, StoreState)>,
}

/// What a node says of itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    /// Its name.
    pub node: NodeId,
    /// Drawn at each start of its process.
    pub incarnation: u64,
    /// Where it is reached.
    pub addresses: Addresses,
    /// Its `rack-id`.
    pub rack: u32,
    /// It votes and holds no data.
    pub is_witness: bool,
    /// By namespace.
    pub stores: BTreeMap<String, StoreState>,
}

/// A master's wish for one shard. If the shard is still at `version`, that goes up whether or not
/// the wish is granted, so the master can tell when the request can no longer take effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// Its name.
    pub namespace: String,
    /// Its number.
    pub shard: u16,
    /// The shard's.
    pub version: u64,
    /// What is asked.
    pub wish: Wish,
}

/// What a master can ask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wish {
    /// This copy has everything, and each write now waits for it.
    Admit(NodeId),
    /// This copy does not answer, or is too far from the master to be mended at once.
    Demote(NodeId),
    /// It has stopped serving and every write is settled, so the successor may take over.
    HandOver,
}

/// Why a command changed nothing, in words for the operator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// What the leader knows that the map does not.
#[derive(Clone, Debug, Default)]
pub struct Observations {
    /// The cluster's time, in Unix milliseconds.
    pub now_ms: u64,
    /// For each member, how long the incarnation in the map has been silent.
    pub silences: BTreeMap<NodeId, Duration>,
    /// What each last said of its stores.
    pub stores: BTreeMap<NodeId, BTreeMap<String, StoreState>>,
    /// The figures in the map are old enough to be brought up to date.
    pub are_figures_due: bool,
    /// Nodes that are leaving, and have said that they are done.
    pub departed: Vec<NodeId>,
}
