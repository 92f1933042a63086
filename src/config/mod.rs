//! A node's settings, read from TOML and checked.
//!
//! `settings`, `cluster` and `redis` declare each key once: how it is read and how it is shown. Adding a
//! setting takes a field, an entry there and a row in `docs/configuration.md`. A reload changes it
//! unless `plan` lists it as fixed.

mod cluster;
mod endpoint;
mod error;
mod events;
mod load;
mod machine;
mod plan;
mod redis;
mod schedule;
mod settings;
mod show;
mod source;
mod suggest;
mod units;
mod value;

use std::net::{Ipv4Addr, SocketAddr};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use cluster::{Cluster, Secret};
pub use endpoint::Endpoint;
pub use error::ConfigError;
pub use events::EventClass;
pub use machine::usable_memory_bytes;
pub use plan::{NeedsRestart, Plan, missing_from};
pub use redis::{Password, Redis, RedisMode};
pub use schedule::Schedule;
pub use source::Source;
pub use units::{parse_duration, parse_size};

use crate::record::Codec;

/// The most namespaces a node may have, which is all that Aerospike's C client can track.
pub const MAX_NAMESPACES: usize = 32;
/// The most devices or files one namespace may have.
pub const MAX_DEVICES: usize = 128;
/// The smallest device or file.
pub const MIN_DEVICE_BYTES: u64 = 64 << 20;
/// The most storage one namespace can address on one node.
pub const MAX_NAMESPACE_BYTES: u64 = 64 << 40;

/// Everything a node is told. A value of this type has passed every check.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The `[service]` table.
    pub service: Service,
    /// The `[network]` table.
    pub network: Network,
    /// The `[cluster]` table; `None` for a lone node.
    pub cluster: Option<Cluster>,
    /// The `[namespace.NAME]` tables, in file order.
    pub namespaces: Vec<Namespace>,
}

/// Settings of the process.
#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    /// Holds the node's identity and its index snapshots.
    pub work_directory: PathBuf,
    /// Worker threads; `None` means one for each CPU this process may use.
    pub threads: Option<NonZeroUsize>,
    /// How sockets and devices are driven.
    pub io: IoMode,
    /// The most client connections open at once.
    pub proto_fd_max: usize,
    /// How log lines are written.
    pub log_format: LogFormat,
}

/// How sockets and devices are driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IoMode {
    /// io_uring where the kernel allows it, otherwise the portable path.
    Auto,
    /// io_uring, or refuse to start.
    IoUring,
    /// The portable path.
    Portable,
}

/// How log lines are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    /// A message followed by `key=value` fields.
    Text,
    /// One JSON object a line.
    Json,
}

/// Where the node listens.
#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    /// For Aerospike clients.
    pub aerospike: SocketAddr,
    /// For HTTP.
    pub admin: SocketAddr,
    /// For the other nodes of a cluster.
    pub fabric: SocketAddr,
    /// Where they are told to connect, if not to `fabric`.
    pub fabric_access_address: Option<Endpoint>,
    /// Where a cluster's Aerospike clients are told to connect, if not to `aerospike`.
    pub access_address: Option<Endpoint>,
    /// The same for those that ask for alternate addresses.
    pub alternate_access_address: Option<Endpoint>,
}

/// One namespace: a key space with its own storage and limits.
#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    /// The name clients use.
    pub name: String,
    /// Where its records live.
    pub storage: Storage,
    /// The copies wanted of each record; a lone node keeps one.
    pub replication_factor: u8,
    /// The fewest copies that may acknowledge a write.
    pub min_in_sync: u8,
    /// The lifetime of a record written without one; `None` is forever.
    pub default_ttl: Option<Duration>,
    /// When a write is acknowledged.
    pub durability: Durability,
    /// Writes that may wait behind the first on one key; `None` is no limit.
    pub transaction_pending_limit: Option<u32>,
    /// The most reads a second; `None` is no limit.
    pub read_rate_limit: Option<NonZeroU32>,
    /// The most writes and deletes a second; `None` is no limit.
    pub write_rate_limit: Option<NonZeroU32>,
    /// The largest record before compression, in bytes.
    pub max_record_size: usize,
    /// How values are compressed when they are written.
    pub compression: Option<Codec>,
    /// Writes that add data are refused once live records fill this share of the storage.
    pub stop_writes_used_pct: u8,
    /// Blocks less full than this are cleaned even when there is no shortage of free ones.
    pub defrag_lwm_pct: u8,
    /// The bytes a second that such cleaning may read; `None` is no limit.
    pub defrag_rate: Option<u64>,
    /// The most memory for its index; `None` shares the machine's with other namespaces.
    pub memory_limit: Option<u64>,
    /// The memory for records that are read often.
    pub cache_size: u64,
    /// Which records are deleted to make room; `None` refuses writes instead.
    pub eviction: Option<Eviction>,
    /// A longer time between two runs is taken for a wrong clock.
    pub max_restart_gap: Duration,
    /// How it is served to Redis clients; `None` serves it to Aerospike clients.
    pub redis: Option<Redis>,
}

/// Which records are deleted to make room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Eviction {
    /// Whether records that never expire are spared.
    pub only_volatile: bool,
    /// Which of the rest go first.
    pub order: EvictionOrder,
}

/// Which records are evicted first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvictionOrder {
    /// Those nearest to expiry.
    Ttl,
    /// Those not used lately.
    Lru,
    /// Any.
    Random,
}

/// Where a namespace's records live.
#[derive(Clone, Debug, PartialEq)]
pub enum Storage {
    /// Raw block devices, used whole.
    Devices(Vec<PathBuf>),
    /// Files that each grow to `size` bytes.
    Files {
        /// The files.
        paths: Vec<PathBuf>,
        /// The `filesize` setting.
        size: u64,
    },
    /// RAM, empty at each start.
    Memory {
        /// The `data-size` setting.
        size: u64,
    },
}

impl Storage {
    /// Whether its records end with the process, so that nothing should be saved about them.
    pub fn is_memory(&self) -> bool {
        matches!(self, Self::Memory { .. })
    }

    /// The devices or files.
    pub fn paths(&self) -> &[PathBuf] {
        match self {
            Self::Devices(paths) | Self::Files { paths, .. } => paths,
            Self::Memory { .. } => &[],
        }
    }
}

/// When a write is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Once it is on stable storage.
    Sync,
    /// At once; its flush starts within `flush_max`.
    Buffered {
        /// The `flush-max-ms` setting.
        flush_max: Duration,
    },
}

impl Default for Config {
    /// The settings of a node started without a file: loopback only, data in `./drumlin-data`.
    fn default() -> Self {
        Self::default_in(Path::new("."))
    }
}

impl Config {
    /// The namespace with this name.
    pub fn namespace(&self, name: &str) -> Option<&Namespace> {
        self.namespaces.iter().find(|namespace| namespace.name == name)
    }

    /// Each address that is opened, after the keys that lead to its setting.
    fn listeners(&self) -> Vec<(Vec<&str>, SocketAddr)> {
        let Network { aerospike, admin, fabric, .. } = self.network;
        let own = [(vec!["network", "aerospike"], aerospike), (vec!["network", "admin"], admin)];
        let fabric = self.cluster.as_ref().map(|_| (vec!["network", "fabric"], fabric));
        let redis = self.namespaces.iter().filter_map(|namespace| {
            Some((vec!["namespace", &namespace.name, "redis"], namespace.redis.as_ref()?.address))
        });
        own.into_iter().chain(fabric).chain(redis).collect()
    }

    fn default_in(folder: &Path) -> Self {
        let work_directory = folder.join("drumlin-data");
        Self {
            namespaces: Namespace::defaults_in(&work_directory),
            cluster: None,
            service: Service {
                work_directory,
                threads: None,
                io: IoMode::Auto,
                proto_fd_max: 15_000,
                log_format: LogFormat::Text,
            },
            network: Network {
                aerospike: (Ipv4Addr::LOCALHOST, 3000).into(),
                admin: (Ipv4Addr::LOCALHOST, 8081).into(),
                fabric: (Ipv4Addr::LOCALHOST, 3001).into(),
                fabric_access_address: None,
                access_address: None,
                alternate_access_address: None,
            },
        }
    }
}

impl Namespace {
    /// The namespaces of a node that was given none.
    fn defaults_in(work_directory: &Path) -> Vec<Self> {
        let named = |name| {
            let paths = vec![work_directory.join(format!("{name}.dat"))];
            Self::new(name, Storage::Files { paths, size: 16 << 30 })
        };
        let redis = Some(Redis::new((Ipv4Addr::LOCALHOST, 6379).into()));
        vec![named("test"), Self { redis, ..named("redis") }]
    }

    /// The memory that it may take whatever its index holds.
    pub fn memory_set_aside(&self) -> u64 {
        self.cache_size + if let Storage::Memory { size } = self.storage { size } else { 0 }
    }

    /// A namespace with every other setting at its default.
    pub fn new(name: &str, storage: Storage) -> Self {
        Self {
            name: name.to_owned(),
            storage,
            replication_factor: 2,
            min_in_sync: 1,
            default_ttl: None,
            durability: Durability::Sync,
            transaction_pending_limit: Some(20),
            read_rate_limit: None,
            write_rate_limit: None,
            max_record_size: crate::record::MAX_RECORD_BYTES,
            compression: None,
            stop_writes_used_pct: 90,
            defrag_lwm_pct: 50,
            defrag_rate: Some(64 << 20),
            memory_limit: None,
            cache_size: 64 << 20,
            eviction: None,
            max_restart_gap: Duration::from_secs(24 * 60 * 60),
            redis: None,
        }
    }
}

#[cfg(test)]
mod tests;
