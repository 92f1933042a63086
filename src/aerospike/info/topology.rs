//! What clients are told about the nodes and their partitions, worked out once for each map.

use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use parking_lot::Mutex;

use crate::aerospike::Service;
use crate::cluster::map::{Addresses, Layout, Map, Node, NodeId};
use crate::record::PARTITIONS;

/// A bit for each partition, the high bit first.
type Bitmap = [u8; PARTITIONS / 8];

/// The answers that clients poll for. A request takes all of its answers from one of these, so a
/// client cannot store an old answer under a new generation, and then never ask again.
#[derive(Default)]
pub struct Topology {
    /// The map's. On a lone node, how many namespaces follow the first.
    version: u64,
    /// Whether this run of the node is in the cluster, or has been.
    pub was_admitted: bool,
    /// Whether it has been, and is now down or removed.
    pub has_left: bool,
    /// This node's, if it is in a cluster.
    pub addresses: Option<ClientAddresses>,
    pub peers: Polled<Vec<(NodeId, ClientAddresses)>>,
    /// The answer to `replicas`.
    pub replicas: Polled<String>,
    pub racks: Polled<Racks>,
}

/// An answer, and the number by which clients tell that it has changed.
#[derive(Default)]
pub struct Polled<T> {
    pub answer: T,
    pub generation: u32,
}

#[derive(Clone, PartialEq)]
pub struct ClientAddresses {
    pub standard: String,
    pub alternate: String,
}

#[derive(Default, PartialEq)]
pub struct Racks {
    /// The answer to `rack-ids`.
    pub own: String,
    /// The answer to `racks:`.
    pub all: String,
}

/// The latest [`Topology`].
#[derive(Default)]
pub struct Cache(Mutex<Option<Arc<Topology>>>);

impl Cache {
    pub fn get(&self, service: &Service) -> Arc<Topology> {
        let mut latest = self.0.lock();
        let cluster = service.cluster.as_ref().map(|cluster| (cluster, cluster.map()));
        let version = match &cluster {
            Some((_, map)) => map.version,
            None => service.namespaces().skip(1).count() as u64,
        };
        let previous = latest.as_deref();
        let topology = match (&*latest, cluster) {
            (Some(latest), _) if latest.version == version => return Arc::clone(latest),
            (_, Some((it, map))) => Topology::of_cluster(&map, it.me, it.incarnation, previous),
            (_, None) => Topology::of_lone_node(service, version, previous),
        };
        Arc::clone(latest.insert(Arc::new(topology)))
    }
}

impl<T: PartialEq> Polled<T> {
    /// A map's version is higher after a restart, so a generation is not reused then either.
    fn new(answer: T, version: u64, previous: Option<&Self>) -> Self {
        let unchanged = previous.filter(|it| it.answer == answer).map(|it| it.generation);
        // Clients parse it as a signed 32-bit number.
        Self { answer, generation: unchanged.unwrap_or(version as u32 & i32::MAX as u32) }
    }
}

impl From<&Addresses> for ClientAddresses {
    fn from(addresses: &Addresses) -> Self {
        let alternate = addresses.aerospike_alternate.as_ref().unwrap_or(&addresses.aerospike);
        Self { standard: addresses.aerospike.clone(), alternate: alternate.clone() }
    }
}

impl Topology {
    fn of_lone_node(service: &Service, version: u64, previous: Option<&Self>) -> Self {
        let names = || service.namespaces().map(|(namespace, _)| namespace.name());
        let replicas = join(names().map(|name| replicas_entry(name, &[[0xff; _]])), ";");
        let racks = Racks::new(names, 0, &[(0, vec![service.node.name.clone()])].into());
        Self {
            version,
            was_admitted: true,
            replicas: Polled::new(replicas, version, previous.map(|it| &it.replicas)),
            racks: Polled::new(racks, version, previous.map(|it| &it.racks)),
            ..Self::default()
        }
    }

    fn of_cluster(map: &Map, me: NodeId, incarnation: u64, previous: Option<&Self>) -> Self {
        let is_member = map.knows(me, incarnation);
        let own = map.nodes.get(&me).filter(|node| node.incarnation == incarnation);
        let was_admitted = own.is_some() || previous.is_some_and(|it| it.was_admitted);

        let peers = data_nodes(map).filter(|&(id, _)| id != me);
        let peers = peers.map(|(id, node)| (id, (&node.addresses).into())).collect();
        let entry = |(name, layout)| {
            replicas_entry(name, &claims(map, layout, Some(me).filter(|_| is_member)))
        };
        let replicas = join(layouts(map).map(entry), ";");
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for (id, node) in data_nodes(map) {
            members.entry(node.rack).or_default().push(id.to_string());
        }
        let names = || layouts(map).map(|(name, _)| name);
        let racks = Racks::new(names, own.map_or(0, |node| node.rack), &members);
        Self {
            version: map.version,
            was_admitted,
            has_left: was_admitted && !is_member,
            addresses: own.map(|node| (&node.addresses).into()),
            peers: Polled::new(peers, map.version, previous.map(|it| &it.peers)),
            replicas: Polled::new(replicas, map.version, previous.map(|it| &it.replicas)),
            racks: Polled::new(racks, map.version, previous.map(|it| &it.racks)),
        }
    }
}

impl Racks {
    fn new<'a, Names: Iterator<Item = &'a str>>(
        namespaces: impl Fn() -> Names,
        own: u32,
        members: &BTreeMap<u32, Vec<String>>,
    ) -> Self {
        let racks = members.iter().map(|(rack, nodes)| format!("rack_{rack}={}", nodes.join(",")));
        let racks = join(racks, ":");
        Self {
            own: join(namespaces().map(|name| format!("{name}:{own}")), ";"),
            all: join(namespaces().map(|name| format!("ns={name}:{racks}")), ";"),
        }
    }
}

/// The nodes that clients should know of.
pub fn data_nodes(map: &Map) -> impl Iterator<Item = (NodeId, &Node)> {
    let all = map.nodes.iter().map(|(&id, node)| (id, node));
    all.filter(|&(id, node)| !node.is_witness && map.is_up(id))
}

/// The namespaces that are for Aerospike clients.
pub fn layouts(map: &Map) -> impl Iterator<Item = (&str, &Layout)> {
    let all = map.namespaces.iter().map(|(name, layout)| (name.as_str(), layout));
    all.filter(|(_, layout)| layout.shape.redis_mode.is_none())
}

/// The partitions in which a node has each rank.
///
/// A client forgets all nodes' claims to a rank when one node leaves that rank out, so the number
/// of ranks does not follow the copies. And it keeps a claim until another replaces it, so the
/// master claims the ranks that have no replica.
fn claims(map: &Map, layout: &Layout, node: Option<NodeId>) -> Vec<Bitmap> {
    let mut ranks = vec![[0; _]; layout.shape.replication_factor.max(1).into()];
    for (number, shard) in layout.shards.iter().enumerate() {
        let replicas = shard.in_sync().filter(|&it| it != shard.master && map.is_up(it));
        let holders = iter::once(shard.master).chain(replicas).chain(iter::repeat(shard.master));
        for (bitmap, _) in ranks.iter_mut().zip(holders).filter(|(_, it)| Some(*it) == node) {
            for partition in layout.shape.partitions_of(number) {
                bitmap[partition / 8] |= 0x80 >> (partition % 8);
            }
        }
    }
    ranks
}

/// The regime is 0, since any other makes clients change how they retry, for good.
fn replicas_entry(namespace: &str, ranks: &[Bitmap]) -> String {
    let bitmaps = join(ranks.iter().map(|bitmap| BASE64_STANDARD.encode(bitmap)), ",");
    format!("{namespace}:0,{},{bitmaps}", ranks.len())
}

pub fn join(items: impl Iterator<Item = String>, separator: &str) -> String {
    items.collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::map::{Presence, Replica, Shape, Shard, Standing};

    const A: NodeId = NodeId(0xA);
    const B: NodeId = NodeId(0xB);
    const DOWN: Presence = Presence::Down { since_ms: 0 };

    /// A and B are each master of half of `test`, and replica of the other half. C is a witness.
    fn map() -> Map {
        let node = |id: NodeId| Node {
            incarnation: 1,
            addresses: Addresses { aerospike: format!("{id}:3000"), ..Addresses::default() },
            rack: id.0 as u32,
            is_witness: id != A && id != B,
            ..Node::default()
        };
        let shard = |master| Shard {
            version: 1,
            epoch: 1,
            master,
            copies: [A, B].map(|node| Replica { node, standing: Standing::InSync })[..].into(),
            successor: None,
            wanted: [A, B][..].into(),
        };
        let shape = Shape { redis_mode: None, shards: 2, replication_factor: 2, min_in_sync: 1 };
        Map {
            version: 7,
            nodes: [A, B, NodeId(0xC)].map(|id| (id, node(id))).into(),
            namespaces: [("test".into(), Layout::new(shape, vec![shard(A), shard(B)]))].into(),
            ..Map::default()
        }
    }

    /// The answer to `replicas`, given the byte that fills each half of each rank.
    fn replicas(ranks: [[u8; 2]; 2]) -> String {
        let bitmap = |halves: [u8; 2]| std::array::from_fn(|byte| halves[byte / 256]);
        replicas_entry("test", &ranks.map(bitmap))
    }

    fn generations(it: &Topology) -> [u32; 3] {
        [it.peers.generation, it.replicas.generation, it.racks.generation]
    }

    #[test]
    fn a_master_claims_the_rank_of_a_replica_that_is_gone() {
        let mut map = map();
        let before = Topology::of_cluster(&map, A, 1, None);
        assert_eq!(before.replicas.answer, replicas([[0xff, 0], [0, 0xff]]));
        assert_eq!(Vec::from_iter(before.peers.answer.iter().map(|(id, _)| *id)), [B]);
        assert_eq!(before.racks.answer.all, "ns=test:rack_10=A:rack_11=B");

        map.nodes.get_mut(&B).unwrap().presence = DOWN;
        let after = Topology::of_cluster(&map, A, 1, Some(&before));
        assert_eq!(after.replicas.answer, replicas([[0xff, 0], [0xff, 0xff]]));
        assert!(after.peers.answer.is_empty());
    }

    #[test]
    fn a_generation_changes_only_with_its_answer_and_fits_31_bits() {
        let mut map = map();
        let first = Topology::of_cluster(&map, A, 1, None);
        map.version = (1 << 31) + 9;
        map.namespaces.get_mut("test").unwrap().shards[0].master = B;
        let second = Topology::of_cluster(&map, A, 1, Some(&first));
        assert_eq!((generations(&first), generations(&second)), ([7, 7, 7], [7, 9, 7]));
    }

    #[test]
    fn a_node_claims_nothing_before_it_is_admitted_or_after_it_has_left() {
        let (mut map, nothing) = (map(), replicas([[0; 2]; 2]));
        let restarted = Topology::of_cluster(&map, A, 2, None);
        assert!(!restarted.was_admitted && !restarted.has_left);
        assert_eq!(restarted.replicas.answer, nothing);

        map.nodes.get_mut(&A).unwrap().presence = DOWN;
        let left = Topology::of_cluster(&map, A, 1, None);
        assert!(left.was_admitted && left.has_left);
        assert_eq!(left.replicas.answer, nothing);
    }
}
