//! The settings of a node that is part of a cluster.

use std::fmt::{self, Debug, Formatter};
use std::time::Duration;

/// The `[cluster]` table.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    /// What its nodes call it.
    pub name: String,
    /// Fabric addresses, as `host:port`, at which to look for it.
    pub seeds: Vec<String>,
    /// What its nodes prove to each other that they know.
    pub secret: Secret,
    /// Copies of a partition go to different racks where they can.
    pub rack_id: u32,
    /// It votes and holds no data.
    pub witness: bool,
    /// How long a node may be silent before others take its partitions over.
    pub failure_timeout: Duration,
    /// How long a node may be down before its copies are made anew elsewhere.
    pub repair_delay: Duration,
    /// The bytes a second that this node sends, and receives, for a rebalance; `None` is no limit.
    pub migrate_rate: Option<u64>,
    /// The same for copies that are behind or missing.
    pub repair_rate: Option<u64>,
}

impl Cluster {
    /// A node with every other setting at its default.
    pub fn new(name: &str, seeds: Vec<String>, secret: Secret) -> Self {
        Self {
            name: name.to_owned(),
            seeds,
            secret,
            rack_id: 0,
            witness: false,
            failure_timeout: Duration::from_millis(1200),
            repair_delay: Duration::from_secs(10 * 60),
            migrate_rate: Some(100 << 20),
            repair_rate: Some(200 << 20),
        }
    }
}

/// A cluster's shared secret, which nothing shows.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(pub Vec<u8>);

impl Debug for Secret {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
