//! The steps that one shard can take. Each takes the version of the map that it is part of.

use super::balance::lot;
use super::roster::{Fitness, Roster};
use super::{NodeId, Replica, Shard, Standing, Wish};

impl Shard {
    /// Whether every copy that had all acknowledged writes is gone.
    pub fn is_lost(&self) -> bool {
        self.in_sync().next().is_none()
    }

    /// Whether it lists a node, and has no copy in sync on any other.
    pub fn depends_on(&self, node: NodeId) -> bool {
        self.standing(node).is_some() && self.in_sync().all(|it| it == node)
    }

    pub(super) fn is_in_sync(&self, node: NodeId) -> bool {
        self.standing(node) == Some(Standing::InSync)
    }

    /// Whether every copy that is wanted is in sync and working.
    pub(super) fn is_in_place(&self, roster: &Roster) -> bool {
        self.wanted.iter().all(|it| self.is_in_sync(*it) && roster.works(*it))
    }

    /// Lists a node, if it is not yet.
    pub(super) fn set_standing(&mut self, node: NodeId, standing: Standing) {
        match self.copies.iter_mut().find(|it| it.node == node) {
            Some(copy) => copy.standing = standing,
            None => self.copies.push(Replica { node, standing }),
        }
    }

    fn appoint(&mut self, master: NodeId, version: u64) {
        (self.master, self.successor, self.epoch, self.version) = (master, None, version, version);
    }

    /// Grants its master's wish, if that is safe.
    pub(super) fn consider(&mut self, wish: Wish, roster: &Roster, version: u64) {
        self.version = version;
        if !self.is_in_sync(self.master) || !roster.works(self.master) {
            return;
        }
        match wish {
            Wish::Admit(node) if roster.works(node) => self.admit(node),
            Wish::Demote(node) if node != self.master && self.is_in_sync(node) => {
                self.set_standing(node, Standing::Lagging);
            }
            Wish::HandOver => self.successor.into_iter().for_each(|it| self.appoint(it, version)),
            Wish::Admit(_) | Wish::Demote(_) => {}
        }
    }

    fn admit(&mut self, node: NodeId) {
        let Some(standing) = self.standing(node) else { return };
        // It may become master, and it does not know what those that lag have missed.
        if standing == Standing::Joining {
            let lagging = self.copies.iter_mut().filter(|it| it.standing == Standing::Lagging);
            lagging.for_each(|it| it.standing = Standing::Joining);
        }
        self.set_standing(node, Standing::InSync);
    }

    /// A node that it lists has gone down, or its store has failed. The copy stays in sync unless
    /// another is sure to outlive it, so that of nodes that die together any one can go on.
    pub(super) fn go_on_without(&mut self, node: NodeId, roster: &Roster, version: u64) {
        self.version = version;
        if self.is_in_sync(node) && self.in_sync().any(|it| roster.fitness(it) == Fitness::Fit) {
            self.set_standing(node, Standing::Lagging);
        }
    }

    /// A node that it lists has started again, or is heard again after being taken for down.
    pub(super) fn welcome(&mut self, node: NodeId, version: u64) {
        self.version = version;
        if self.master == node {
            self.appoint(node, version);
        }
    }

    /// A node that it lists is no longer a member.
    pub(super) fn forget(&mut self, node: NodeId, version: u64) {
        self.version = version;
        self.copies.retain(|it| it.node != node);
        if self.wanted.contains(&node) {
            self.wanted.retain(|it| *it != node);
            let spare = self.copies.iter().find(|it| !self.wanted.contains(&it.node));
            self.wanted.extend(spare.map(|it| it.node));
        }
    }

    /// Goes on from the best copy that is left, or from nothing. The others will be made like it,
    /// so one with more in it is worth waiting for, unless it `is_volatile`.
    pub(super) fn accept_loss(&mut self, roster: &Roster, is_volatile: bool, version: u64) {
        let best = roster.members().max_by_key(|&node| {
            let (standing, works) = (self.standing(node), roster.works(node));
            let lasts = standing.is_some() && (works || !is_volatile);
            let lags = lasts && standing == Some(Standing::Lagging);
            (lags, lasts && roster.has_records(node), works, lasts, node == self.master)
        });
        let Some(best) = best else { return };
        self.copies.iter_mut().for_each(|it| it.standing = Standing::Joining);
        self.set_standing(best, Standing::InSync);
        if self.wanted.is_empty() {
            self.wanted.push(best);
        }
        self.appoint(best, version);
    }

    /// Takes every step towards `wanted` that needs no word from its master.
    pub(super) fn advance(&mut self, number: usize, roster: &Roster, version: u64) {
        let before = self.clone();
        for &node in before.wanted.iter().filter(|it| before.standing(**it).is_none()) {
            self.set_standing(node, Standing::Joining);
        }
        self.fail_over(number, roster, version);
        if roster.is_single_shard
            && let Some(place) = self.wanted.iter().position(|it| *it == self.master)
        {
            self.wanted.swap(0, place);
        }
        // A node deletes what it is not listed for.
        if self.is_in_place(roster) {
            self.copies.retain(|it| it.node == self.master || self.wanted.contains(&it.node));
        }
        self.successor = self.next_master(number, roster);
        if *self != before {
            self.version = version;
        }
    }

    fn fail_over(&mut self, number: usize, roster: &Roster, version: u64) {
        let is_in_sync = self.is_in_sync(self.master);
        if !(is_in_sync && roster.works(self.master))
            && let Some(heir) = self.heir(number, roster)
            && (!is_in_sync || roster.can_lead(heir))
        {
            self.appoint(heir, version);
        }
    }

    /// The copy that a working master should hand over to now.
    fn next_master(&self, number: usize, roster: &Roster) -> Option<NodeId> {
        let next = match roster.fitness(self.master) {
            Fitness::Absent | Fitness::Out => None,
            Fitness::Leaving => self.heir(number, roster),
            Fitness::Quiet | Fitness::Fit => self.wanted.first().copied(),
        };
        next.filter(|it| *it != self.master && self.is_in_sync(*it) && roster.can_lead(*it))
    }

    /// The best other copy in sync. Lots among equals spread one node's shards over the rest.
    fn heir(&self, number: usize, roster: &Roster) -> Option<NodeId> {
        self.in_sync().filter(|it| *it != self.master).max_by_key(|node| {
            let is_first = self.wanted.first() == Some(node);
            (roster.fitness(*node), is_first, self.wanted.contains(node), lot(node.0, number))
        })
    }
}
