//! The settings of a node that is part of a cluster.

use std::fmt::{self, Debug, Formatter};
use std::fs::File;
use std::io::Read;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::error::Result;
use super::settings::{Setting, number, or_word, size_or, text};
use super::value::Value;
use super::{Config, Endpoint, MAX_NAMESPACE_BYTES, Schedule};

const MAX_NAME_BYTES: usize = 63;
const MAX_SEEDS: usize = 64;
const SECRET_BYTES: RangeInclusive<usize> = 16..=4096;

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
    /// Takes the place of `migrate_rate` at some times of day.
    pub migrate_schedule: Schedule,
    /// Like `migrate_rate`, for copies that are behind or missing.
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
            migrate_schedule: Schedule::default(),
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

pub(super) const CLUSTER: &[Setting<Cluster>] = &[
    Setting {
        key: "name",
        read: |cluster, value| read_name(value).map(|name| cluster.name = name),
        show: |cluster| text(&cluster.name),
    },
    Setting {
        key: "seeds",
        read: |cluster, value| read_seeds(value).map(|seeds| cluster.seeds = seeds),
        show: |cluster| Some(cluster.seeds.clone().into()),
    },
    Setting {
        key: "secret",
        read: |cluster, value| {
            read_secret(value, value.secret()?.as_bytes()).map(|secret| cluster.secret = secret)
        },
        show: |_| None,
    },
    Setting {
        key: "secret-file",
        read: |cluster, value| read_secret_file(value).map(|secret| cluster.secret = secret),
        show: |_| None,
    },
    Setting {
        key: "rack-id",
        read: |cluster, value| value.integer(0..=1_000_000).map(|rack| cluster.rack_id = rack),
        show: |cluster| number(cluster.rack_id),
    },
    Setting {
        key: "witness",
        read: |cluster, value| value.flag().map(|is_witness| cluster.witness = is_witness),
        show: |cluster| Some(cluster.witness.into()),
    },
    Setting {
        key: "failure-timeout",
        read: |cluster, value| {
            let range = Duration::from_millis(200)..=Duration::from_secs(60);
            read_duration(value, range).map(|timeout| cluster.failure_timeout = timeout)
        },
        show: |cluster| text(humantime::format_duration(cluster.failure_timeout)),
    },
    Setting {
        key: "repair-delay",
        read: |cluster, value| {
            let range = Duration::ZERO..=Duration::from_secs(30 * 86_400);
            read_duration(value, range).map(|delay| cluster.repair_delay = delay)
        },
        show: |cluster| text(humantime::format_duration(cluster.repair_delay)),
    },
    Setting {
        key: "migrate-rate",
        read: |cluster, value| read_migrate_rate(value).map(|rate| cluster.migrate_rate = rate),
        show: |cluster| show_migrate_rate(cluster.migrate_rate),
    },
    Setting {
        key: "migrate-schedule",
        read: |cluster, value| Schedule::read(value).map(|it| cluster.migrate_schedule = it),
        show: |cluster| Some(cluster.migrate_schedule.show()),
    },
    Setting {
        key: "repair-rate",
        read: |cluster, value| read_rate(value).map(|rate| cluster.repair_rate = rate),
        show: |cluster| size_or("unlimited", cluster.repair_rate),
    },
];

/// The checks of a `[cluster]` table that look at more than one setting.
pub(super) fn check(config: &Config, cluster: &Cluster, table: Value<'_>) -> Result<()> {
    if let Some(key) = ["name", "seeds"].into_iter().find(|key| table.get(key).is_none()) {
        return Err(table.mistake(format_args!("[cluster] needs `{key}`")));
    }
    match (table.get("secret"), table.get("secret-file")) {
        (None, None) => return Err(table.mistake("[cluster] needs `secret` or `secret-file`")),
        (Some(_), Some(file)) => {
            return Err(file.mistake("give `secret` or `secret-file`, not both"));
        }
        _ => {}
    }
    let is_remote =
        |seed: &&String| seed.parse().is_ok_and(|it: SocketAddr| !it.ip().is_loopback());
    let fabric = config.network.fabric;
    match cluster.seeds.iter().find(is_remote).filter(|_| fabric.ip().is_loopback()) {
        Some(seed) => Err(table.get("seeds").unwrap_or(table).invalid(format_args!(
            "{seed} cannot be reached from {fabric}; set `fabric` under [network] to an address \
             that the other nodes can reach"
        ))),
        None => Ok(()),
    }
}

fn read_name(value: Value<'_>) -> Result<String> {
    let name = value.text("a name in quotes")?;
    // Other characters separate the fields of info replies.
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.bytes().all(is_safe) {
        let wanted = format!("1 to {MAX_NAME_BYTES} ASCII letters, digits, `.`, `_` or `-`");
        return Err(value.expected(&wanted));
    }
    Ok(name.to_owned())
}

fn read_seeds(list: Value<'_>) -> Result<Vec<String>> {
    let (items, mut seeds) = (list.items(), Vec::new());
    if !(1..=MAX_SEEDS).contains(&items.len()) {
        let count = items.len();
        return Err(list.invalid(format_args!("expected 1 to {MAX_SEEDS} seeds, found {count}")));
    }
    for item in items {
        let seed = Endpoint::read(item)?;
        if seed.port.is_none() {
            return Err(item.invalid(format_args!("needs its fabric port, as in \"{seed}:3001\"")));
        } else if seeds.contains(&seed.to_string()) {
            return Err(item.invalid(format_args!("{seed} is listed twice")));
        }
        seeds.push(seed.to_string());
    }
    Ok(seeds)
}

fn read_secret_file(value: Value<'_>) -> Result<Secret> {
    // The message leaves the path out, in case the secret itself was written there.
    let unreadable = |error| value.invalid(format_args!("cannot read the file: {error}"));
    let (file, mut contents) = (File::open(value.path()?).map_err(unreadable)?, Vec::new());
    file.take(2 * *SECRET_BYTES.end() as u64).read_to_end(&mut contents).map_err(unreadable)?;
    if matches!(contents[..], [0xff, 0xfe, _, 0, ..] | [0xfe, 0xff, 0, ..] | [_, 0, _, 0, ..]) {
        return Err(value.invalid("the file is UTF-16; save it as UTF-8"));
    }
    read_secret(value, &contents)
}

/// Leaves out what editors add, so that every copy of a secret is the same.
fn read_secret(value: Value<'_>, bytes: &[u8]) -> Result<Secret> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
    if !SECRET_BYTES.contains(&bytes.len()) {
        return Err(value.invalid(format_args!(
            "a secret has {} to {} bytes; `openssl rand -hex 32` makes a good one",
            SECRET_BYTES.start(),
            SECRET_BYTES.end()
        )));
    }
    Ok(Secret(bytes.to_vec()))
}

fn read_duration(value: Value<'_>, range: RangeInclusive<Duration>) -> Result<Duration> {
    let [least, most] = [*range.start(), *range.end()].map(humantime::format_duration);
    let duration = Some(value.duration()?).filter(|it| range.contains(it));
    duration.ok_or_else(|| value.expected(&format!("\"{least}\" to \"{most}\"")))
}

/// 0 is refused, as it could mean no limit or no moves.
fn read_rate(value: Value<'_>) -> Result<Option<u64>> {
    let read = || value.size(1 << 10..=MAX_NAMESPACE_BYTES).map_err(or_word("unlimited"));
    (!value.is_word("unlimited")).then(read).transpose()
}

pub(super) fn read_migrate_rate(value: Value<'_>) -> Result<Option<u64>> {
    if value.is_word("paused") { Ok(Some(0)) } else { read_rate(value).map_err(or_word("paused")) }
}

pub(super) fn show_migrate_rate(rate: Option<u64>) -> Option<toml::Value> {
    if rate == Some(0) { text("paused") } else { size_or("unlimited", rate) }
}
