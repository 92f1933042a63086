//! A server and a connection to it, in either protocol.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use super::request::{Outcome, Request};
use super::{Arguments, aerospike, redis};

#[derive(Clone)]
pub enum Server {
    Aerospike(Arc<aerospike::Cluster>),
    Redis(Arc<redis::Server>),
}

pub enum Client {
    Aerospike(aerospike::Client),
    Redis(redis::Client),
}

impl Server {
    /// Finds the server. A cluster is then followed by a task on the current runtime.
    pub async fn find(arguments: &Arguments) -> anyhow::Result<Self> {
        if arguments.redis {
            return Ok(Self::Redis(Arc::new(redis::Server::find(arguments).await?)));
        }
        let cluster = aerospike::Cluster::discover(arguments).await?;
        tokio::spawn(Arc::clone(&cluster).follow());
        Ok(Self::Aerospike(cluster))
    }

    pub fn node_count(&self) -> usize {
        match self {
            Self::Aerospike(cluster) => cluster.node_count(),
            Self::Redis(_) => 1,
        }
    }

    pub async fn connect(&self) -> anyhow::Result<Client> {
        Ok(match self {
            Self::Aerospike(to) => Client::Aerospike(aerospike::Client::connect(to).await?),
            Self::Redis(to) => Client::Redis(redis::Client::connect(to).await?),
        })
    }
}

impl Client {
    /// Replaces `outcomes` with one for each request. The Redis client pipelines them.
    pub async fn execute(&mut self, requests: &[Request], outcomes: &mut Vec<Outcome>) {
        outcomes.clear();
        match self {
            Self::Aerospike(client) => {
                for &request in requests {
                    outcomes.push(client.execute(request).await);
                }
            }
            Self::Redis(client) => client.execute(requests, outcomes).await,
        }
    }
}

/// Gives `host` a port unless it has one.
pub fn with_port(host: &str, port: u16) -> String {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => SocketAddr::new(address, port).to_string(),
        Err(_) if host.contains(':') => host.to_owned(),
        Err(_) => format!("{host}:{port}"),
    }
}
