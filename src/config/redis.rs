//! The settings of a namespace that is served to Redis clients.

use std::fmt::{self, Debug, Formatter};
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::settings::{Setting, number, or_word, text, word};
use super::units::show_size;
use super::{Endpoint, EventClass};

const MILLISECOND: Duration = Duration::from_millis(1);
const MODES: &[(&str, RedisMode)] = &[
    ("standalone", RedisMode::Standalone),
    ("cluster", RedisMode::Cluster),
    ("proxy", RedisMode::Proxy),
];

/// How a namespace is served over RESP. `CONFIG SET` changes a copy of this.
#[derive(Clone, Debug, PartialEq)]
pub struct Redis {
    /// Where its clients connect.
    pub address: SocketAddr,
    /// Where a cluster tells them to connect, if not there.
    pub access_address: Option<Endpoint>,
    /// How its keys are spread over a cluster, and what clients are told of that.
    pub mode: RedisMode,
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

/// How a Redis namespace is spread over a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum RedisMode {
    /// One node is master of every key, and the others forward to it and answer as Sentinels.
    Standalone,
    /// Slots are spread, and clients are redirected.
    Cluster,
    /// Slots are spread, and requests are forwarded.
    Proxy,
}

impl Redis {
    /// What the limit on a script's memory may be.
    pub const SCRIPT_BYTES: RangeInclusive<u64> = 16 << 20..=1 << 30;
    /// What the limits on a connection's buffers may be.
    pub const BUFFER_BYTES: RangeInclusive<u64> = 1 << 20..=64 << 30;
    /// What the limit on a script's time may be, in milliseconds.
    pub const SCRIPT_MS: RangeInclusive<u64> = 1..=86_400_000;
    /// How long the slow log may be.
    pub const SLOWLOG_LEN: RangeInclusive<u64> = 0..=1_000_000;

    /// Served at `address`, with every other setting at its default.
    pub fn new(address: SocketAddr) -> Self {
        Self {
            address,
            access_address: None,
            mode: RedisMode::Standalone,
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

/// The keys of a `[namespace.NAME]` table that has `redis`.
pub(super) const REDIS: &[Setting<Redis>] = &[
    Setting {
        key: "redis",
        read: |redis, value| value.address().map(|address| redis.address = address),
        show: |redis| text(redis.address),
    },
    Setting {
        key: "redis-access-address",
        read: |redis, value| Endpoint::read_or("auto", value).map(|it| redis.access_address = it),
        show: |redis| Endpoint::show_or("auto", redis.access_address.as_ref()),
    },
    Setting {
        key: "redis-mode",
        read: |redis, value| value.choice(MODES).map(|mode| redis.mode = mode),
        show: |redis| word(MODES, redis.mode),
    },
    Setting {
        key: "requirepass",
        read: |redis, value| {
            value.secret().map(|secret| redis.password = Some(Password::new(secret.as_bytes())))
        },
        show: |_| None,
    },
    Setting {
        key: "protected-mode",
        read: |redis, value| value.flag().map(|is_on| redis.protected_mode = is_on),
        show: |redis| Some(redis.protected_mode.into()),
    },
    Setting {
        key: "notify-keyspace-events",
        read: |redis, value| {
            const WANTED: &str = "letters from \"Ag$lshzxeKEtmdn\", such as \"Egx\"";
            let classes = EventClass::from_letters(value.text(WANTED)?.as_bytes());
            redis.keyspace_events = classes.ok_or_else(|| value.expected(WANTED))?;
            Ok(())
        },
        show: |redis| text(redis.keyspace_events.letters()),
    },
    Setting {
        key: "busy-reply-threshold",
        read: |redis, value| {
            value
                .duration_in(MILLISECOND, Redis::SCRIPT_MS)
                .map(|it| redis.busy_reply_threshold = it)
        },
        show: |redis| number(redis.busy_reply_threshold.as_millis()),
    },
    Setting {
        key: "script-time-limit",
        read: |redis, value| {
            value.duration_in(MILLISECOND, Redis::SCRIPT_MS).map(|it| redis.script_time_limit = it)
        },
        show: |redis| number(redis.script_time_limit.as_millis()),
    },
    Setting {
        key: "script-memory-limit",
        read: |redis, value| {
            value.size(Redis::SCRIPT_BYTES).map(|it| redis.script_memory_limit = it)
        },
        show: |redis| text(show_size(redis.script_memory_limit)),
    },
    Setting {
        key: "slowlog-log-slower-than",
        read: |redis, value| {
            let read = || value.duration_in(Duration::from_micros(1), 0..=3_600_000_000);
            let threshold = (!value.is_word("never")).then(read).transpose();
            redis.slowlog_threshold = threshold.map_err(or_word("never"))?;
            Ok(())
        },
        show: |redis| redis.slowlog_threshold.map_or(text("never"), |it| number(it.as_micros())),
    },
    Setting {
        key: "slowlog-max-len",
        read: |redis, value| value.integer(Redis::SLOWLOG_LEN).map(|it| redis.slowlog_max_len = it),
        show: |redis| number(redis.slowlog_max_len),
    },
    Setting {
        key: "client-query-buffer-limit",
        read: |redis, value| {
            value.size(Redis::BUFFER_BYTES).map(|it| redis.query_buffer_limit = it)
        },
        show: |redis| text(show_size(redis.query_buffer_limit)),
    },
    Setting {
        key: "pubsub-buffer-limit",
        read: |redis, value| {
            value.size(Redis::BUFFER_BYTES).map(|it| redis.pubsub_buffer_limit = it)
        },
        show: |redis| text(show_size(redis.pubsub_buffer_limit)),
    },
];
