//! A cluster's state as the operator sees it. As JSON, it is the body of the response.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::alarms::{self, Alarm};
use crate::cluster::map::{Holding, Map, Node, NodeId, Presence, Tally, Troubles};
use crate::cluster::{Cluster, Traffic, control};

/// What the node that is asked knows besides the map.
pub(super) struct View {
    pub cluster_name: String,
    pub me: NodeId,
    pub control: control::State,
    pub repair_delay: Duration,
}

impl View {
    pub fn of(cluster: &Cluster) -> (Arc<Map>, Self) {
        let config = cluster.config();
        let view = Self {
            cluster_name: config.name,
            me: cluster.me,
            control: cluster.control.state(),
            repair_delay: config.repair_delay,
        };
        (cluster.map(), view)
    }
}

/// A cluster, as one of its nodes knows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// Its name.
    pub cluster: String,
    /// That of the node that answered.
    pub node: String,
    /// That of the node that leads, if a majority follows one.
    pub leader: Option<String>,
    /// Of the map. 0 until the node has joined.
    pub version: u64,
    /// There is a leader, and every shard is in sync where it is to stay.
    pub is_settled: bool,
    /// The members.
    pub nodes: Vec<NodeStatus>,
    /// What it stores.
    pub namespaces: Vec<NamespaceStatus>,
    /// What is moving.
    pub rebalance: Rebalance,
    /// What needs attention, the worst first.
    pub alarms: Vec<Alarm>,
}

/// A member.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeStatus {
    /// Its name.
    pub name: String,
    /// Its fabric address.
    pub address: String,
    /// Whether it is running.
    pub state: NodeState,
    /// Its `rack-id`.
    pub rack: u32,
    /// It votes and holds no data.
    pub witness: bool,
    /// It helps to elect the leader.
    pub voter: bool,
    /// Its copies are being moved to other nodes, or have been.
    pub draining: bool,
    /// By namespace.
    pub stores: BTreeMap<String, StoreStatus>,
    /// What its replication has done since it started, if it answered.
    pub traffic: Option<Traffic>,
}

/// Whether a member is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeState {
    /// It is.
    Up,
    /// It is about to stop.
    Leaving,
    /// It is not, or cannot be heard.
    Down,
}

/// One namespace on one node.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StoreStatus {
    /// Its shards.
    #[serde(flatten)]
    pub holding: Holding,
    /// Its records, of all copies.
    pub objects: u64,
    /// The device space that they take.
    pub used_bytes: u64,
    /// Where stop-writes is.
    pub limit_bytes: u64,
}

/// One namespace, on all nodes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NamespaceStatus {
    /// Its name.
    pub name: String,
    /// How many it has.
    pub shards: u16,
    /// The one in force.
    pub replication_factor: u8,
    /// The one in force.
    pub min_in_sync: u8,
    /// How many shards are in each kind of trouble.
    #[serde(flatten)]
    pub troubles: Troubles,
}

/// The copying that is under way, for repair or for balance.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rebalance {
    /// The moves that only improve the balance are stopped.
    pub paused: bool,
    /// The operator's limit in bytes a second and node, in place of `migrate-rate`.
    pub rate_limit: Option<u64>,
    /// The shards that have a copy to make or catch up, or a master to change.
    pub shards_left: usize,
    /// An estimate.
    pub bytes_left: u64,
    /// What all nodes together received, over the last second.
    pub bytes_per_second: Option<u64>,
    /// At that rate.
    pub seconds_left: Option<u64>,
}

impl Status {
    pub(super) fn new(
        map: &Map,
        view: &View,
        traffic: &BTreeMap<NodeId, Traffic>,
        bytes_per_second: Option<u64>,
    ) -> Self {
        let tallies: BTreeMap<_, _> =
            map.namespaces.iter().map(|(name, it)| (name.as_str(), map.tally(name, it))).collect();
        let namespaces = map.namespaces.iter().map(|(name, layout)| NamespaceStatus {
            name: name.clone(),
            shards: layout.shape.shards,
            replication_factor: layout.shape.replication_factor,
            min_in_sync: layout.shape.min_in_sync,
            troubles: tallies[name.as_str()].troubles,
        });
        let node = |(id, node)| NodeStatus::new(id, node, view, &tallies, traffic.get(id).copied());
        let mut nodes: Vec<_> = map.nodes.iter().map(node).collect();
        nodes.sort_by(|a, b| a.address.cmp(&b.address));
        let bytes_left = tallies.values().map(|it| it.bytes_left).fold(0, u64::saturating_add);
        let leader = view.control.leader.filter(|_| view.control.has_majority && map.version > 0);
        Self {
            cluster: view.cluster_name.clone(),
            node: view.me.to_string(),
            leader: leader.map(|it| it.to_string()),
            version: map.version,
            is_settled: leader.is_some() && tallies.values().all(|it| it.is_settled),
            nodes,
            namespaces: namespaces.collect(),
            rebalance: Rebalance {
                paused: map.is_paused,
                rate_limit: map.migrate_rate,
                shards_left: tallies.values().map(|it| it.shards_left).sum(),
                bytes_left,
                bytes_per_second,
                seconds_left: (bytes_per_second.filter(|it| *it > 0))
                    .map(|it| bytes_left.div_ceil(it)),
            },
            alarms: alarms::raise(map, view, &tallies),
        }
    }
}

impl NodeStatus {
    fn new(
        id: &NodeId,
        node: &Node,
        view: &View,
        tallies: &BTreeMap<&str, Tally>,
        traffic: Option<Traffic>,
    ) -> Self {
        let mut stores = BTreeMap::<String, StoreStatus>::new();
        for (name, it) in &node.stores {
            let store = stores.entry(name.clone()).or_default();
            (store.objects, store.used_bytes, store.limit_bytes) =
                (it.objects, it.used_bytes, it.limit_bytes);
        }
        for (name, tally) in tallies {
            if let Some(holding) = tally.holdings.get(id) {
                stores.entry((*name).to_owned()).or_default().holding = *holding;
            }
        }
        Self {
            name: id.to_string(),
            address: node.addresses.fabric.clone(),
            state: match node.presence {
                Presence::Up => NodeState::Up,
                Presence::Leaving => NodeState::Leaving,
                Presence::Down { .. } => NodeState::Down,
            },
            rack: node.rack,
            witness: node.is_witness,
            voter: view.control.voters.contains(id),
            draining: node.is_draining,
            stores,
            traffic,
        }
    }

    /// Whether this is its name or its address.
    pub fn is_called(&self, text: &str) -> bool {
        self.name.eq_ignore_ascii_case(text.trim_start_matches('0')) || self.address == text
    }

    /// How many shards it is listed for, in all namespaces.
    pub fn copies(&self) -> usize {
        self.stores.values().map(|it| it.holding.copies).sum()
    }
}
