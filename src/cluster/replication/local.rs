//! What the replication of all of a node's namespaces shares.

use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::throttle::{Cause, Throttle};
use crate::cluster::fabric::{Channel, Fabric, Purpose};
use crate::cluster::lease::Leases;
use crate::cluster::map::{Map, NodeId, Request};
use crate::engine::Worker;
use crate::io::Io;

pub struct Local {
    pub me: NodeId,
    pub incarnation: u64,
    pub workers: usize,
    pub failure_timeout: Duration,
    pub fabric: Arc<Fabric>,
    pub leases: Arc<Leases>,
    pub map: watch::Sender<Arc<Map>>,
    pub has_time: AtomicBool,
    pub moves: Throttle,
    pub repairs: Throttle,
    pub tallies: Tallies,
    pub requests: Requests,
}

#[derive(Default)]
pub struct Tallies {
    pub sent_bytes: AtomicU64,
    pub received_bytes: AtomicU64,
    pub restored: AtomicU64,
}

/// The latest for each shard.
#[derive(Default)]
pub struct Requests {
    waiting: Mutex<BTreeMap<(String, u16), Request>>,
    bell: Notify,
}

impl Requests {
    pub fn add(&self, request: Request) {
        self.waiting.lock().insert((request.namespace.clone(), request.shard), request);
        self.bell.notify_one();
    }

    pub async fn take(&self) -> Vec<Request> {
        while self.waiting.lock().is_empty() {
            self.bell.notified().await;
        }
        std::mem::take(&mut *self.waiting.lock()).into_values().collect()
    }
}

impl Local {
    pub fn map(&self) -> Arc<Map> {
        Arc::clone(&self.map.borrow())
    }

    pub fn is_admitted(&self) -> bool {
        self.has_time.load(SeqCst) && self.map().knows(self.me, self.incarnation)
    }

    /// Whether a node is answering this one's heartbeats.
    pub fn hears(&self, node: NodeId) -> bool {
        self.leases.from(node).holds_at(self.leases.now_ms())
    }

    pub fn throttle(&self, cause: Cause) -> &Throttle {
        match cause {
            Cause::Move => &self.moves,
            Cause::Repair => &self.repairs,
        }
    }

    pub async fn connect(
        &self,
        worker: &Worker,
        node: NodeId,
        purpose: Purpose,
    ) -> io::Result<Channel> {
        let address = self.map().nodes.get(&node).map(|it| it.addresses.fabric.clone());
        let (address, io) =
            (address.ok_or(io::ErrorKind::NotFound)?, Io { disk: Rc::clone(&worker.disk) });
        self.fabric.connect(&io, &address, Some(node), purpose).await
    }
}
