//! How much each member can be relied on for one namespace.

use std::collections::BTreeMap;

use super::{NodeId, Nodes, Presence, Shape};

/// From worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fitness {
    /// It is no member, or has no store that fits.
    Absent,
    /// It is down, or its store has failed.
    Out,
    /// It works, but is about to stop.
    Leaving,
    /// It works as far as is known, but the leader has not heard it lately.
    Quiet,
    /// It works.
    Fit,
}

/// The members whose stores fit a namespace.
pub(super) struct Roster {
    members: BTreeMap<NodeId, Member>,
    /// The namespace is one shard, so a change of master moves all its clients and evens nothing.
    pub is_single_shard: bool,
}

struct Member {
    fitness: Fitness,
    has_records: bool,
}

impl Roster {
    pub fn new(nodes: &Nodes, namespace: &str, shape: &Shape, quiet: &[NodeId]) -> Self {
        let members = nodes.iter().filter_map(|(id, node)| {
            let store = node.store(namespace, shape)?;
            let fitness = match node.presence {
                _ if store.has_failed => Fitness::Out,
                Presence::Down { .. } => Fitness::Out,
                Presence::Leaving => Fitness::Leaving,
                Presence::Up if quiet.contains(id) => Fitness::Quiet,
                Presence::Up => Fitness::Fit,
            };
            Some((*id, Member { fitness, has_records: store.objects > 0 }))
        });
        Self { members: members.collect(), is_single_shard: shape.shards == 1 }
    }

    pub fn members(&self) -> impl Iterator<Item = NodeId> {
        self.members.keys().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn fitness(&self, node: NodeId) -> Fitness {
        self.members.get(&node).map_or(Fitness::Absent, |it| it.fitness)
    }

    pub fn has_records(&self, node: NodeId) -> bool {
        self.members.get(&node).is_some_and(|it| it.has_records)
    }

    /// Whether it takes writes.
    pub fn works(&self, node: NodeId) -> bool {
        self.fitness(node) >= Fitness::Leaving
    }

    /// Whether it may be made a master.
    pub fn can_lead(&self, node: NodeId) -> bool {
        self.fitness(node) >= Fitness::Quiet
    }
}
