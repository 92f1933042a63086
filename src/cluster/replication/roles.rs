//! Giving each shard the role that the map says.

use super::Replicated;
use super::shard::{Listing, Role, Session, Shard, Tenure};
use crate::cluster::map::{self, Layout, Map, NodeId, Standing};

impl Replicated {
    /// Stops serving at once whatever `map` takes away, and has the lanes see to the rest.
    /// `earlier` is the last map that it followed, if what that said of this node still holds.
    pub fn follow(&self, map: &Map, earlier: Option<&Map>) {
        let layout = self.layout_in(map);
        let members = |map: &Map| -> Vec<_> {
            let health =
                |it: &map::Node| it.stores.get(&self.name).map(|it| (it.is_full, it.has_failed));
            map.nodes
                .iter()
                .map(|(id, it)| (*id, it.incarnation, it.presence, health(it)))
                .collect()
        };
        let earlier =
            earlier.filter(|it| members(it) == members(map)).and_then(|it| self.layout_in(it));
        let unchanged = earlier.zip(layout).filter(|(old, new)| old.shape == new.shape);
        let has_changed = |number: &usize| {
            unchanged
                .is_none_or(|(old, new)| old.shards[*number].version != new.shards[*number].version)
        };
        for number in (0..self.shards.len()).filter(has_changed) {
            let shard = &mut *self.shards[number].lock();
            match layout {
                Some(layout) => self.take_role(number, shard, layout, map),
                None => {
                    shard.listing = None;
                    self.stand_by(number, shard);
                }
            }
        }
    }

    /// The namespace's, if this run of this node has a part in it.
    pub(super) fn layout_in<'a>(&self, map: &'a Map) -> Option<&'a Layout> {
        let me = self.local.me;
        let is_known = || map.nodes[&me].stores[&self.name].id == self.store.id().0;
        let is_admitted = map.knows(me, self.local.incarnation) && !self.store.awaits_time();
        let has_part = is_admitted && map.accepts(me, &self.name) && is_known();
        map.namespaces.get(&self.name).filter(|_| has_part)
    }

    /// The incarnation of a node, if it is up and its store takes writes.
    pub(super) fn fit_run(&self, node: NodeId, map: &Map) -> Option<u64> {
        let member = map.nodes.get(&node).filter(|_| map.is_up(node))?;
        member.stores.get(&self.name).filter(|it| !it.has_failed).map(|_| member.incarnation)
    }

    fn take_role(&self, number: usize, shard: &mut Shard, layout: &Layout, map: &Map) {
        let (me, entry) = (self.local.me, &layout.shards[number]);
        let map::Shard { version, epoch, master, .. } = *entry;
        let standing = entry.standing(me);
        let is_master = master == me && standing == Some(Standing::InSync);
        let is_surplus = standing.is_none() && entry.in_sync().next().is_some();
        shard.listing = Some(Listing { version, epoch, master, standing, is_surplus });
        match &shard.role {
            Role::Master(tenure) if is_master && tenure.entry.epoch == entry.epoch => {}
            _ if is_master => {
                let tenure = Tenure::new(entry.clone(), self.local.leases.now_ms());
                self.change_role(number, shard, Role::Master(tenure.into()));
            }
            // Even if it is no longer listed, since the master may not know that yet.
            Role::Replica(following) if following.epoch == entry.epoch => {}
            Role::Surplus(_) if is_surplus => {}
            _ => self.stand_by(number, shard),
        }
        let Some(tenure) = shard.tenure() else { return };
        let is_full = |node| {
            map.nodes
                .get(&node)
                .and_then(|it| it.stores.get(&self.name))
                .is_some_and(|it| it.is_full)
        };
        tenure.entry = entry.clone();
        tenure.has_enough_copies = entry.in_sync().count() >= layout.shape.min_in_sync.into();
        tenure.has_full_replica = entry.in_sync().any(|node| node != me && is_full(node));
        tenure.troubles.retain(|it| entry.standing(it.node).is_some() && map.is_up(it.node));
        let holds = |session: &Session| {
            let is_as_it_began = |standing| {
                (standing, tenure.cause_for(standing)) == (session.standing, session.cause)
            };
            self.fit_run(session.node, map) == Some(session.incarnation)
                && entry
                    .standing(session.node)
                    .is_some_and(|it| session.is_agreed || is_as_it_began(it))
        };
        let over: Vec<_> =
            tenure.sessions.iter().filter(|it| !holds(it)).map(|it| it.number).collect();
        shard.end_sessions(number, &self.store, |session| over.contains(&session.number));
        self.refresh(number, shard.tenure().as_deref());
        self.inbox_of(number).attend_to(number);
    }

    /// Makes it neither a master nor a replica in session.
    pub(super) fn stand_by(&self, number: usize, shard: &mut Shard) {
        let is_surplus = shard.listing.is_some_and(|it| it.is_surplus);
        self.change_role(number, shard, if is_surplus { Role::Surplus(None) } else { Role::Idle });
        if is_surplus {
            self.inbox_of(number).attend_to(number);
        }
    }

    pub(super) fn change_role(&self, number: usize, shard: &mut Shard, role: Role) {
        shard.end_sessions(number, &self.store, |_| true);
        shard.ledger.unsettle(&self.store);
        match std::mem::replace(&mut shard.role, role) {
            Role::Master(_) => self.refresh(number, None),
            Role::Replica(following) if !following.is_mended => {
                for partition in self.partitions_of(number) {
                    self.store.keep_orphans(partition, false);
                    self.store.suspect_orphans(partition);
                }
            }
            _ => {}
        }
    }

    /// Opens or closes a shard's gates, with it locked, after a change in what their terms depend on.
    pub(super) fn refresh(&self, number: usize, tenure: Option<&Tenure>) {
        let terms = tenure.and_then(Tenure::terms);
        self.gates[self.partitions_of(number)]
            .iter()
            .for_each(|it| it.lock().terms.clone_from(&terms));
        self.changes.notify_waiters();
    }
}
