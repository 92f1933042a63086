//! Where a namespace's shards are wanted: first the copies, then the masters among them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::balance::{Balance, Offers, Price};
use super::{Layout, NodeId, Nodes, Shape, Shard, Standing};

/// All that a placement depends on, other than where the copies are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Basis {
    /// The nodes that are to hold copies, in order, each with its rack.
    holders: Vec<(NodeId, u32)>,
    /// Nodes that get no copies, but keep those that the holders are too few to replace.
    reserves: Vec<NodeId>,
    /// How many copies a shard is to have.
    copies: usize,
}

impl Basis {
    pub fn new(nodes: &Nodes, namespace: &str, shape: &Shape) -> Self {
        let mut basis = Self::default();
        let mut staying = 0;
        for (&id, node) in nodes {
            let Some(store) = node.store(namespace, shape) else { continue };
            staying += usize::from(!node.is_draining);
            if node.is_draining || node.is_written_off || store.has_failed {
                basis.reserves.push(id);
            } else {
                basis.holders.push((id, node.rack));
            }
        }
        let copies = staying.max(shape.min_in_sync.into()).min(shape.replication_factor.into());
        basis.copies = copies.max(1);
        if basis.holders.len() >= basis.copies {
            basis.reserves.clear();
        }
        basis
    }

    pub fn holders(&self) -> usize {
        self.holders.len()
    }

    fn index_of(&self, node: NodeId) -> Option<usize> {
        self.holders.binary_search_by_key(&node, |it| it.0).ok()
    }
}

/// A placement of which only each holder's share is known so far.
pub(super) struct Plan<'a> {
    namespace: &'a str,
    layout: &'a Layout,
    basis: &'a Basis,
    copies: Balance,
}

/// A node that a plan would take past stop-writes.
pub(super) struct Overflow {
    pub node: NodeId,
    pub bytes: u64,
    pub limit_bytes: u64,
}

impl<'a> Plan<'a> {
    pub fn new(namespace: &'a str, layout: &'a Layout, basis: &'a Basis) -> Self {
        let offers = layout.shards.iter().map(|shard| {
            // Of copies that are equally good, those that were wanted before come first.
            let spare =
                shard.copies.iter().map(|it| it.node).filter(|it| !shard.wanted.contains(it));
            let offer = |node| match shard.standing(node)? {
                Standing::InSync | Standing::Lagging => Some((basis.index_of(node)?, Price::Free)),
                Standing::Joining => Some((basis.index_of(node)?, Price::Begun)),
            };
            shard.wanted.iter().copied().chain(spare).filter_map(offer).collect()
        });
        let racks: Vec<_> = basis.holders.iter().map(|it| it.1).collect();
        let seats = basis.copies.min(racks.len());
        let copies = Balance::open(offers.collect(), &racks, seats, seed(namespace));
        Self { namespace, layout, basis, copies }
    }

    /// The first node that would be given more than it has room for, by estimate.
    pub fn overflow(&self, nodes: &Nodes) -> Option<Overflow> {
        let held = self.layout.copies_held();
        let shard_bytes = self.layout.shard_bytes(self.namespace, nodes);
        self.basis.holders.iter().zip(self.copies.shares()).find_map(|(&(node, _), &share)| {
            let limit_bytes = nodes.get(&node)?.stores.get(self.namespace)?.limit_bytes;
            let bytes = shard_bytes.saturating_mul(share as u64);
            let gains = share > held.get(&node).copied().unwrap_or(0);
            (gains && bytes > limit_bytes).then_some(Overflow { node, bytes, limit_bytes })
        })
    }

    /// For each shard, where it is wanted, the master first. There must be a holder.
    pub fn finish(self) -> Vec<SmallVec<[NodeId; 3]>> {
        let Self { namespace, layout, basis, copies } = self;
        let id = |index: usize| basis.holders[index].0;
        let rows = copies.solve();

        let offers = layout.shards.iter().zip(&rows).map(|(shard, row)| -> Offers {
            let price = |node| match node {
                _ if shard.wanted.first() == Some(&node) => Price::Free,
                _ if shard.master == node && !shard.is_lost() => Price::Begun,
                _ => Price::Full,
            };
            row.iter().map(|it| (*it, price(id(*it)))).collect()
        });
        let masters = Balance::closed(offers.collect(), basis.holders(), !seed(namespace)).solve();

        let wanted = |((shard, row), master): ((&Shard, _), SmallVec<[usize; 3]>)| {
            let replicas = SmallVec::into_iter(row).filter(|it| !master.contains(it));
            let holders = master.iter().copied().chain(replicas).map(id);
            let best_first = [Standing::InSync, Standing::Lagging, Standing::Joining];
            let reserves = best_first.into_iter().flat_map(|standing| {
                basis
                    .reserves
                    .iter()
                    .copied()
                    .filter(move |it| shard.standing(*it) == Some(standing))
            });
            holders.chain(reserves).take(basis.copies).collect()
        };
        layout.shards.iter().zip(rows).zip(masters).map(wanted).collect()
    }
}

impl Layout {
    /// How many shards each node has the records of.
    fn copies_held(&self) -> BTreeMap<NodeId, usize> {
        let mut held = BTreeMap::new();
        let copies = self.shards.iter().flat_map(|it| &it.copies);
        for copy in copies.filter(|it| it.standing != Standing::Joining) {
            *held.entry(copy.node).or_default() += 1;
        }
        held
    }

    /// An estimate of the device space that one copy of a shard takes.
    pub(super) fn shard_bytes(&self, namespace: &str, nodes: &Nodes) -> u64 {
        // A node that is down, or that is just filling or emptying, has misleading figures.
        let sample = |(id, copies): (NodeId, usize)| {
            let node = nodes.get(&id)?;
            Some((node.is_up(), copies as u64, node.last_store(namespace)?.used_bytes))
        };
        let best = self.copies_held().into_iter().filter_map(sample).max();
        best.map_or(0, |(_, copies, bytes)| bytes.div_ceil(copies))
    }
}

/// Keeps namespaces from all favouring the same nodes.
fn seed(namespace: &str) -> u64 {
    siphasher::sip::SipHasher13::new().hash(namespace.as_bytes())
}
