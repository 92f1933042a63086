//! Connections between nodes: encrypted, authenticated by the shared secret, and versioned.
//!
//! A connection starts with TLS 1.3, in which each side proves that it has the key that the secret
//! gives. Then they exchange greetings. After that its bytes belong to its [`Purpose`].

mod accept;
mod channel;
mod greeting;
mod keys;
mod message;
#[cfg(test)]
mod tests;
mod tls;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, TcpListener};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tracing::{debug, warn};

pub use channel::{Arrival, Channel};
pub use message::{put_message, take_message};

use super::map::NodeId;
use crate::config::Secret;
use crate::io::Io;
use crate::io::simulated::Host;
use greeting::Greeting;
use keys::Keys;

/// How often the same refusal is logged.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// What a connection is for, which decides the thread that answers it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Purpose {
    /// Consensus, heartbeats and operators' requests, for the control thread. The rest are for
    /// workers.
    Control,
    /// From a master to a replica.
    Replication {
        /// Its name.
        namespace: String,
    },
    /// Aerospike requests for the master of their partitions.
    Aerospike,
    /// Redis requests, or published messages.
    Redis {
        /// Its name.
        namespace: String,
    },
}

/// One node's way of reaching others. Any thread may use it.
pub struct Fabric {
    greeting: Greeting,
    medium: Medium,
    /// When each recent refusal was logged.
    warned: Mutex<BTreeMap<String, Instant>>,
}

enum Medium {
    Tcp { port: TcpListener, source: Option<IpAddr>, keys: Keys },
    Simulated(Host),
}

impl Fabric {
    /// The fabric of a node that listens on `port`, and connects from the same address.
    /// Deriving the key takes some tens of milliseconds.
    pub fn new(
        cluster: &str,
        secret: &Secret,
        node: NodeId,
        port: TcpListener,
    ) -> io::Result<Self> {
        let keys = Keys::derive(cluster, secret).map_err(io::Error::other)?;
        let source = Some(port.local_addr()?.ip()).filter(|it| !it.is_unspecified());
        port.set_nonblocking(true)?;
        Ok(Self::on(Medium::Tcp { port, source, keys }, cluster, node))
    }

    /// The same on a simulated network, without TLS.
    pub fn simulated(cluster: &str, node: NodeId, host: Host) -> Self {
        Self::on(Medium::Simulated(host), cluster, node)
    }

    fn on(medium: Medium, cluster: &str, node: NodeId) -> Self {
        Self { greeting: Greeting::new(cluster, node), medium, warned: Mutex::default() }
    }

    /// Connects to `host:port`. Fails if `expected` is given and another node answers.
    /// It has no time limit of its own.
    ///
    /// A peer with another secret, cluster name or range of versions is logged, and gives
    /// [`ErrorKind::PermissionDenied`].
    pub async fn connect(
        &self,
        io: &Io,
        address: &str,
        expected: Option<NodeId>,
        purpose: Purpose,
    ) -> io::Result<Channel> {
        let call = async {
            let (socket, tls) = match &self.medium {
                Medium::Tcp { source, keys, .. } => {
                    (io.connect(address, *source).await?, Some(keys.call()?))
                }
                Medium::Simulated(host) => (host.connect(address).await?, None),
            };
            self.greeting.call(Channel::secure(socket, tls).await?, purpose).await
        };
        // Boxed, or every task that might connect would have room for a handshake.
        let channel = Box::pin(call).await.inspect_err(|error| self.report(address, error))?;
        match expected.filter(|node| *node != channel.peer()) {
            Some(node) => {
                Err(io::Error::other(format!("{address} is node {}, not {node}", channel.peer())))
            }
            None => Ok(channel),
        }
    }

    /// Logs why a connection came to nothing. Only a refusal needs an operator.
    fn report(&self, peer: impl Display, error: &io::Error) {
        if error.kind() != ErrorKind::PermissionDenied {
            return debug!(%peer, %error, "no fabric connection");
        }
        let mut warned = self.warned.lock();
        warned.retain(|_, at| at.elapsed() < WARNING_INTERVAL);
        warned.entry(error.to_string()).or_insert_with(|| {
            warn!(%peer, reason = %error, "refusing a fabric connection");
            Instant::now()
        });
    }
}

/// An error that trying again will not mend.
fn refusal(reason: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, reason.into())
}
