//! Nodes that form one store: the map of who holds what, replication, and routing.
//!
//! Imports point down this list only: `control`, this file, `replication`, then `fabric`, `lease`
//! and `map`. `docs/replication.md` gives the rules that keep acknowledged writes safe.

pub mod control;
pub mod fabric;
mod lease;
pub mod map;
mod question;
mod replication;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;
use tokio::time::timeout;

pub use lease::{Grant, Leases};
pub use question::{Answer, Question, Traffic};
pub use replication::Comparison;

use crate::config;
use crate::engine::{Namespace, Replication, Worker};
use crate::io::{CacheFile, Clock};
use fabric::{Channel, Fabric, Purpose};
use map::{Addresses, Map, NodeId, Registration, Request, Standing, StoreState};
use replication::{Local, Replicated};

/// Nothing announces a renewed lease, so a request that waits looks again this often.
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

/// What a node is started with.
pub struct Setup {
    /// Its name.
    pub node: NodeId,
    /// Drawn at each start.
    pub incarnation: u64,
    /// Its `[cluster]` table.
    pub config: config::Cluster,
    /// Where it is reached.
    pub addresses: Addresses,
    /// Its way to the others.
    pub fabric: Fabric,
    /// Its machine's.
    pub clock: Clock,
    /// How many worker threads it has.
    pub workers: usize,
}

/// A node's part in its cluster, shared by its threads.
pub struct Cluster {
    /// Its name.
    pub me: NodeId,
    /// Drawn at each start.
    pub incarnation: u64,
    /// Its way to the others.
    pub fabric: Arc<Fabric>,
    /// Its machine's.
    pub clock: Clock,
    /// Those that it holds and has granted.
    pub leases: Arc<Leases>,
    /// Its way to the control plane.
    pub control: control::Handle,
    config: Mutex<(config::Cluster, Addresses)>,
    local: Arc<Local>,
    namespaces: RwLock<Vec<Arc<Replicated>>>,
    /// Held while the namespaces are given a map.
    following: Mutex<()>,
}

/// Where a request for a partition is to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// This node serves it.
    Here,
    /// Another is its master, and is up.
    Node(NodeId),
    /// It had no master in the time allowed.
    Nowhere,
}

impl Cluster {
    /// A node that has no map and no namespaces yet.
    pub fn new(setup: Setup) -> Arc<Self> {
        let Setup { node: me, incarnation, config, addresses, fabric, clock, workers } = setup;
        let (fabric, leases) =
            (Arc::new(fabric), Arc::new(Leases::new(clock, config.failure_timeout)));
        let (map, has_time, moves, repairs, tallies, requests) = Default::default();
        let local = Local {
            me,
            incarnation,
            workers,
            failure_timeout: config.failure_timeout,
            fabric: Arc::clone(&fabric),
            leases: Arc::clone(&leases),
            map,
            has_time,
            moves,
            repairs,
            tallies,
            requests,
        };
        local.moves.set(config.migrate_rate);
        local.repairs.set(config.repair_rate);
        let (control, namespaces, following) = Default::default();
        let (config, local) = (Mutex::new((config, addresses)), Arc::new(local));
        Arc::new(Self {
            me,
            incarnation,
            fabric,
            clock,
            leases,
            control,
            config,
            local,
            namespaces,
            following,
        })
    }

    /// Replicates a namespace, before any worker runs or serves it. `notes` is where to keep what
    /// the node is unsure of, for its next start. The namespace has `shards` shards.
    ///
    /// It blocks, to read the end of the log. The [`Replicator`] has tasks that must be run.
    pub fn add(&self, namespace: &Namespace, shards: u16, notes: CacheFile) -> Replicator {
        let (local, store) = (Arc::clone(&self.local), Arc::clone(namespace.store()));
        let replicated = Arc::new(Replicated::new(local, store, shards, &notes));
        namespace.replicate(Arc::clone(&replicated) as _);
        self.namespaces.write().push(Arc::clone(&replicated));
        Replicator { replicated, notes }
    }

    fn namespace(&self, name: &str) -> Option<Arc<Replicated>> {
        self.namespaces.read().iter().find(|it| it.name == name).cloned()
    }

    /// The settings in force.
    pub fn config(&self) -> config::Cluster {
        self.config.lock().0.clone()
    }

    /// Puts a reloaded file in force.
    pub fn reconfigure(&self, config: config::Cluster, addresses: Addresses) {
        *self.config.lock() = (config, addresses);
        self.control.register_again();
    }

    /// Sets the bytes a second for rebalances, and for repairs. `None` is no limit, and 0 pauses.
    pub fn set_rates(&self, migrate: Option<u64>, repair: Option<u64>) {
        self.local.moves.set(migrate);
        self.local.repairs.set(repair);
    }

    /// The map that this node follows.
    pub fn map(&self) -> Arc<Map> {
        self.local.map()
    }

    /// Tells of each map with a new version.
    pub fn watch(&self) -> watch::Receiver<Arc<Map>> {
        self.local.map.subscribe()
    }

    /// Whether the map knows this run of this node, and the node has the cluster's time.
    pub fn is_admitted(&self) -> bool {
        self.local.is_admitted()
    }

    /// Whether it serves every shard that its map makes it master of.
    pub fn serves_its_shards(&self) -> bool {
        let map = self.map();
        self.namespaces.read().iter().all(|namespace| {
            let Some(layout) = map.namespaces.get(&namespace.name) else { return true };
            let mut ours = layout.shards.iter().enumerate().filter(|(_, it)| it.master == self.me);
            ours.all(|(number, _)| namespace.serves(layout.shape.partitions_of(number).start))
        })
    }

    /// Waits up to `patience` until a partition is served here, or has another master that is up.
    pub async fn route(
        &self,
        namespace: &Namespace,
        partition: usize,
        patience: Duration,
    ) -> Route {
        let Some(replicated) = self.namespace(namespace.name()) else { return Route::Nowhere };
        let found = async {
            loop {
                let (change, map) = (replicated.changes.notified(), self.map());
                let shard = map.namespaces.get(namespace.name()).map(|it| it.shard_of(partition));
                let sound = shard.filter(|it| it.standing(it.master) == Some(Standing::InSync));
                match sound.map(|it| it.master).filter(|it| *it != self.me && map.is_up(*it)) {
                    Some(master) => return Route::Node(master),
                    None if namespace.serves(partition) => return Route::Here,
                    None => drop(timeout(BETWEEN_LOOKS, change).await),
                }
            }
        };
        timeout(patience, found).await.unwrap_or(Route::Nowhere)
    }

    /// Connects to a member. It has no time limit of its own.
    pub async fn connect(
        &self,
        worker: &Worker,
        node: NodeId,
        purpose: Purpose,
    ) -> io::Result<Channel> {
        self.local.connect(worker, node, purpose).await
    }

    /// Answers a channel whose purpose is [`Purpose::Replication`], until it ends.
    pub async fn serve_master(&self, worker: &Worker, channel: Channel) -> io::Result<()> {
        let Purpose::Replication { namespace } = channel.purpose() else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        self.namespace(namespace)
            .ok_or(io::ErrorKind::NotFound)?
            .serve_master(worker, channel)
            .await
    }

    /// What this node says of itself, with its stores as it found them at start-up.
    pub fn registration(&self) -> Registration {
        let (config, addresses) = self.config.lock().clone();
        Registration {
            node: self.me,
            incarnation: self.incarnation,
            addresses,
            rack: config.rack_id,
            is_witness: config.witness,
            stores: self
                .namespaces
                .read()
                .iter()
                .map(|it| (it.name.clone(), it.first_state()))
                .collect(),
        }
    }

    /// Its stores as they are now.
    pub fn stores(&self) -> BTreeMap<String, StoreState> {
        self.namespaces.read().iter().map(|it| (it.name.clone(), it.state())).collect()
    }

    /// Puts a newer map in force. Afterwards, this node serves nothing that it takes away.
    ///
    /// It is for the thread that grants leases and sends heartbeats.
    pub fn follow(&self, map: Arc<Map>) {
        let (_turn, earlier) = (self.following.lock(), self.map());
        let is_news = map.version != earlier.version;
        self.local.map.send_if_modified(|current| {
            *current = Arc::clone(&map);
            is_news
        });
        if is_news {
            self.namespaces.read().iter().for_each(|it| it.follow(&map, Some(&earlier)));
            self.leases.follow(map.version);
        }
    }

    /// Waits for this node's masters to have requests, and takes them. They repeat any that is lost.
    pub async fn requests(&self) -> Vec<Request> {
        self.local.requests.take().await
    }

    /// The latest time that any store has purged by or recorded.
    pub fn earliest_time_ms(&self) -> u64 {
        self.namespaces.read().iter().map(|it| it.store.now_ms()).max().unwrap_or(0)
    }

    /// Gives the stores the cluster's time. Until the first call they purge nothing, and nothing
    /// is served. Later calls only move them forward.
    pub fn set_time(&self, now_ms: u64) {
        let _turn = self.following.lock();
        self.local.has_time.store(true, SeqCst);
        self.namespaces.read().iter().for_each(|it| it.set_time(now_ms));
    }
}

/// One namespace's replication.
#[derive(Clone)]
pub struct Replicator {
    replicated: Arc<Replicated>,
    notes: CacheFile,
}

impl Replicator {
    /// Does a worker's share. Ends when the namespace closes.
    pub async fn run_on(&self, worker: &Worker) {
        self.replicated.run_on(worker).await;
    }

    /// Keeps the note of doubts, on a thread that may block. Ends after the namespace closes.
    pub async fn keep_notes(&self) {
        self.replicated.keep_notes(&self.notes).await;
    }
}
