//! A node's share of its cluster, for statistics and polls.

use std::hash::{Hash, Hasher};

use siphasher::sip::SipHasher13;

use super::topology::{data_nodes, layouts};
use crate::aerospike::Service;
use crate::cluster::Cluster;
use crate::cluster::map::{Layout, Map, NodeId, Standing};
use crate::engine::Namespace;
use crate::record::PARTITIONS;

/// The cluster as one node sees it.
pub struct Membership {
    /// The data nodes that are up.
    pub size: usize,
    /// The same on nodes that agree on which those are.
    pub key: u64,
    /// Whether this node is one of them.
    pub has_integrity: bool,
    /// What it has yet to send or receive, in partitions.
    pub migrations: usize,
}

/// One namespace's. All but the first two count partitions.
#[derive(Default)]
pub struct Share {
    /// The nodes that are up and have the namespace.
    pub nodes: usize,
    pub replication_factor: usize,
    /// Counted once for each node that is to get them.
    pub to_send: usize,
    pub to_receive: usize,
    /// In the whole cluster, those without a master that is up.
    pub unavailable: usize,
}

impl Membership {
    pub fn of(service: &Service) -> Self {
        let Some(cluster) = &service.cluster else {
            return Self { size: 1, key: 0, has_integrity: true, migrations: 0 };
        };
        let (map, mut hasher) = (cluster.map(), SipHasher13::new());
        data_nodes(&map).for_each(|(id, node)| (id, node.incarnation).hash(&mut hasher));
        let shares = layouts(&map).map(|(name, it)| Share::within(&map, name, it, cluster.me));
        Self {
            size: data_nodes(&map).count(),
            // Aerospike's have 48 bits.
            key: hasher.finish() >> 16,
            has_integrity: map.knows(cluster.me, cluster.incarnation),
            migrations: shares.map(|it| it.to_send + it.to_receive).sum(),
        }
    }
}

impl Share {
    pub fn of(service: &Service, namespace: &str) -> Self {
        let Some(cluster) = &service.cluster else {
            return Self { nodes: 1, replication_factor: 1, ..Self::default() };
        };
        let map = cluster.map();
        let layout = map.namespaces.get(namespace);
        layout.map_or_else(Self::default, |it| Self::within(&map, namespace, it, cluster.me))
    }

    fn within(map: &Map, name: &str, layout: &Layout, me: NodeId) -> Self {
        let nodes = data_nodes(map).filter(|&(id, _)| map.accepts(id, name)).count();
        let replication_factor = nodes.min(layout.shape.replication_factor.into());
        let mut share = Self { nodes, replication_factor, ..Self::default() };
        for (number, shard) in layout.shards.iter().enumerate() {
            let partitions = layout.shape.partitions_of(number).len();
            let is_whole = |node| shard.standing(node) == Some(Standing::InSync);
            for &node in shard.wanted.iter().filter(|&&it| map.is_up(it) && !is_whole(it)) {
                share.to_send += partitions * usize::from(shard.master == me);
                share.to_receive += partitions * usize::from(node == me);
            }
            if !map.is_up(shard.master) || !is_whole(shard.master) {
                share.unavailable += partitions;
            }
        }
        share
    }
}

/// A node's records in one namespace, by its part in their partitions.
#[derive(Default)]
pub struct Objects {
    pub master: u64,
    pub replica: u64,
    /// In partitions that have moved away, and are about to be dropped.
    pub surplus: u64,
}

impl Objects {
    /// Visits every partition.
    pub fn count(cluster: &Cluster, namespace: &Namespace) -> Self {
        let (map, mut objects) = (cluster.map(), Self::default());
        let layout = map.namespaces.get(namespace.name());
        for partition in 0..PARTITIONS {
            *match layout.map(|it| it.shard_of(partition)) {
                Some(shard) if shard.master == cluster.me => &mut objects.master,
                Some(shard) if shard.standing(cluster.me).is_some() => &mut objects.replica,
                _ => &mut objects.surplus,
            } += namespace.store().objects_in(partition) as u64;
        }
        objects
    }
}

/// Whether this node serves none of the partitions of which its map makes it master. That map is
/// then likely to be out of date.
pub fn is_cut_off(service: &Service) -> bool {
    let Some(cluster) = &service.cluster else { return false };
    let (map, mut is_master) = (cluster.map(), false);
    for (namespace, _) in service.namespaces() {
        let Some(layout) = map.namespaces.get(namespace.name()) else { continue };
        let shards = layout.shards.iter().enumerate();
        for (number, _) in shards.filter(|(_, shard)| shard.master == cluster.me) {
            if namespace.serves(layout.shape.partitions_of(number).start) {
                return false;
            }
            is_master = true;
        }
    }
    is_master
}
