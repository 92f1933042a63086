//! The settings of a namespace that is served to Redis clients.

use std::fmt::{self, Debug, Formatter};
use std::net::SocketAddr;
use std::time::Duration;

use super::EventClass;

/// How a namespace is served over RESP. `CONFIG SET` changes a copy of this.
#[derive(Clone, Debug, PartialEq)]
pub struct Redis {
    /// Where its clients connect.
    pub address: SocketAddr,
    /// What they must give to `AUTH`.
    pub password: Option<Password>,
    /// Whether clients on other machines are refused while there is no password.
    pub protected_mode: bool,
    /// Which keyspace notifications are published.
    pub keyspace_events: EventClass,
    /// How long a script runs before other clients are answered `BUSY`.
    pub busy_reply_threshold: Duration,
    /// How long a script runs before it is stopped, with nothing applied.
    pub script_time_limit: Duration,
    /// The memory that a running script may take.
    pub script_memory_limit: u64,
    /// Commands that take this long go in the slow log; `None` keeps none.
    pub slowlog_threshold: Option<Duration>,
    /// How many of them are kept.
    pub slowlog_max_len: u64,
    /// The most input that one connection may have waiting.
    pub query_buffer_limit: u64,
    /// The most published messages, in bytes, that may wait for one subscriber.
    pub pubsub_buffer_limit: u64,
}

impl Redis {
    /// Served at `address`, with every other setting at its default.
    pub fn new(address: SocketAddr) -> Self {
        Self {
            address,
            password: None,
            protected_mode: true,
            keyspace_events: EventClass::empty(),
            busy_reply_threshold: Duration::from_secs(5),
            script_time_limit: Duration::from_secs(30),
            script_memory_limit: 256 << 20,
            slowlog_threshold: Some(Duration::from_millis(10)),
            slowlog_max_len: 128,
            query_buffer_limit: 1 << 30,
            pubsub_buffer_limit: 32 << 20,
        }
    }
}

/// A password, kept only as a hash so that nothing can show it. Compares in constant time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Password(blake3::Hash);

impl Password {
    /// The password with this text.
    pub fn new(text: &[u8]) -> Self {
        Self(blake3::hash(text))
    }
}

impl Debug for Password {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("Password(..)")
    }
}
