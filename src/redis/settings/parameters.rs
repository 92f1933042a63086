//! The parameters of `CONFIG GET` and `CONFIG SET`, each declared once.

use std::time::Duration;

use super::Facts;
use super::syntax::{self, Parsed, bytes, count, show_switch, within};
use crate::config::{Durability, EventClass, Redis, RedisMode};
use crate::redis::resp::MAX_BULK_BYTES;

pub struct Parameter {
    /// Its name, and then any older ones.
    pub names: &'static [&'static str],
    pub(super) kind: Kind,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Live {
        get: fn(&Redis) -> String,
        set: fn(&mut Redis, &str) -> Parsed<()>,
    },
    /// Takes effect, and is never shown.
    Password,
    /// Bears on safety, limits or durability, so it can be set only to what is true already.
    Fixed {
        get: fn(&Facts<'_>) -> String,
        why: &'static str,
    },
    /// Tunes something that only Redis has. Kept and shown, for the tools that set it.
    Ignored {
        default: &'static str,
        check: fn(&str) -> Parsed<String>,
    },
}

const DURABILITY: &str = "set `durability` in Drumlin's configuration file";
const CONSTANT: &str = "this cannot be changed in Drumlin";

pub const PARAMETERS: &[Parameter] = &[
    Parameter { names: &["requirepass"], kind: Kind::Password },
    live(
        &["protected-mode"],
        |redis| show_switch(redis.protected_mode),
        |redis, text| syntax::switch(text).map(|is_on| redis.protected_mode = is_on),
    ),
    live(
        &["notify-keyspace-events"],
        |redis| redis.keyspace_events.letters(),
        |redis, text| {
            redis.keyspace_events = EventClass::from_letters(text.as_bytes())
                .ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdn'.")?;
            Ok(())
        },
    ),
    live(
        &["busy-reply-threshold", "lua-time-limit"],
        |redis| redis.busy_reply_threshold.as_millis().to_string(),
        |redis, text| script_time(text).map(|time| redis.busy_reply_threshold = time),
    ),
    live(
        &["script-time-limit"],
        |redis| redis.script_time_limit.as_millis().to_string(),
        |redis, text| script_time(text).map(|time| redis.script_time_limit = time),
    ),
    live(
        &["script-memory-limit"],
        |redis| redis.script_memory_limit.to_string(),
        |redis, text| bytes(text, Redis::SCRIPT_BYTES).map(|it| redis.script_memory_limit = it),
    ),
    live(
        &["slowlog-log-slower-than"],
        |redis| redis.slowlog_threshold.map_or("-1".into(), |it| it.as_micros().to_string()),
        |redis, text| {
            let micros = u64::try_from(within(syntax::integer(text)?, -1..=i64::MAX)?).ok();
            redis.slowlog_threshold = micros.map(Duration::from_micros);
            Ok(())
        },
    ),
    live(
        &["slowlog-max-len"],
        |redis| redis.slowlog_max_len.to_string(),
        |redis, text| count(text, Redis::SLOWLOG_LEN).map(|it| redis.slowlog_max_len = it),
    ),
    live(
        &["client-query-buffer-limit"],
        |redis| redis.query_buffer_limit.to_string(),
        |redis, text| bytes(text, Redis::BUFFER_BYTES).map(|it| redis.query_buffer_limit = it),
    ),
    live(
        &["client-output-buffer-limit"],
        |redis| format!("normal 0 0 0 slave 0 0 0 pubsub {} 0 0", redis.pubsub_buffer_limit),
        set_output_limits,
    ),
    fixed(&["appendonly"], DURABILITY, |it| show_switch(!it.namespace.storage.is_memory())),
    fixed(&["appendfsync"], DURABILITY, |it| match it.namespace.durability {
        Durability::Sync => "always".into(),
        Durability::Buffered { flush_max } if flush_max.as_millis() <= 1000 => "everysec".into(),
        Durability::Buffered { .. } => "no".into(),
    }),
    fixed(&["save"], "Drumlin writes no RDB files", |_| String::new()),
    fixed(&["maxmemory"], "a namespace is limited by its storage and `memory-limit`", zero),
    fixed(&["maxmemory-policy"], "set `eviction` in Drumlin's configuration file", |it| {
        it.namespace.eviction_name().into()
    }),
    fixed(&["maxclients"], "set `proto-fd-max` in Drumlin's configuration file", |it| {
        it.max_clients.to_string()
    }),
    fixed(&["databases"], CONSTANT, |it| crate::redis::keyspace::databases(it.mode()).to_string()),
    fixed(&["proto-max-bulk-len"], CONSTANT, |_| MAX_BULK_BYTES.to_string()),
    fixed(&["timeout"], "Drumlin does not close idle connections", zero),
    fixed(&["cluster-enabled"], "set `redis-mode` in Drumlin's configuration file", |it| {
        show_switch(it.mode() == RedisMode::Cluster)
    }),
    fixed(
        &["min-replicas-to-write", "min-slaves-to-write"],
        "set `min-in-sync` in Drumlin's configuration file",
        |it| (it.namespace.min_in_sync - 1).to_string(),
    ),
    ignored_number(&["hash-max-listpack-entries", "hash-max-ziplist-entries"], "512"),
    ignored_size(&["hash-max-listpack-value", "hash-max-ziplist-value"], "64"),
    ignored_number(&["list-max-listpack-size", "list-max-ziplist-size"], "-2"),
    ignored_number(&["list-compress-depth"], "0"),
    ignored_number(&["set-max-intset-entries"], "512"),
    ignored_number(&["set-max-listpack-entries"], "128"),
    ignored_size(&["set-max-listpack-value"], "64"),
    ignored_number(&["zset-max-listpack-entries", "zset-max-ziplist-entries"], "128"),
    ignored_size(&["zset-max-listpack-value", "zset-max-ziplist-value"], "64"),
    ignored_number(&["hz"], "10"),
    ignored_number(&["active-expire-effort"], "1"),
    ignored_number(&["maxmemory-samples"], "5"),
    ignored_switch(&["dynamic-hz"], "yes"),
    ignored_switch(&["activerehashing"], "yes"),
    ignored_switch(&["activedefrag"], "no"),
    ignored_switch(&["lazyfree-lazy-eviction"], "no"),
    ignored_switch(&["lazyfree-lazy-expire"], "no"),
    ignored_switch(&["lazyfree-lazy-server-del"], "no"),
    ignored_switch(&["lazyfree-lazy-user-del"], "no"),
    ignored_switch(&["lazyfree-lazy-user-flush"], "no"),
];

const fn live(
    names: &'static [&'static str],
    get: fn(&Redis) -> String,
    set: fn(&mut Redis, &str) -> Parsed<()>,
) -> Parameter {
    Parameter { names, kind: Kind::Live { get, set } }
}

const fn fixed(
    names: &'static [&'static str],
    why: &'static str,
    get: fn(&Facts<'_>) -> String,
) -> Parameter {
    Parameter { names, kind: Kind::Fixed { get, why } }
}

const fn ignored_number(names: &'static [&'static str], default: &'static str) -> Parameter {
    let check = |text: &str| syntax::integer(text).map(|it| it.to_string());
    Parameter { names, kind: Kind::Ignored { default, check } }
}

const fn ignored_size(names: &'static [&'static str], default: &'static str) -> Parameter {
    let check = |text: &str| bytes(text, 0..=u64::MAX).map(|it| it.to_string());
    Parameter { names, kind: Kind::Ignored { default, check } }
}

const fn ignored_switch(names: &'static [&'static str], default: &'static str) -> Parameter {
    let check = |text: &str| syntax::switch(text).map(show_switch);
    Parameter { names, kind: Kind::Ignored { default, check } }
}

fn zero(_: &Facts<'_>) -> String {
    "0".into()
}

fn script_time(text: &str) -> Parsed<Duration> {
    count(text, Redis::SCRIPT_MS).map(Duration::from_millis)
}

/// Other clients need no limit, as their next request waits until they have read their replies.
fn set_output_limits(redis: &mut Redis, text: &str) -> Parsed<()> {
    let text = text.to_lowercase();
    for limit in text.split_whitespace().collect::<Vec<_>>().chunks(4) {
        match limit {
            ["normal" | "slave" | "replica", "0", "0", "0"] => {}
            ["pubsub", hard, "0", "0"] => {
                redis.pubsub_buffer_limit = bytes(hard, Redis::BUFFER_BYTES)?
            }
            _ => {
                return Err(
                    "only a hard limit for subscribers can be set: 'pubsub 64mb 0 0'".into()
                );
            }
        }
    }
    Ok(())
}

#[cfg(test)]
#[test]
fn the_manual_lists_every_parameter() {
    let manual = include_str!("../../../docs/redis.md");
    for name in PARAMETERS.iter().map(|parameter| parameter.names[0]) {
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
}
