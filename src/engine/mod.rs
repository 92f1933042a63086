//! Namespaces and transactions over storage. Knows no protocol.

mod counter;
mod eviction;
mod loaded;
mod locks;
mod namespace;
mod open;
mod rate_limit;
mod replication;
mod transaction;

use std::rc::Rc;

use futures_util::future::join_all;
use tokio::sync::SetOnce;

pub use counter::Counter;
pub use loaded::Loaded;
pub use locks::{Lock, WhenHot};
pub use namespace::{Namespace, Statistics};
pub use open::{Intent, OpenTransaction};
pub use rate_limit::{Access, OverRateLimit, RateStatistics};
pub use replication::{Receipt, Replication, Ticket, Tickets};
pub use transaction::Transaction;

use crate::config::MAX_NAMESPACES;
use crate::io::Disk;
pub use crate::storage::{
    Error, Found, Listed, PREFETCHED_KEYS, Pace, SetStatistics, SetUsage, Summary,
};

/// All of a node's namespaces, shared by its threads.
pub struct Engine {
    /// Filled from the front and never emptied, so a request takes no lock to find its namespace.
    /// Closing fills the rest with `None`.
    slots: [SetOnce<Option<Namespace>>; MAX_NAMESPACES],
    workers: usize,
    closed: SetOnce<()>,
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
        let engine = Self { slots: Default::default(), workers, closed: SetOnce::new() };
        namespaces.into_iter().for_each(|namespace| engine.add(namespace));
        engine
    }

    /// Serves one more namespace. Only one thread may add and close.
    ///
    /// # Panics
    /// Beyond [`MAX_NAMESPACES`], or after [`close`](Self::close).
    pub fn add(&self, namespace: Namespace) {
        let free = self.slots.iter().find(|slot| !slot.initialized());
        assert!(free.is_some_and(|slot| slot.set(Some(namespace)).is_ok()), "no slot is free");
    }

    /// The namespace with this name.
    pub fn namespace(&self, name: &[u8]) -> Option<&Namespace> {
        self.namespaces().find(|namespace| namespace.name().as_bytes() == name)
    }

    /// Every namespace, in the order they were added.
    pub fn namespaces(&self) -> impl Iterator<Item = &Namespace> {
        self.slots.iter().map_while(|slot| slot.get()?.as_ref())
    }

    /// How many worker threads there are.
    pub fn workers(&self) -> usize {
        self.workers
    }

    /// Does this worker's share of flushing and background work, in namespaces added later too.
    /// Ends after [`close`](Self::close).
    pub async fn run_on(&self, worker: &Worker) {
        join_all(self.slots.iter().map(async |slot| {
            if let Some(namespace) = slot.wait().await {
                Box::pin(namespace.run_on(worker, self.workers)).await;
            }
        }))
        .await;
    }

    /// Refuses further writes, and lets the accepted ones be flushed.
    pub fn close(&self) {
        self.namespaces().for_each(|namespace| namespace.store().close());
        self.slots.iter().for_each(|slot| drop(slot.set(None)));
        let _ = self.closed.set(());
    }

    /// Waits until it is closed.
    pub async fn closing(&self) {
        self.closed.wait().await;
    }
}
