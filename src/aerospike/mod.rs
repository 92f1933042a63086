//! The Aerospike protocol, from a connection's bytes to engine calls and back. It has no sockets.
//!
//! A [`Session`] cuts one connection's input into frames. `command` runs those that name a record
//! and `info` answers those about the node. In a cluster, `forward` takes commands to their
//! masters. `docs/aerospike.md` states what clients can rely on.

mod command;
mod forward;
mod info;
mod session;
mod statistics;
mod value;
pub mod wire;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Instant;

pub use forward::Links;
pub use session::{Session, Step};
use statistics::CommandStatistics;

use crate::cluster::Cluster;
use crate::config::MAX_NAMESPACES;
use crate::engine::{Engine, Namespace};

/// The largest message taken or sent, after decompression and without its frame header.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// What a node tells clients about itself.
pub struct NodeInfo {
    /// At most 16 hex digits. Clients drop a node whose name changes.
    pub name: String,
    /// The port that clients connect to.
    pub port: u16,
    /// How many client connections are open.
    pub connections: Arc<AtomicUsize>,
}

/// The state that every connection shares, on every thread.
pub struct Service {
    engine: Arc<Engine>,
    cluster: Option<Arc<Cluster>>,
    node: NodeInfo,
    topology: info::TopologyCache,
    started: Instant,
    /// One for each namespace that the engine has or may get, in its order.
    statistics: Vec<CommandStatistics>,
}

impl Service {
    /// Serves those namespaces of `engine` that are not for Redis clients.
    pub fn new(engine: Arc<Engine>, cluster: Option<Arc<Cluster>>, node: NodeInfo) -> Self {
        let statistics =
            (0..MAX_NAMESPACES).map(|_| CommandStatistics::new(engine.workers())).collect();
        let topology = info::TopologyCache::default();
        Self { engine, cluster, node, topology, started: Instant::now(), statistics }
    }

    fn namespaces(&self) -> impl Iterator<Item = (&Namespace, &CommandStatistics)> {
        self.engine
            .namespaces()
            .zip(&self.statistics)
            .filter(|(namespace, _)| !namespace.is_redis())
    }

    fn namespace(&self, name: &[u8]) -> Option<(&Namespace, &CommandStatistics)> {
        self.namespaces().find(|(namespace, _)| namespace.name().as_bytes() == name)
    }
}
