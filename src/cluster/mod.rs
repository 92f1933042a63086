//! Nodes that form one store: the map of who holds what, replication, and routing.
//!
//! Imports point down this list only: `control`, this file, `replication`, then `fabric`, `lease`
//! and `map`. `docs/replication.md` gives the rules that keep acknowledged writes safe.

pub mod control;
pub mod fabric;
mod lease;
pub mod map;
mod replication;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub use lease::{Grant, Leases};

use crate::config;
use crate::engine::{Namespace, Worker};
use crate::io::{CacheFile, Clock, Disk};
use fabric::{Channel, Fabric, Purpose};
use map::{Addresses, Map, NodeId, Registration, Request, StoreState};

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
    pub fabric: Fabric,
    /// Its machine's.
    pub clock: Clock,
    /// Those that it holds and has granted.
    pub leases: Arc<Leases>,
    /// Its way to the control plane.
    pub control: control::Handle,
    config: Mutex<(config::Cluster, Addresses)>,
    map: watch::Sender<Arc<Map>>,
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

/// What one node can ask of another for an operator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Question {
    /// What its replication has done.
    Traffic,
    /// How the copies of the shards that it is master of compare.
    Check {
        /// Its name.
        namespace: String,
        /// The numbers of the shards.
        shards: std::ops::Range<u16>,
        /// Whether to make the others like the master's.
        repair: bool,
    },
}

/// The reply to the [`Question`] of the same name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each is described by its question")]
pub enum Answer {
    Traffic(Traffic),
    Check(Comparison),
}

/// What a node's replication has done since it started, in all namespaces.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    /// The bytes of records that it has sent for rebalances and repairs.
    pub sent_bytes: u64,
    /// Those that it has received.
    pub received_bytes: u64,
    /// The damaged records that it has taken from replicas.
    pub restored: u64,
    /// Its rate for rebalances now; `None` is no limit.
    pub migrate_rate: Option<u64>,
}

/// How the copies of some shards compare.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Comparison {
    /// The shards that were compared.
    pub shards: u32,
    /// Their records, once for each replica.
    pub records: u64,
    /// How many of those differ, are missing on one side, or are damaged.
    pub differences: u64,
    /// The first few: the replica, and the digest.
    pub examples: Vec<(NodeId, [u8; 20])>,
}

impl Cluster {
    /// A node that has no map and no namespaces yet.
    pub fn new(setup: Setup) -> Arc<Self> {
        let Setup { node, incarnation, config, addresses, fabric, clock, .. } = setup;
        Arc::new(Self {
            me: node,
            incarnation,
            fabric,
            clock,
            leases: Arc::new(Leases::new(clock, config.failure_timeout)),
            control: control::Handle::default(),
            config: Mutex::new((config, addresses)),
            map: watch::Sender::default(),
        })
    }

    /// Replicates a namespace, before any worker runs or serves it. `doubts` is where to note what
    /// the node is unsure of, for its next start. The namespace has `shards` shards.
    ///
    /// The [`Replicator`] has tasks that must be run.
    pub fn add(&self, _namespace: &Namespace, _shards: u16, _doubts: CacheFile) -> Replicator {
        todo!()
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
    pub fn set_rates(&self, _migrate: Option<u64>, _repair: Option<u64>) {
        todo!()
    }

    /// The map that this node follows.
    pub fn map(&self) -> Arc<Map> {
        Arc::clone(&self.map.borrow())
    }

    /// Tells of each map with a new version.
    pub fn watch(&self) -> watch::Receiver<Arc<Map>> {
        self.map.subscribe()
    }

    /// Waits up to `patience` until a partition is served here, or has another master that is up.
    pub async fn route(
        &self,
        _namespace: &Namespace,
        _partition: usize,
        _patience: Duration,
    ) -> Route {
        todo!()
    }

    /// Connects to a member. It has no time limit of its own.
    pub async fn connect(
        &self,
        worker: &Worker,
        node: NodeId,
        purpose: Purpose,
    ) -> io::Result<Channel> {
        let map = self.map();
        let member = map.nodes.get(&node).ok_or(io::ErrorKind::NotFound)?;
        let io = crate::io::Io { disk: std::rc::Rc::clone(&worker.disk) };
        self.fabric.connect(&io, &member.addresses.fabric, Some(node), purpose).await
    }

    /// Answers a channel whose purpose is [`Purpose::Replication`], until it ends.
    pub async fn serve_master(&self, _worker: &Worker, _channel: Channel) -> io::Result<()> {
        todo!()
    }

    /// Answers an operator's question. Any thread may ask.
    pub async fn answer(&self, _question: Question) -> Answer {
        todo!()
    }

    /// What this node says of itself, with its stores as it found them at start-up.
    pub fn registration(&self) -> Registration {
        todo!()
    }

    /// Its stores as they are now.
    pub fn stores(&self) -> BTreeMap<String, StoreState> {
        todo!()
    }

    /// Puts a newer map in force. Afterwards, this node serves nothing that it takes away.
    pub fn follow(&self, map: Arc<Map>) {
        self.leases.follow(map.version);
        self.map.send_replace(map);
    }

    /// Waits for this node's masters to have requests, and takes them. They repeat any that is lost.
    pub async fn requests(&self) -> Vec<Request> {
        std::future::pending().await
    }

    /// The latest time that any store with expiring records has purged by or recorded; else 0.
    pub fn earliest_time_ms(&self) -> u64 {
        0
    }

    /// Gives the stores the cluster's time. Until the first call they purge nothing, and nothing
    /// is served. Later calls only move them forward.
    pub fn set_time(&self, _now_ms: u64) {}
}

/// One namespace's replication.
#[derive(Clone)]
pub struct Replicator {}

impl Replicator {
    /// Does a worker's share. Ends when the namespace closes.
    pub async fn run_on(&self, _worker: &Worker) {
        todo!()
    }

    /// Keeps the note of doubts, on a thread that may block. Ends after the namespace closes.
    pub async fn keep_notes(&self, _disk: &Disk) {
        todo!()
    }
}
