//! A map with a make-believe leader and masters.

mod failures;
mod placement;
mod registration;
mod walk;

use std::time::Duration;

use super::*;

const NS: &str = "test";
const POLICY: Policy =
    Policy { failure_timeout: Duration::from_millis(1200), repair_delay: Duration::from_secs(600) };
const A: NodeId = NodeId(1);
const B: NodeId = NodeId(2);
const C: NodeId = NodeId(3);
const D: NodeId = NodeId(4);

fn shape(shards: u16, replication_factor: u8) -> Shape {
    Shape { redis_mode: None, shards, replication_factor, min_in_sync: 1 }
}

/// A node at its first start, with one empty store.
fn newcomer(node: NodeId, shape: &Shape) -> Registration {
    let store = StoreState {
        shape: shape.clone(),
        id: node.0.into(),
        run: 1,
        earlier_run: 0,
        sequence: 0,
        has_lost_writes: false,
        is_volatile: false,
        has_failed: false,
        is_full: false,
        objects: 0,
        used_bytes: 0,
        limit_bytes: 1 << 40,
    };
    Registration {
        node,
        incarnation: 1,
        addresses: Addresses { fabric: format!("n{node}:3001"), ..Addresses::default() },
        rack: 0,
        is_witness: false,
        stores: [(NS.to_owned(), store)].into(),
    }
}

fn cluster(nodes: u64, shape: &Shape) -> Map {
    founded((1..=nodes).map(|it| newcomer(NodeId(it), shape)))
}

fn founded(founders: impl IntoIterator<Item = Registration>) -> Map {
    let mut map = Map::default();
    map.run(Command::Found { id: 7, founders: founders.into_iter().collect() });
    map
}

impl Registration {
    fn with(mut self, edit: impl FnOnce(&mut StoreState)) -> Self {
        edit(self.stores.get_mut(NS).unwrap());
        self
    }
}

impl Map {
    #[track_caller]
    fn run(&mut self, command: Command) {
        self.apply(&command).unwrap();
    }

    #[track_caller]
    fn refuses(&mut self, command: Command, words: &str) {
        let before = self.clone();
        let Refusal(why) = self.apply(&command).unwrap_err();
        assert!(why.contains(words), "{why}");
        assert!(*self == before);
    }

    fn shards(&self) -> &[Shard] {
        &self.namespaces[NS].shards
    }

    fn masters_on(&self, node: NodeId) -> usize {
        self.count_shards(|it| it.master == node)
    }

    fn copies_on(&self, node: NodeId) -> usize {
        self.count_shards(|it| it.standing(node).is_some())
    }

    fn standing_on(&self, node: NodeId, standing: Standing) -> usize {
        self.count_shards(|it| it.standing(node) == Some(standing))
    }

    /// The copies that are yet to be made.
    fn moves(&self) -> usize {
        self.nodes.keys().map(|it| self.standing_on(*it, Standing::Joining)).sum()
    }

    /// What a member would say if it were heard again.
    fn as_it_is(&self, node: NodeId) -> Registration {
        let Node { incarnation, addresses, rack, is_witness, mut stores, stale_stores, .. } =
            self.nodes[&node].clone();
        stores.extend(stale_stores);
        Registration { node, incarnation, addresses, rack, is_witness, stores }
    }

    /// What it would say after a restart with sound disks.
    fn restarted(&self, node: NodeId) -> Registration {
        let mut registration = self.as_it_is(node);
        registration.incarnation += 1;
        for store in registration.stores.values_mut() {
            store.earlier_run = store.run;
            (store.run, store.has_failed, store.has_lost_writes) = (store.run + 1, false, false);
        }
        registration
    }

    fn wiped(&self, node: NodeId) -> Registration {
        self.restarted(node).with(|it| (it.id, it.objects) = (it.id + 1000, 0))
    }

    fn all_heard(&self) -> Observations {
        let silences = self.nodes.keys().map(|it| (*it, Duration::ZERO)).collect();
        Observations { silences, ..Observations::default() }
    }

    /// Carries out what the leader proposes, which must leave it nothing more to propose.
    fn observe(&mut self, observations: &Observations) {
        self.steer(observations, POLICY).into_iter().for_each(|it| self.run(it));
        assert_eq!(self.steer(observations, POLICY), None);
    }

    fn silence(&mut self, silences_ms: &[(NodeId, u64)]) {
        let mut observations = self.all_heard();
        let silences = silences_ms.iter().map(|(id, ms)| (*id, Duration::from_millis(*ms)));
        observations.silences.extend(silences);
        self.observe(&observations);
    }

    fn kill(&mut self, node: NodeId) {
        self.silence(&[(node, 1200)]);
    }

    fn wait(&mut self, time: Duration) {
        self.observe(&Observations { now_ms: time.as_millis() as u64, ..self.all_heard() });
    }

    fn hear(&mut self, said: Registration, are_figures_due: bool) {
        let stores = [(said.node, said.stores)].into();
        self.observe(&Observations { stores, are_figures_due, ..self.all_heard() });
    }

    fn wish(&mut self, shard: u16, wish: Wish) {
        let version = self.shards()[usize::from(shard)].version;
        self.run(Command::Requests(vec![Request { namespace: NS.into(), shard, version, wish }]));
    }

    /// What each working master would ask next.
    fn wishes(&self) -> Vec<Request> {
        let mut requests = Vec::new();
        for (name, layout) in &self.namespaces {
            let roster = roster::Roster::new(&self.nodes, name, &layout.shape, &[]);
            for (shard, it) in (0..).zip(&layout.shards) {
                let is_behind = |node: &&NodeId| !it.in_sync().any(|it| it == **node);
                let behind = it.wanted.iter().filter(is_behind).find(|it| roster.works(**it));
                let wish = (it.in_sync().find(|it| !roster.works(*it)).map(Wish::Demote))
                    .or(behind.copied().map(Wish::Admit))
                    .or(it.successor.map(|_| Wish::HandOver))
                    .filter(|_| roster.works(it.master) && !it.is_lost());
                let (namespace, version) = (name.clone(), it.version);
                requests.extend(wish.map(|wish| Request { namespace, shard, version, wish }));
            }
        }
        requests
    }

    fn converge(&mut self) {
        for _ in 0..12 {
            self.run(Command::Requests(self.wishes()));
        }
        assert_eq!(self.wishes(), []);
    }
}
