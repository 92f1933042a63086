//! Which node has which keys, by one version of the map. A lone node has them all.

use std::net::SocketAddr;
use std::sync::Arc;

use super::Service;
use crate::cluster::map::{Map, NodeId, Shard};
use crate::record::PARTITIONS;

/// Some partitions, in rising order.
pub type Partitions = Vec<u16>;

pub struct Placement<'a> {
    pub me: NodeId,
    map: Option<Arc<Map>>,
    namespace: &'a str,
}

/// A node, as clients are told of it.
#[derive(Clone)]
pub struct Member {
    pub node: NodeId,
    pub host: String,
    pub port: u16,
    pub is_up: bool,
}

impl Service {
    pub(super) fn placement(&self) -> Placement<'_> {
        let (namespace, cluster) = (self.namespace(), self.cluster.as_ref());
        Placement {
            me: cluster.map_or_else(|| NodeId(namespace.store().id().0 as u64), |it| it.me),
            map: cluster.map(|it| it.map()),
            namespace: namespace.name(),
        }
    }
}

impl Placement<'_> {
    /// Goes up whenever anything moves.
    pub fn version(&self) -> u64 {
        self.map.as_ref().map_or(0, |map| map.version)
    }

    /// `None` on a lone node too.
    pub fn shard(&self, partition: usize) -> Option<&Shard> {
        Some(self.map.as_ref()?.namespaces.get(self.namespace)?.shard_of(partition))
    }

    /// It may be down. There is none until the cluster has laid the namespace out.
    pub fn master(&self, partition: usize) -> Option<NodeId> {
        match self.map {
            Some(_) => self.shard(partition).map(|shard| shard.master),
            None => Some(self.me),
        }
    }

    pub fn is_mine(&self, partition: usize) -> bool {
        self.master(partition) == Some(self.me)
    }

    /// Those that this node is master of.
    pub fn mine(&self) -> Partitions {
        (0..PARTITIONS as u16).filter(|it| self.is_mine(usize::from(*it))).collect()
    }

    /// Changes whenever a partition's master is appointed.
    pub fn epoch(&self, partition: usize) -> u64 {
        self.shard(partition).map_or(0, |shard| shard.epoch)
    }

    /// The nodes that serve the namespace, in order. A lone node is known by `own_address`.
    pub fn members(&self, own_address: SocketAddr) -> Vec<Member> {
        let Some(map) = &self.map else {
            let host = own_address.ip().to_canonical().to_string();
            return vec![Member { node: self.me, host, port: own_address.port(), is_up: true }];
        };
        map.nodes.keys().filter_map(|node| self.member(*node)).collect()
    }

    /// A node of the cluster, if it serves the namespace.
    pub fn member(&self, node: NodeId) -> Option<Member> {
        let map = self.map.as_ref()?;
        let address = map.nodes.get(&node)?.addresses.redis.get(self.namespace)?;
        let (host, port) = address.rsplit_once(':')?;
        let host = host.trim_matches(['[', ']']).to_owned();
        Some(Member { node, host, port: port.parse().ok()?, is_up: map.is_up(node) })
    }

    /// The other nodes that have every acknowledged write of a partition.
    pub fn replicas(&self, partition: usize) -> impl Iterator<Item = NodeId> {
        let shard = self.shard(partition).into_iter();
        shard.flat_map(|shard| shard.in_sync().filter(|node| *node != shard.master))
    }
}

impl Member {
    /// In Redis's form, of 40 hex digits.
    pub fn id(&self) -> String {
        format!("{:040x}", self.node.0)
    }

    /// As Redis writes it, with no brackets even for IPv6.
    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}
