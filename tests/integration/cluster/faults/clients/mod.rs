//! The same calls through each kind of client. None of them sends a write twice.

mod aerospike;
mod redis;

use std::net::SocketAddr;
use std::time::Duration;

use super::history::{Call, Id, Outcome};

/// How long a client waits for a reply: longer than a failover, and shorter than some faults.
fn timeout() -> Duration {
    super::paced(2000)
}

#[derive(Clone, Debug)]
pub struct Key {
    pub name: String,
    /// It is only read and appended to.
    pub is_ledger: bool,
}

pub trait Client {
    fn call(&mut self, key: &Key, call: &Call) -> Outcome;

    /// Whether it finds its way back after an error. Otherwise it is replaced.
    fn recovers(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The official client, which follows the partition map.
    Aerospike,
    /// A bare connection to one node, which has to forward.
    AerospikeNode,
    RedisCluster,
    RedisSentinel,
    /// A plain client of one node.
    RedisNode,
}

impl Kind {
    /// A client of one node connects to the first of `nodes`.
    pub fn connect(self, namespace: &str, nodes: &[SocketAddr]) -> anyhow::Result<Box<dyn Client>> {
        Ok(match self {
            Self::Aerospike => Box::new(aerospike::Official::connect(namespace, nodes)?),
            Self::AerospikeNode => Box::new(aerospike::Bare::connect(namespace, nodes[0])?),
            Self::RedisCluster => Box::new(redis::to_cluster(nodes)?),
            Self::RedisSentinel => Box::new(redis::to_master(namespace, nodes)?),
            Self::RedisNode => Box::new(redis::to_node(nodes[0])?),
        })
    }
}

/// Wide, so that a ledger outgrows one record and a Redis append changes several.
fn encode(ids: &[Id]) -> String {
    ids.iter().map(|id| format!("{id:>300}")).collect()
}

fn decode(text: &str) -> Vec<Id> {
    text.split_whitespace().map(|id| id.parse().unwrap()).collect()
}
