//! Every setting, declared once. Reading, suggestions and printing all work from these lists.
//!
//! A table's settings are read in the order listed, so one may refine those above it.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use super::cluster::CLUSTER;
use super::error::{Mistake, Result};
use super::redis::REDIS;
use super::units::{show_seconds, show_size};
use super::value::Value;
use super::{
    Durability, Endpoint, Eviction, EvictionOrder, IoMode, LogFormat, MAX_DEVICES,
    MAX_NAMESPACE_BYTES, MIN_DEVICE_BYTES, Namespace, Network, Service, Storage,
};
use crate::record::{Codec, MAX_RECORD_BYTES};

/// One key of the table that describes a `T`.
pub(super) struct Setting<T> {
    pub key: &'static str,
    pub read: fn(&mut T, Value<'_>) -> Result<()>,
    /// The value in force, in a form that `read` accepts; `None` where the setting does not apply.
    pub show: fn(&T) -> Option<toml::Value>,
}

/// Every key, after the heading of its table.
pub(super) fn all_keys() -> impl Iterator<Item = (&'static str, &'static str)> {
    (SERVICE.iter().map(|setting| ("[service]", setting.key)))
        .chain(NETWORK.iter().map(|setting| ("[network]", setting.key)))
        .chain(CLUSTER.iter().map(|setting| ("[cluster]", setting.key)))
        .chain(NAMESPACE.iter().map(|setting| ("[namespace.NAME]", setting.key)))
        .chain(REDIS.iter().map(|setting| ("[namespace.NAME]", setting.key)))
}

/// Refused in a namespace that has `redis`, where they would do nothing or cut values short.
pub(super) const AEROSPIKE_KEYS: &[&str] =
    &["default-ttl", "transaction-pending-limit", "max-record-size"];

const IO_MODES: &[(&str, IoMode)] =
    &[("auto", IoMode::Auto), ("io-uring", IoMode::IoUring), ("portable", IoMode::Portable)];
const LOG_FORMATS: &[(&str, LogFormat)] = &[("text", LogFormat::Text), ("json", LogFormat::Json)];
const STORAGES: &[(&str, bool)] = &[("device", false), ("memory", true)];
const BUFFERED: Durability = Durability::Buffered { flush_max: Duration::from_millis(100) };
const DURABILITIES: &[(&str, Durability)] = &[("sync", Durability::Sync), ("buffered", BUFFERED)];
const COMPRESSIONS: &[(&str, Option<Codec>)] =
    &[("none", None), ("lz4", Some(Codec::Lz4)), ("zstd", Some(Codec::Zstd))];
const EVICTIONS: &[(&str, Option<Eviction>)] = &[
    ("noeviction", None),
    ("volatile-ttl", Some(Eviction { only_volatile: true, order: EvictionOrder::Ttl })),
    ("volatile-lru", Some(Eviction { only_volatile: true, order: EvictionOrder::Lru })),
    ("volatile-random", Some(Eviction { only_volatile: true, order: EvictionOrder::Random })),
    ("allkeys-lru", Some(Eviction { only_volatile: false, order: EvictionOrder::Lru })),
    ("allkeys-random", Some(Eviction { only_volatile: false, order: EvictionOrder::Random })),
];

/// Ten years of 365.25 days, so that `"10y"` is allowed.
const MAX_TTL: Duration = Duration::from_secs(315_576_000);

pub(super) const SERVICE: &[Setting<Service>] = &[
    Setting {
        key: "work-directory",
        read: |service, value| value.path().map(|path| service.work_directory = path),
        show: |service| text(service.work_directory.display()),
    },
    Setting {
        key: "threads",
        read: |service, value| {
            if !value.is_word("auto") {
                service.threads =
                    NonZeroUsize::new(value.integer(1..=1024).map_err(or_word("auto"))?);
            }
            Ok(())
        },
        show: |service| service.threads.map_or(text("auto"), |threads| number(threads.get())),
    },
    Setting {
        key: "io",
        read: |service, value| value.choice(IO_MODES).map(|mode| service.io = mode),
        show: |service| word(IO_MODES, service.io),
    },
    Setting {
        key: "proto-fd-max",
        read: |service, value| value.integer(1..=2_000_000).map(|max| service.proto_fd_max = max),
        show: |service| number(service.proto_fd_max),
    },
    Setting {
        key: "log-format",
        read: |service, value| value.choice(LOG_FORMATS).map(|format| service.log_format = format),
        show: |service| word(LOG_FORMATS, service.log_format),
    },
];

pub(super) const NETWORK: &[Setting<Network>] = &[
    Setting {
        key: "aerospike",
        read: |network, value| value.address().map(|address| network.aerospike = address),
        show: |network| text(network.aerospike),
    },
    Setting {
        key: "admin",
        read: |network, value| value.address().map(|address| network.admin = address),
        show: |network| text(network.admin),
    },
    Setting {
        key: "fabric",
        read: |network, value| value.address().map(|address| network.fabric = address),
        show: |network| text(network.fabric),
    },
    Setting {
        key: "fabric-access-address",
        read: |network, value| {
            Endpoint::read_or("auto", value).map(|it| network.fabric_access_address = it)
        },
        show: |network| Endpoint::show_or("auto", network.fabric_access_address.as_ref()),
    },
    Setting {
        key: "access-address",
        read: |network, value| {
            Endpoint::read_or("auto", value).map(|it| network.access_address = it)
        },
        show: |network| Endpoint::show_or("auto", network.access_address.as_ref()),
    },
    Setting {
        key: "alternate-access-address",
        read: |network, value| {
            Endpoint::read_or("none", value).map(|it| network.alternate_access_address = it)
        },
        show: |network| Endpoint::show_or("none", network.alternate_access_address.as_ref()),
    },
];

pub(super) const NAMESPACE: &[Setting<Namespace>] = &[
    Setting {
        key: "devices",
        read: |namespace, value| {
            read_paths(value).map(|paths| namespace.storage = Storage::Devices(paths))
        },
        show: |namespace| match &namespace.storage {
            Storage::Devices(paths) => path_list(paths),
            _ => None,
        },
    },
    Setting {
        key: "files",
        read: |namespace, value| {
            read_paths(value).map(|paths| namespace.storage = Storage::Files { paths, size: 0 })
        },
        show: |namespace| match &namespace.storage {
            Storage::Files { paths, .. } => path_list(paths),
            _ => None,
        },
    },
    Setting {
        key: "filesize",
        read: |namespace, value| {
            let Storage::Files { size, .. } = &mut namespace.storage else {
                return Err(value.invalid(
                    "applies only to `files`; devices are used whole, and memory has `data-size`",
                ));
            };
            *size = value.size(MIN_DEVICE_BYTES..=MAX_NAMESPACE_BYTES)?;
            Ok(())
        },
        show: |namespace| match namespace.storage {
            Storage::Files { size, .. } => text(show_size(size)),
            _ => None,
        },
    },
    Setting {
        key: "storage",
        read: |namespace, value| {
            if value.choice(STORAGES)? {
                namespace.storage = Storage::Memory { size: 0 };
                // A flush to RAM is not worth waiting for, nor a read from it worth caching.
                (namespace.durability, namespace.cache_size) = (BUFFERED, 0);
            }
            Ok(())
        },
        show: |namespace| word(STORAGES, namespace.storage.is_memory()),
    },
    Setting {
        key: "data-size",
        read: |namespace, value| {
            let Storage::Memory { size } = &mut namespace.storage else {
                return Err(value.invalid("applies only with `storage = \"memory\"`"));
            };
            *size = value.size(MIN_DEVICE_BYTES..=MAX_NAMESPACE_BYTES)?;
            Ok(())
        },
        show: |namespace| match namespace.storage {
            Storage::Memory { size } => text(show_size(size)),
            _ => None,
        },
    },
    Setting {
        key: "replication-factor",
        read: |namespace, value| {
            value.integer(1..=u8::MAX).map(|copies| namespace.replication_factor = copies)
        },
        show: |namespace| number(namespace.replication_factor),
    },
    Setting {
        key: "min-in-sync",
        read: |namespace, value| {
            let (least, copies) = (value.integer(1..=u8::MAX)?, namespace.replication_factor);
            if least > copies {
                return Err(value.invalid(format_args!("is above `replication-factor` ({copies})")));
            }
            namespace.min_in_sync = least;
            Ok(())
        },
        show: |namespace| number(namespace.min_in_sync),
    },
    Setting {
        key: "default-ttl",
        read: |namespace, value| read_ttl(value).map(|ttl| namespace.default_ttl = ttl),
        show: |namespace| {
            namespace.default_ttl.map_or(text("never"), |ttl| text(show_seconds(ttl.as_secs())))
        },
    },
    Setting {
        key: "durability",
        read: |namespace, value| value.choice(DURABILITIES).map(|when| namespace.durability = when),
        show: |namespace| match namespace.durability {
            _ if namespace.storage.is_memory() => None,
            Durability::Sync => text("sync"),
            Durability::Buffered { .. } => text("buffered"),
        },
    },
    Setting {
        key: "flush-max-ms",
        read: |namespace, value| {
            let Durability::Buffered { flush_max } = &mut namespace.durability else {
                return Err(value.invalid("applies only with `durability = \"buffered\"`"));
            };
            *flush_max = Duration::from_millis(value.integer(1..=60_000)?);
            Ok(())
        },
        show: |namespace| match namespace.durability {
            _ if namespace.storage.is_memory() => None,
            Durability::Buffered { flush_max } => number(flush_max.as_millis()),
            Durability::Sync => None,
        },
    },
    Setting {
        key: "transaction-pending-limit",
        read: |namespace, value| {
            let limit = value.integer(0..=u32::MAX)?;
            namespace.transaction_pending_limit = (limit > 0).then_some(limit);
            Ok(())
        },
        show: |namespace| number(namespace.transaction_pending_limit.unwrap_or(0)),
    },
    Setting {
        key: "read-rate-limit",
        read: |namespace, value| read_rate(value).map(|rate| namespace.read_rate_limit = rate),
        show: |namespace| rate(namespace.read_rate_limit),
    },
    Setting {
        key: "write-rate-limit",
        read: |namespace, value| read_rate(value).map(|rate| namespace.write_rate_limit = rate),
        show: |namespace| rate(namespace.write_rate_limit),
    },
    Setting {
        key: "max-record-size",
        read: |namespace, value| {
            namespace.max_record_size = value.size(1024..=MAX_RECORD_BYTES as u64)? as usize;
            Ok(())
        },
        show: |namespace| text(show_size(namespace.max_record_size as u64)),
    },
    Setting {
        key: "compression",
        read: |namespace, value| {
            value.choice(COMPRESSIONS).map(|codec| namespace.compression = codec)
        },
        show: |namespace| word(COMPRESSIONS, namespace.compression),
    },
    Setting {
        key: "stop-writes-used-pct",
        read: |namespace, value| {
            value.integer(1..=100).map(|percent| namespace.stop_writes_used_pct = percent)
        },
        show: |namespace| number(namespace.stop_writes_used_pct),
    },
    Setting {
        key: "defrag-lwm-pct",
        read: |namespace, value| {
            value.integer(0..=99).map(|percent| namespace.defrag_lwm_pct = percent)
        },
        show: |namespace| number(namespace.defrag_lwm_pct),
    },
    Setting {
        key: "defrag-rate",
        read: |namespace, value| {
            read_size_or("unlimited", value).map(|rate| namespace.defrag_rate = rate)
        },
        show: |namespace| size_or("unlimited", namespace.defrag_rate),
    },
    Setting {
        key: "memory-limit",
        read: |namespace, value| {
            read_size_or("auto", value).map(|limit| namespace.memory_limit = limit)
        },
        show: |namespace| size_or("auto", namespace.memory_limit),
    },
    Setting {
        key: "cache-size",
        read: |namespace, value| {
            value.size(0..=MAX_NAMESPACE_BYTES).map(|size| namespace.cache_size = size)
        },
        show: |namespace| text(show_size(namespace.cache_size)),
    },
    Setting {
        key: "eviction",
        read: |namespace, value| value.choice(EVICTIONS).map(|policy| namespace.eviction = policy),
        show: |namespace| word(EVICTIONS, namespace.eviction),
    },
    Setting {
        key: "max-restart-gap",
        read: |namespace, value| {
            namespace.max_restart_gap = value.duration()?;
            if namespace.max_restart_gap.as_secs() < 60 {
                return Err(value.invalid("the shortest is a minute"));
            }
            Ok(())
        },
        show: |namespace| text(show_seconds(namespace.max_restart_gap.as_secs())),
    },
];

impl Namespace {
    /// Its `eviction` setting, as it is written.
    pub fn eviction_name(&self) -> &'static str {
        EVICTIONS.iter().find(|(_, policy)| *policy == self.eviction).map_or("", |(name, _)| name)
    }
}

fn read_paths(list: Value<'_>) -> Result<Vec<PathBuf>> {
    let items = list.items();
    let count = items.len();
    if !(1..=MAX_DEVICES).contains(&count) {
        return Err(list.invalid(format_args!("expected 1 to {MAX_DEVICES} paths, found {count}")));
    }
    items.into_iter().map(Value::path).collect()
}

fn read_ttl(value: Value<'_>) -> Result<Option<Duration>> {
    if value.is_word("never") {
        return Ok(None);
    }
    let ttl = value.duration().map_err(or_word("never"))?;
    if ttl > MAX_TTL {
        return Err(value.invalid("the longest is ten years; write \"never\" for no expiry"));
    }
    if ttl.subsec_nanos() != 0 {
        return Err(value.invalid("must be a whole number of seconds"));
    }
    Ok((!ttl.is_zero()).then_some(ttl))
}

/// 0 is refused, as it could mean no limit or no operations.
fn read_rate(value: Value<'_>) -> Result<Option<NonZeroU32>> {
    if value.is_word("unlimited") {
        return Ok(None);
    }
    value.integer(1..=100_000_000).map(NonZeroU32::new).map_err(or_word("unlimited"))
}

fn rate(per_second: Option<NonZeroU32>) -> Option<toml::Value> {
    per_second.map_or(text("unlimited"), |per_second| number(per_second.get()))
}

fn read_size_or(word: &str, value: Value<'_>) -> Result<Option<u64>> {
    if value.is_word(word) {
        return Ok(None);
    }
    value.size(1 << 20..=MAX_NAMESPACE_BYTES).map(Some).map_err(or_word(word))
}

pub(super) fn size_or(word: &str, size: Option<u64>) -> Option<toml::Value> {
    size.map_or(text(word), |size| text(show_size(size)))
}

/// Mentions the word that a setting accepts in place of a number.
pub(super) fn or_word(word: &str) -> impl FnOnce(Mistake) -> Mistake {
    move |mistake| Mistake {
        cause: format!("{} ({word:?} is allowed too)", mistake.cause),
        ..mistake
    }
}

pub(super) fn text(value: impl ToString) -> Option<toml::Value> {
    Some(value.to_string().into())
}

pub(super) fn number(value: impl TryInto<i64>) -> Option<toml::Value> {
    value.try_into().ok().map(toml::Value::Integer)
}

pub(super) fn word<T: PartialEq>(choices: &[(&str, T)], chosen: T) -> Option<toml::Value> {
    choices.iter().find(|(_, choice)| *choice == chosen).and_then(|(word, _)| text(word))
}

fn path_list(paths: &[PathBuf]) -> Option<toml::Value> {
    Some(toml::Value::Array(paths.iter().filter_map(|path| text(path.display())).collect()))
}
