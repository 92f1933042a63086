//! Machines on one simulated network, in one thread's paused time.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::rc::Rc;
use std::sync::{Arc, Once};
use std::time::Duration;

use drumlin::cluster::control::StateFolder;
use drumlin::cluster::map::{Command, Map, NodeId, Presence, Refusal};
use drumlin::config::{self, Secret, Storage};
use drumlin::io::CacheFile;
use drumlin::io::simulated::{Faults, Network};
use tokio::runtime::Builder;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep};
use tracing::{debug, info};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;

use super::node::{Machine, Process, blank_drive};

const START_MS: u64 = 1_800_000_000_000;
const PATIENCE: Duration = Duration::from_secs(60);

thread_local! {
    /// Tokio would keep a task's panic to itself.
    static PANICS: Cell<u32> = const { Cell::new(0) };
}

pub struct World {
    pub network: Network,
    /// What the next machine is made from.
    pub pattern: RefCell<Machine>,
    machines: RefCell<BTreeMap<NodeId, Machine>>,
    processes: RefCell<BTreeMap<NodeId, Rc<Process>>>,
    started: Instant,
}

/// Runs a story in a world that has no machines yet. `DRUMLIN_LOG=info,openraft=off` shows the
/// nodes' logs and the faults; adding `simulation=debug` shows requests and shards too.
pub fn simulate<T>(seed: u64, story: impl AsyncFnOnce(&Rc<World>) -> T) -> T {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.set(PANICS.get() + 1);
            report(panic);
        }));
    });
    PANICS.set(0);
    fastrand::seed(seed);
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let outcome = LocalSet::new().block_on(&runtime, async {
        let world = Rc::new(World::new());
        let _log = EnvFilter::try_from_env("DRUMLIN_LOG").ok().map(|filter| {
            spawn_local(Rc::clone(&world).log_shards());
            let started = world.started;
            let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
            let log = log.with_ansi(false).with_timer(Elapsed(started)).with_test_writer();
            tracing::subscriber::set_default(log.finish())
        });
        let _end = End(Rc::clone(&world));
        story(&world).await
    });
    assert_eq!(PANICS.get(), 0, "a task has panicked");
    outcome
}

struct Elapsed(Instant);

impl tracing_subscriber::fmt::time::FormatTime for Elapsed {
    fn format_time(&self, out: &mut Writer<'_>) -> std::fmt::Result {
        write!(out, "{:7.3}", self.0.elapsed().as_secs_f64())
    }
}

/// A process's tasks hold on to it, so only killing it frees it.
struct End(Rc<World>);

impl Drop for End {
    fn drop(&mut self) {
        self.0.processes.take().values().for_each(|process| process.kill());
    }
}

pub async fn wait_ms(milliseconds: u64) {
    sleep(Duration::from_millis(milliseconds)).await;
}

pub fn address_of(number: u64) -> String {
    format!("host{number}:3001")
}

impl World {
    fn new() -> Self {
        let namespace = config::Namespace::new("test", Storage::Devices(Vec::new()));
        let pattern = Machine {
            id: NodeId(0),
            address: String::new(),
            config: config::Cluster::new("test", Vec::new(), Secret(Vec::new())),
            namespace: config::Namespace { cache_size: 0, ..namespace },
            shards: 8,
            workers: 1,
            skew_ms: 0,
            drive: blank_drive(1),
            state: StateFolder::Simulated(Arc::default()),
            doubts: CacheFile::Simulated(Arc::default()),
            snapshot: CacheFile::Simulated(Arc::default()),
        };
        let (network, (machines, processes)) =
            (Network::new(fastrand::u64(..)), Default::default());
        Self { network, pattern: pattern.into(), machines, processes, started: Instant::now() }
    }

    /// The true time.
    pub fn now_ms(&self) -> u64 {
        START_MS + self.started.elapsed().as_millis() as u64
    }

    /// Makes the first machines the seeds of those that are added later.
    pub fn set_seeds(&self, count: u64) {
        self.pattern.borrow_mut().config.seeds = (1..=count).map(address_of).collect();
    }

    /// A blank machine that has not been started. They are numbered from 1.
    pub fn add(&self) -> NodeId {
        let pattern = &mut *self.pattern.borrow_mut();
        pattern.id.0 += 1;
        let machine = Machine {
            address: address_of(pattern.id.0),
            drive: blank_drive(pattern.workers),
            state: StateFolder::Simulated(Arc::default()),
            doubts: CacheFile::Simulated(Arc::default()),
            snapshot: CacheFile::Simulated(Arc::default()),
            ..pattern.clone()
        };
        self.machines.borrow_mut().insert(pattern.id, machine);
        pattern.id
    }

    /// Kills a machine for good, and puts a blank one at its address.
    pub fn replace(&self, old: NodeId) -> NodeId {
        let (Machine { address, config, .. }, new) = (self.scrap(old), self.add());
        self.edit(new, |it| (it.address, it.config) = (address, config));
        new
    }

    pub fn scrap(&self, id: NodeId) -> Machine {
        self.kill(id);
        self.machines.borrow_mut().remove(&id).unwrap()
    }

    pub fn edit<T>(&self, id: NodeId, edit: impl FnOnce(&mut Machine) -> T) -> T {
        edit(self.machines.borrow_mut().get_mut(&id).unwrap())
    }

    pub fn machine(&self, id: NodeId) -> Machine {
        self.machines.borrow()[&id].clone()
    }

    pub fn ids(&self) -> Vec<NodeId> {
        self.machines.borrow().keys().copied().collect()
    }

    pub fn process(&self, id: NodeId) -> Option<Rc<Process>> {
        self.processes.borrow().get(&id).cloned()
    }

    pub fn processes(&self) -> Vec<Rc<Process>> {
        self.processes.borrow().values().cloned().collect()
    }

    /// Starts a node on a machine that has none running.
    pub fn start(&self, id: NodeId) -> Rc<Process> {
        let start = || {
            let machine = self.machine(id);
            machine.drive.set_faults(Faults::default());
            machine.start(&self.network, self.now_ms())
        };
        Rc::clone(self.processes.borrow_mut().entry(id).or_insert_with(start))
    }

    pub fn kill(&self, id: NodeId) {
        if let Some(process) = self.processes.borrow_mut().remove(&id) {
            info!(%id, "kill");
            self.network.kill(&self.machine(id).address);
            process.kill();
        }
    }

    pub fn cut_power(&self, id: NodeId) {
        info!(%id, "power cut");
        let machine = self.machine(id);
        self.network.cut_power(&machine.address);
        self.processes.borrow_mut().remove(&id).inspect(|process| process.kill());
        machine.drive.cut_power();
    }

    /// Stops a node as SIGTERM does, unless something kills it first.
    pub async fn stop(&self, id: NodeId) {
        info!(%id, "stop");
        let Some(process) = self.process(id) else { return };
        if process.stop().await.is_ok() && process.is_alive() {
            self.kill(id);
        }
    }

    /// The newest that a running node has.
    pub fn map(&self) -> Arc<Map> {
        let maps = self.processes().into_iter().map(|it| it.cluster.map());
        maps.max_by_key(|map| map.version).unwrap_or_default()
    }

    /// As an operator would, on any running node.
    pub async fn propose(&self, command: Command) -> Result<(), Refusal> {
        let process = fastrand::choice(self.processes()).ok_or(Refusal("none runs".into()))?;
        info!(?command, through = %process.cluster.me, "propose");
        process.cluster.control.propose(command).await
    }

    pub async fn until(&self, what: &str, is_met: impl Fn() -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !is_met() {
            assert_eq!(PANICS.get(), 0, "a task has panicked");
            assert!(Instant::now() < deadline, "waited in vain until {what}\n{}", self.describe());
            wait_ms(50).await;
        }
    }

    /// Waits until every machine is a member, and every shard is served where it is wanted, with
    /// all its copies in sync.
    pub async fn settle(&self) {
        self.until("the cluster settles", || self.is_settled()).await;
        info!("settled");
    }

    fn is_settled(&self) -> bool {
        let (map, processes) = (self.map(), self.processes());
        let is_current = |it: &Rc<Process>| {
            assert_eq!(*it.failure.borrow(), None, "node {}", it.cluster.me);
            it.cluster.is_admitted() && it.cluster.map().version == map.version
        };
        let has_everyone = processes.iter().filter(|it| is_current(it)).count() == map.nodes.len()
            && map.nodes.keys().eq(&self.ids())
            && map.nodes.values().all(|it| it.presence == Presence::Up);
        let Some(layout) = map.namespaces.get("test").filter(|_| has_everyone) else {
            return false;
        };
        let holders = map.nodes.values().filter(|it| !it.is_witness && !it.is_draining).count();
        let copies = holders.min(layout.shape.replication_factor.into());
        layout.shards.iter().enumerate().all(|(number, shard)| {
            let partition = layout.shape.partitions_of(number).start;
            [shard.copies.len(), shard.in_sync().count(), shard.wanted.len()] == [copies; 3]
                && shard.in_sync().all(|it| shard.wanted.contains(&it))
                && shard.master == shard.wanted[0]
                && self.process(shard.master).unwrap().namespace().unwrap().serves(partition)
        })
    }

    async fn log_shards(self: Rc<Self>) {
        let mut versions = BTreeMap::new();
        loop {
            let map = self.map();
            for (number, shard) in map.namespaces.values().flat_map(|it| &it.shards).enumerate() {
                if versions.insert(number, shard.version) != Some(shard.version) {
                    debug!(number, ?shard);
                }
            }
            wait_ms(2).await;
        }
    }

    pub fn describe(&self) -> String {
        let (map, mut text) = (self.map(), String::new());
        for process in self.processes() {
            let (cluster, failure) = (&process.cluster, process.failure.borrow());
            let (version, state) = (cluster.map().version, cluster.control.state());
            let presence = map.nodes.get(&cluster.me).map(|it| it.presence);
            writeln!(text, "{} {presence:?} at {version} {failure:?}: {state:?}", cluster.me)
                .unwrap();
        }
        for layout in map.namespaces.values() {
            layout.shards.iter().take(16).for_each(|shard| writeln!(text, "{shard:?}").unwrap());
        }
        text
    }
}
