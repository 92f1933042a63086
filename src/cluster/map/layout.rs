//! Keeping each namespace's layout in step with the members.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::placement::{Basis, Plan};
use super::roster::Roster;
use super::{Layout, Map, NodeId, Nodes, Replica, Shape, Shard, Standing};

impl Map {
    /// Draws every consequence of a change to the members, as part of the same version.
    pub(super) fn settle(&mut self, quiet: &[NodeId]) {
        self.write_off_replaced_nodes();
        self.namespaces.retain(|name, layout| layout.is_needed(name, &self.nodes));
        let names: BTreeSet<_> = self.nodes.values().flat_map(|it| it.stores.keys()).collect();
        for name in names {
            if !self.namespaces.contains_key(name)
                && let Some(layout) = Layout::first(name, &self.nodes, self.version)
            {
                self.namespaces.insert(name.clone(), layout);
            }
        }
        for (name, layout) in &mut self.namespaces {
            layout.adopt_agreed_settings(name, &self.nodes);
            layout.place(name, &self.nodes, self.version);
            let roster = Roster::new(&self.nodes, name, &layout.shape, quiet);
            for (number, shard) in layout.shards.iter_mut().enumerate() {
                shard.advance(number, &roster, self.version);
            }
        }
    }

    /// A node whose address another now has was wiped, and is not coming back.
    fn write_off_replaced_nodes(&mut self) {
        let (up, down): (Vec<_>, Vec<_>) = self.nodes.values_mut().partition(|it| it.is_up());
        for node in down {
            node.is_written_off |= up.iter().any(|it| it.addresses.fabric == node.addresses.fabric);
        }
    }

    pub(super) fn has_room_for_withheld_copies(&self) -> bool {
        self.namespaces.iter().filter(|it| it.1.withheld_for.is_some()).any(|(name, layout)| {
            let basis = Basis::new(&self.nodes, name, &layout.shape);
            Plan::new(name, layout, &basis).overflow(&self.nodes).is_none()
        })
    }
}

impl Layout {
    /// The layout of a namespace that has none. If several stores have records, it can have none.
    fn first(name: &str, nodes: &Nodes, version: u64) -> Option<Self> {
        let stores = || nodes.iter().filter_map(|(id, node)| Some((*id, node.stores.get(name)?)));
        let support = |shape: &Shape| stores().filter(|(_, it)| it.shape == *shape).count();
        let (master, store) =
            stores().min_by_key(|(_, it)| Reverse((it.objects > 0, support(&it.shape))))?;
        if stores().any(|(id, it)| id != master && it.objects > 0) {
            return None;
        }

        let in_sync = |node| Replica { node, standing: Standing::InSync };
        let (copies, wanted) = (SmallVec::new(), SmallVec::new());
        let shard = Shard { version, epoch: version, master, copies, successor: None, wanted };
        let mut layout = Self::new(store.shape.clone(), vec![shard; store.shape.shards.into()]);
        // Empty stores are all in sync, so the shards can start where they belong.
        if store.objects == 0 {
            layout.place(name, nodes, version);
        }
        for shard in &mut layout.shards {
            if shard.wanted.is_empty() {
                shard.wanted.push(master);
            }
            shard.master = shard.wanted[0];
            shard.copies = shard.wanted.iter().copied().map(in_sync).collect();
        }
        Some(layout)
    }

    /// One that no node has any longer is kept while there are records that it could bring back.
    fn is_needed(&self, name: &str, nodes: &Nodes) -> bool {
        nodes.values().any(|node| {
            node.store(name, &self.shape).is_some()
                || node.stale_stores.contains_key(name)
                || node.last_store(name).is_some_and(|it| it.objects > 0 && !it.is_volatile)
        })
    }

    fn adopt_agreed_settings(&mut self, name: &str, nodes: &Nodes) {
        let mut shapes = nodes.values().filter_map(|it| Some(&it.store(name, &self.shape)?.shape));
        if let Some(first) = shapes.next()
            && shapes.all(|it| it == first)
        {
            self.shape = first.clone();
        }
    }

    /// Works out where the shards are wanted, if what that depends on has changed.
    fn place(&mut self, name: &str, nodes: &Nodes, version: u64) {
        let basis = Basis::new(nodes, name, &self.shape);
        self.withheld_for = None;
        if basis == self.basis {
            return;
        }
        if basis.holders() > 0 {
            let plan = Plan::new(name, self, &basis);
            if let Some(overflow) = plan.overflow(nodes) {
                self.withheld_for = Some(overflow.node);
                return;
            }
            let places = plan.finish();
            for (shard, wanted) in self.shards.iter_mut().zip(places) {
                if shard.wanted != wanted {
                    (shard.wanted, shard.version) = (wanted, version);
                }
            }
        }
        self.basis = basis;
    }

    /// The shards that list a node.
    pub(super) fn shards_on(&mut self, node: NodeId) -> impl Iterator<Item = &mut Shard> {
        self.shards.iter_mut().filter(move |it| it.standing(node).is_some())
    }
}
