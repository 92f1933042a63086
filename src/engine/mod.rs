//! Namespaces and transactions over storage. Knows no protocol.

mod counter;
mod locks;
mod namespace;
mod transaction;

use std::rc::Rc;

pub use counter::Counter;
pub use locks::WhenHot;
pub use namespace::{Namespace, Statistics};
pub use transaction::Transaction;

use crate::io::Disk;
pub use crate::storage::{Error, Loaded, SetStatistics, Summary};

/// All of a node's namespaces, shared by its threads.
pub struct Engine {
    namespaces: Vec<Namespace>,
    workers: usize,
}

/// What a request needs of the thread that it runs on.
pub struct Worker {
    /// Its number, below [`Engine::workers`].
    pub number: usize,
    /// Its way to the devices.
    pub disk: Rc<Disk>,
}

impl Engine {
    /// An engine for `workers` threads.
    pub fn new(namespaces: Vec<Namespace>, workers: usize) -> Self {
        Self { namespaces, workers }
    }

    /// The namespace with this name.
    pub fn namespace(&self, name: &[u8]) -> Option<&Namespace> {
        self.namespaces().find(|namespace| namespace.name().as_bytes() == name)
    }

    /// Every namespace, in the order of the configuration.
    pub fn namespaces(&self) -> impl Iterator<Item = &Namespace> {
        self.namespaces.iter()
    }

    /// How many worker threads there are.
    pub fn workers(&self) -> usize {
        self.workers
    }

    /// Flushes this worker's share of all writes. Ends after [`close`](Self::close).
    pub async fn flush_on(&self, worker: &Worker) {
        let stores = self.namespaces().map(Namespace::store);
        let flushing = stores.filter(|store| worker.number < store.stream_count());
        let streams = flushing.map(|store| store.run_stream(worker.number, &worker.disk));
        futures_util::future::join_all(streams).await;
    }

    /// Refuses further writes, and lets the accepted ones be flushed.
    pub fn close(&self) {
        self.namespaces().for_each(|namespace| namespace.store().close());
    }
}
