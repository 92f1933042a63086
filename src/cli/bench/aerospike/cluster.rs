//! Finding the nodes of a cluster and following which is master of each partition.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::command::Target;
use super::node::Node;
use crate::cli::bench::Arguments;
use crate::cli::bench::client::with_port;
use crate::record::{Digest, PARTITIONS};

const DEFAULT_PORT: u16 = 3000;
/// A node that is no longer master forwards requests, so a change need not show as an error.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// Keeps a storm of errors from becoming a storm of info requests.
const MIN_REFRESH_INTERVAL: Duration = Duration::from_millis(100);

pub struct Cluster {
    seed: String,
    pub(super) target: Target,
    pub(super) map: watch::Sender<Arc<PartitionMap>>,
    /// Brings the next refresh forward.
    pub(super) suspect_change: Notify,
}

#[derive(PartialEq)]
pub struct PartitionMap {
    pub nodes: Vec<SocketAddr>,
    masters: Vec<SocketAddr>,
}

impl Cluster {
    pub async fn discover(arguments: &Arguments) -> anyhow::Result<Arc<Self>> {
        let seed = with_port(&arguments.host, DEFAULT_PORT);
        let (namespace, set) = (arguments.namespace.clone(), arguments.set.clone());
        let target = Target { namespace, set, timeout: arguments.timeout };
        let map = watch::Sender::new(Arc::new(survey([seed.clone()].into(), &target).await?));
        Ok(Arc::new(Self { seed, target, map, suspect_change: Notify::new() }))
    }

    pub fn node_count(&self) -> usize {
        self.map.borrow().nodes.len()
    }

    /// Keeps the map current. While no node answers, the last map stays and requests fail.
    pub async fn follow(self: Arc<Self>) {
        loop {
            sleep(MIN_REFRESH_INTERVAL).await;
            tokio::select! {
                () = sleep(REFRESH_INTERVAL - MIN_REFRESH_INTERVAL) => {}
                () = self.suspect_change.notified() => {}
            }
            let current = Arc::clone(&self.map.borrow());
            let hosts = current.nodes.iter().map(ToString::to_string).chain([self.seed.clone()]);
            if let Ok(map) = survey(hosts.collect(), &self.target).await
                && map != *current
            {
                self.map.send_replace(Arc::new(map));
            }
        }
    }
}

/// Asks `hosts`, and every peer they name, what they are master of.
async fn survey(mut hosts: VecDeque<String>, target: &Target) -> anyhow::Result<PartitionMap> {
    let (mut asked, mut nodes, mut first_error) = (Vec::new(), Vec::<Node>::new(), None);
    while let Some(host) = hosts.pop_front() {
        if asked.contains(&host) {
            continue;
        }
        let answer = async {
            let answer = timeout(target.timeout, Node::ask(&host, &target.namespace)).await;
            answer.context("no answer within --timeout")?
        };
        match answer.await {
            Ok(node) if nodes.iter().any(|known| known.name == node.name) => {}
            Ok(node) => {
                hosts.extend(node.peers.iter().cloned());
                nodes.push(node);
            }
            Err(error) => {
                _ = first_error.get_or_insert(error.context(format!("cannot use {host}")))
            }
        }
        asked.push(host);
    }
    PartitionMap::new(nodes).ok_or_else(|| first_error.expect("a host that gave no node failed"))
}

impl PartitionMap {
    fn new(mut nodes: Vec<Node>) -> Option<Self> {
        // A node that has just restarted is alone, and claims everything. But so does one whose
        // only peer has handed everything over.
        if nodes.iter().any(|node| !node.peers.is_empty() && node.ownership.masters != [0; _]) {
            nodes.retain(|node| !node.peers.is_empty());
        }
        let any_node = nodes.first()?;
        let master = |partition| {
            let claimants = nodes.iter().filter(|node| node.ownership.is_master(partition));
            // Any node can forward a request, or say that the partition is unavailable.
            claimants.max_by_key(|node| node.ownership.regime).unwrap_or(any_node).address
        };
        let masters = (0..PARTITIONS).map(master).collect();
        Some(Self { nodes: nodes.iter().map(|node| node.address).collect(), masters })
    }

    pub fn master(&self, digest: Digest) -> SocketAddr {
        self.masters[digest.partition()]
    }
}

#[cfg(test)]
mod tests {
    use super::super::node::Ownership;
    use super::*;

    fn node(port: u16, regime: u32, first_partitions: u8, has_peers: bool) -> Node {
        let mut masters = [0; PARTITIONS / 8];
        masters[0] = first_partitions;
        Node {
            name: port.to_string(),
            address: ([127, 0, 0, 1], port).into(),
            peers: Vec::from_iter(has_peers.then(String::new)),
            ownership: Ownership { regime, masters },
        }
    }

    #[test]
    fn a_partition_goes_to_its_latest_claimant_that_has_peers() {
        let nodes = [(1, 2, 0b1000_0000, true), (2, 1, 0b1100_0000, true), (3, 9, 0xff, false)];
        let nodes =
            nodes.map(|(port, regime, claims, has_peers)| node(port, regime, claims, has_peers));
        let map = PartitionMap::new(nodes.into()).unwrap();
        let ports: Vec<_> = map.masters[..3].iter().map(SocketAddr::port).collect();
        assert_eq!(ports, [1, 2, 1]);
    }

    #[test]
    fn the_last_node_is_believed_while_its_former_peer_stops() {
        let map = PartitionMap::new(vec![node(1, 0, 0, true), node(2, 0, 0xff, false)]).unwrap();
        assert_eq!(map.masters[0].port(), 2);
    }
}
