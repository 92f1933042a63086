//! Nodes that join or come back, and whether their stores can be trusted.

use std::collections::BTreeMap;

use super::roster::Roster;
use super::{Map, Node, NodeId, Refusal, Registration, Shard, Standing, StoreState};
use crate::record::PARTITIONS;

impl Map {
    pub(super) fn found(id: u128, founders: &[Registration]) -> Result<Self, Refusal> {
        let mut map = Self { id, ..Self::default() };
        for founder in founders {
            map.vet(founder)?;
            map.record(founder);
        }
        map.change(|_| {});
        Ok(map)
    }

    pub(super) fn register(&mut self, registration: &Registration) -> Result<(), Refusal> {
        self.vet(registration)?;
        let (id, mut registration) = (registration.node, registration.clone());
        let must_wait = |name: &String, store: &mut StoreState| {
            let node = self
                .nodes
                .get(&id)
                .filter(|it| it.known_store(registration.incarnation, name, store).is_none());
            let recorded = node.and_then(|it| it.last_store(name));
            let mut shards = self.namespaces.get(name).into_iter().flat_map(|it| &it.shards);
            recorded.is_some_and(|it| !it.is_volatile && !store.continues(it))
                && shards.any(|it| it.depends_on(id))
        };
        let stale_stores = registration.stores.extract_if(.., must_wait).collect();
        self.change(|map| {
            let before = map.nodes.get(&id).cloned();
            map.record(&registration);
            map.nodes.entry(id).and_modify(|it| it.stale_stores = stale_stores);
            if let Some(before) = before {
                map.welcome(&registration, &before);
            }
        });
        Ok(())
    }

    /// Gives up on the stores that stale ones stand in for.
    pub(super) fn take_stale_stores(&mut self) {
        for (&id, node) in &mut self.nodes {
            for (name, store) in std::mem::take(&mut node.stale_stores) {
                for shard in
                    self.namespaces.get_mut(&name).into_iter().flat_map(|it| it.shards_on(id))
                {
                    shard.welcome(id, self.version);
                    shard.set_standing(id, Standing::Joining);
                }
                node.former_stores.remove(&name);
                node.stores.insert(name, store);
            }
        }
    }

    fn vet(&self, registration: &Registration) -> Result<(), Refusal> {
        let Registration { node: id, addresses, stores, .. } = registration;
        let refuse = |why: &str| Err(Refusal(format!("node {id} at {} {why}", addresses.fabric)));
        if self.removed.contains(id) {
            return refuse(
                "was removed from the cluster; to add it as a new node, empty its work directory \
                 and its devices",
            );
        }
        for (name, store) in stores {
            let shards = usize::from(store.shape.shards);
            if !shards.is_power_of_two() || shards > PARTITIONS {
                return refuse(&format!("has namespace {name} in {shards} shards"));
            }
            if let Some(why) = self.danger_to_records(*id, name, store.id, store.objects) {
                return refuse(&format!("has records in namespace {name}, {why}"));
            }
        }
        Ok(())
    }

    /// Why taking a store in would destroy records that may exist nowhere else, if it would.
    pub fn danger_to_records(
        &self,
        id: NodeId,
        name: &str,
        store: u128,
        objects: u64,
    ) -> Option<String> {
        let had_it = |node: &Node| node.last_store(name).is_some_and(|it| it.id == store);
        if objects == 0 || self.nodes.get(&id).is_some_and(had_it) {
            return None;
        }
        let Some(layout) = self.namespaces.get(name) else {
            let has_records = |node: &Node| node.stores.get(name).is_some_and(|it| it.objects > 0);
            let (other, _) = self.nodes.iter().find(|it| *it.0 != id && has_records(it.1))?;
            return Some(format!(
                "and so has node {other}; only one may bring records to a cluster, so back the \
                 others up, empty their devices, and restore into the cluster"
            ));
        };
        let roster = Roster::new(&self.nodes, name, &layout.shape, &[]);
        let needs = |shard: &Shard, owner| {
            shard.standing(owner).is_some()
                && !shard.in_sync().any(|it| it != owner && roster.works(it))
        };
        match self.nodes.iter().find(|(_, node)| had_it(node)) {
            Some((owner, _)) => layout.shards.iter().any(|it| needs(it, *owner)).then(|| {
                format!(
                    "on the devices of node {owner}, which may be the only copy of some; start it \
                     with that node's work directory"
                )
            }),
            None => Some(
                "which the cluster already has, so joining would destroy them; back them up if \
                 they matter, empty its devices, and start it again"
                    .into(),
            ),
        }
    }

    fn record(&mut self, registration: &Registration) {
        let Registration { node: id, incarnation, addresses, rack, is_witness, stores } =
            registration.clone();
        let mut node = Node {
            incarnation,
            addresses,
            rack,
            is_witness,
            stores: if is_witness { BTreeMap::new() } else { stores },
            ..Node::default()
        };
        if let Some(before) = self.nodes.remove(&id) {
            node.inherit(before);
        }
        self.nodes.insert(id, node);
    }

    /// Tells the shards of a member that is no longer down, or has opened its stores anew.
    fn welcome(&mut self, registration: &Registration, before: &Node) {
        let &Registration { node: id, incarnation, ref stores, .. } = registration;
        for (name, layout) in &mut self.namespaces {
            // A reload, too, can open one.
            let opened =
                stores.get(name).filter(|it| before.known_store(incarnation, name, it).is_none());
            if opened.is_none() && before.is_running(incarnation) {
                continue;
            }
            let recorded = before.last_store(name);
            let is_stale = opened.is_some_and(|new| !recorded.is_some_and(|it| new.continues(it)));
            let is_volatile = recorded.is_some_and(|it| it.is_volatile);
            let roster = Roster::new(&self.nodes, name, &layout.shape, &[]);
            for shard in layout.shards_on(id) {
                shard.welcome(id, self.version);
                if is_stale {
                    shard.set_standing(id, Standing::Joining);
                    if is_volatile && shard.is_lost() {
                        shard.accept_loss(&roster, true, self.version);
                    }
                }
            }
        }
    }
}

impl Node {
    fn is_running(&self, incarnation: u64) -> bool {
        self.incarnation == incarnation && self.is_up()
    }

    /// The record of a store, if this run of the node has registered it before.
    fn known_store(&self, incarnation: u64, name: &str, store: &StoreState) -> Option<&StoreState> {
        self.stores.get(name).filter(|it| self.incarnation == incarnation && it.id == store.id)
    }

    /// Keeps what the map knew of it that a registration does not say.
    fn inherit(&mut self, before: Self) {
        self.is_draining = before.is_draining;
        if before.is_running(self.incarnation) {
            self.presence = before.presence;
        }
        // It gives its stores as it found them at start-up, which is older news.
        for (name, store) in &mut self.stores {
            if let Some(recorded) = before.known_store(self.incarnation, name, store) {
                *store = StoreState { shape: store.shape.clone(), ..recorded.clone() };
            }
        }
        let all = before.former_stores.into_iter().chain(before.stores);
        self.former_stores = all.filter(|(name, _)| !self.stores.contains_key(name)).collect();
    }
}

impl StoreState {
    /// Whether a store that has just been opened has all that its `recorded` run had.
    fn continues(&self, recorded: &Self) -> bool {
        self.id == recorded.id
            && self.earlier_run >= recorded.run
            && self.sequence >= recorded.sequence
            && !self.has_lost_writes
            && !self.is_volatile
    }
}
