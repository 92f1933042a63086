//! Noticing that another node has gone, when its connections say nothing.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::cluster::map::NodeId;
use crate::redis::Service;
use crate::redis::routing::PATIENCE;

const BETWEEN_LOOKS: Duration = Duration::from_millis(150);

/// One run of another node.
pub struct Contact {
    pub(super) cluster: Arc<Cluster>,
    pub node: NodeId,
    incarnation: u64,
}

impl Contact {
    /// `None` unless it is up.
    pub fn new(service: &Service, node: NodeId) -> Option<Self> {
        let cluster = Arc::clone(service.cluster.as_ref()?);
        let map = cluster.map();
        let incarnation = map.nodes.get(&node).filter(|_| map.is_up(node))?.incarnation;
        Some(Self { cluster, node, incarnation })
    }

    pub fn is_same_run(&self, other: &Self) -> bool {
        (self.node, self.incarnation) == (other.node, other.incarnation)
    }

    /// Drops `work` with an error if the node is taken for down, or cannot be heard.
    pub async fn unless_lost<T>(&self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        tokio::select! {
            biased;
            outcome = work => outcome,
            () = self.lost() => Err(io::Error::other("the node has gone")),
        }
    }

    async fn lost(&self) {
        let (leases, mut silent_since) = (&self.cluster.leases, None);
        loop {
            sleep(BETWEEN_LOOKS).await;
            if !self.cluster.map().knows(self.node, self.incarnation) {
                // The last answer of a node that has left may still be on its way.
                return sleep(BETWEEN_LOOKS).await;
            }
            // A node that is cut off gets no newer map.
            if leases.from(self.node).holds_at(leases.now_ms()) {
                silent_since = None;
            } else if silent_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                return;
            }
        }
    }
}
