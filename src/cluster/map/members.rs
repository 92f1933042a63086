//! Nodes that stop, are drained or are taken out, and the losses that the operator accepts.

use bytesize::ByteSize;

use super::placement::{Basis, Plan};
use super::roster::{Fitness, Roster};
use super::{Map, Node, NodeId, Presence, Refusal, Shard};

impl Map {
    /// How many shards, of all namespaces, pass a test.
    pub fn count_shards(&self, test: impl Fn(&Shard) -> bool) -> usize {
        self.namespaces.values().flat_map(|it| &it.shards).filter(|it| test(it)).count()
    }

    fn member(&self, id: NodeId) -> Result<&Node, Refusal> {
        self.nodes.get(&id).ok_or_else(|| Refusal(format!("node {id} is not a member")))
    }

    pub(super) fn leave(&mut self, id: NodeId, incarnation: u64) {
        if self.knows(id, incarnation) {
            self.change(|map| {
                map.nodes.entry(id).and_modify(|it| it.presence = Presence::Leaving);
            });
        }
    }

    pub(super) fn drain(&mut self, id: NodeId, is_draining: bool) -> Result<(), Refusal> {
        let node = Node { is_draining, ..self.member(id)?.clone() };
        let mut nodes = self.nodes.clone();
        nodes.insert(id, node);
        let affected = self.namespaces.iter().filter(|it| is_draining && self.accepts(id, it.0));
        for (name, layout) in affected {
            let refuse = |why| Refusal(format!("node {id} cannot be drained: {why}"));
            let basis = Basis::new(&nodes, name, &layout.shape);
            let (left, needed) = (basis.holders(), usize::from(layout.shape.min_in_sync.max(1)));
            if left < needed {
                return Err(refuse(format!(
                    "that would leave {left} of the nodes that hold namespace {name}, whose \
                     min-in-sync is {needed}; add a node first"
                )));
            }
            if let Some(it) = Plan::new(name, layout, &basis).overflow(&nodes) {
                return Err(refuse(format!(
                    "node {} would hold about {} of namespace {name}, and stops writes at {}; add \
                     a node or delete records first",
                    it.node,
                    ByteSize(it.bytes),
                    ByteSize(it.limit_bytes)
                )));
            }
        }
        self.change(|map| map.nodes = nodes);
        Ok(())
    }

    pub(super) fn remove(&mut self, id: NodeId, accept_loss: bool) -> Result<(), Refusal> {
        let refuse = |why| Err(Refusal(format!("node {id} cannot be removed: {why}")));
        let is_up = self.member(id)?.is_up();
        let held = self.count_shards(|it| it.standing(id).is_some());
        let at_risk = self.count_shards(|it| it.depends_on(id));
        if self.nodes.len() == 1 {
            return refuse("it is the last member".into());
        } else if is_up && held > 0 {
            return refuse(format!("it is running and holds {held} shards; drain it first"));
        } else if at_risk > 0 && !accept_loss {
            return refuse(format!(
                "no other node is in sync for {at_risk} shards; start it again, or give \
                 --accept-loss to lose what only it has"
            ));
        } else if at_risk > 0
            && self.nodes.iter().any(|(other, it)| *other != id && !it.stale_stores.is_empty())
        {
            return refuse("another node waits for its own devices; settle that first".into());
        }
        self.change(|map| map.expel(&[id]));
        Ok(())
    }

    pub(super) fn abandon(&mut self, ids: &[NodeId]) -> Result<(), Refusal> {
        if self.nodes.keys().all(|it| ids.contains(it)) {
            return Err(Refusal("that would leave the cluster no member".into()));
        }
        self.change(|map| {
            map.take_stale_stores();
            map.expel(ids);
            map.accept_loss();
        });
        Ok(())
    }

    /// Takes nodes out, and accepts the loss of what only they had.
    fn expel(&mut self, ids: &[NodeId]) {
        self.nodes.retain(|id, _| !ids.contains(id));
        self.removed.extend(ids);
        self.namespaces.retain(|name, layout| {
            let roster = Roster::new(&self.nodes, name, &layout.shape, &[]);
            let mut is_orphaned = false;
            for shard in &mut layout.shards {
                if shard.copies.iter().any(|it| ids.contains(&it.node)) {
                    ids.iter().for_each(|id| shard.forget(*id, self.version));
                    if shard.is_lost() {
                        shard.accept_loss(&roster, false, self.version);
                        is_orphaned = roster.is_empty();
                    }
                }
            }
            !is_orphaned
        });
    }

    /// A copy in a store that its node no longer has counts as lost, and a namespace that no node
    /// has is forgotten.
    pub(super) fn accept_loss(&mut self) {
        self.take_stale_stores();
        self.namespaces.retain(|name, layout| {
            let roster = Roster::new(&self.nodes, name, &layout.shape, &[]);
            for shard in &mut layout.shards {
                if shard.in_sync().all(|it| roster.fitness(it) == Fitness::Absent) {
                    shard.accept_loss(&roster, false, self.version);
                }
            }
            !roster.is_empty()
        });
    }
}
