//! Counting how a namespace's shards are doing, for the operator.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::roster::{Fitness, Roster};
use super::{Layout, Map, NodeId, Shard, Standing};

/// How many of a namespace's shards are in each kind of trouble. Each counts only for its worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Troubles {
    /// Every copy that was in sync is gone.
    pub lost: usize,
    /// None of the copies in sync is on a node that can serve it.
    pub unavailable: usize,
    /// Too few are for writes to be accepted.
    pub below_min_in_sync: usize,
    /// Fewer are than there should be.
    pub degraded: usize,
}

/// What one node has of one namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holding {
    /// The shards that it is master of.
    pub masters: usize,
    /// Those that it is listed for, in sync or not.
    pub copies: usize,
    /// Those of them in which it has writes to catch up on.
    pub lagging: usize,
    /// Those that it is to be sent whole.
    pub joining: usize,
}

/// The state of one namespace, in numbers.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// How many members are to hold it for good.
    pub nodes: usize,
    /// What ails it.
    pub troubles: Troubles,
    /// By node.
    pub holdings: BTreeMap<NodeId, Holding>,
    /// The shards that have a copy to make or catch up, or a master to change, other than those
    /// that can only wait for a node to come back.
    pub shards_left: usize,
    /// An estimate of what is still to be sent for whole copies.
    pub bytes_left: u64,
    /// Every shard is in sync where it is wanted, under the master that it is to keep.
    pub is_settled: bool,
}

impl Map {
    /// Counts the shards of one of its namespaces.
    pub fn tally(&self, name: &str, layout: &Layout) -> Tally {
        let roster = Roster::new(&self.nodes, name, &layout.shape, &[]);
        let nodes = roster.members().filter(|it| !self.nodes[it].is_draining).count();
        let is_settled =
            layout.withheld_for.is_none() && layout.shards.iter().all(|it| it.is_settled(&roster));
        let mut tally = Tally { nodes, is_settled, ..Tally::default() };
        for shard in &layout.shards {
            let troubles = &mut tally.troubles;
            match shard.in_sync().filter(|it| roster.works(*it)).count() {
                0 if shard.in_sync().all(|it| roster.fitness(it) == Fitness::Absent) => {
                    troubles.lost += 1;
                }
                _ if !roster.works(shard.master) => troubles.unavailable += 1,
                it if it < layout.shape.min_in_sync.into() => troubles.below_min_in_sync += 1,
                it if it < nodes.min(layout.shape.replication_factor.into()) => {
                    troubles.degraded += 1;
                }
                _ => {}
            }
            tally.shards_left += usize::from(shard.is_moving(&roster));
            tally.holdings.entry(shard.master).or_default().masters += 1;
            for copy in &shard.copies {
                let holding = tally.holdings.entry(copy.node).or_default();
                holding.copies += 1;
                holding.lagging += usize::from(copy.standing == Standing::Lagging);
                holding.joining += usize::from(copy.standing == Standing::Joining);
            }
        }

        let shard_bytes = layout.shard_bytes(name, &self.nodes);
        for (node, holding) in tally.holdings.iter().filter(|it| roster.works(*it.0)) {
            // What it uses beyond its finished copies is what has arrived of the others.
            let finished = shard_bytes.saturating_mul((holding.copies - holding.joining) as u64);
            let arrived = self.nodes[node].stores[name].used_bytes.saturating_sub(finished);
            let joining = shard_bytes.saturating_mul(holding.joining as u64);
            tally.bytes_left = tally.bytes_left.saturating_add(joining.saturating_sub(arrived));
        }
        tally
    }
}

impl Shard {
    fn is_settled(&self, roster: &Roster) -> bool {
        self.wanted.first() == Some(&self.master)
            && self.successor.is_none()
            && self.is_in_place(roster)
    }

    fn is_moving(&self, roster: &Roster) -> bool {
        let is_due = |it: &NodeId| roster.works(*it) && !self.is_in_sync(*it);
        let has_work = self.successor.is_some() || self.wanted.iter().any(is_due);
        has_work && roster.works(self.master) && !self.is_lost()
    }
}
