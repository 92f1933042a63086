//! From a file to a `Config`, with the checks that need only the file.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::cluster::{self, CLUSTER};
use super::error::{ConfigError, Mistake, Result};
use super::redis::REDIS;
use super::settings::{AEROSPIKE_KEYS, NAMESPACE, NETWORK, SERVICE, Setting};
use super::value::Value;
use super::{Cluster, Config, MAX_NAMESPACES, Namespace, Redis, Secret, Storage, machine, suggest};

/// The longest name that Aerospike clients accept.
const MAX_NAME_BYTES: usize = 31;

impl Config {
    /// Reads `file`, and checks its paths and addresses against this machine. Changes nothing.
    pub fn load(file: &Path) -> std::result::Result<Self, ConfigError> {
        let unreadable = |source| ConfigError::Unreadable { file: file.to_owned(), source };
        let contents = std::fs::read(file).map_err(unreadable)?;
        let mut folder = std::path::absolute(file).map_err(unreadable)?;
        folder.pop();
        let checked = parse(&contents).and_then(|document| {
            let root = Value::root(&document, &folder);
            let config = read(root, &folder)?;
            machine::check(&config, root)?;
            Ok(config)
        });
        checked.map_err(|mistake| mistake.locate(file, &contents))
    }
}

pub(super) fn parse(contents: &[u8]) -> Result<Spanned<DeValue<'_>>> {
    let not_utf8 = |offset| Mistake {
        offset,
        cause: "the file is not UTF-8 (is it UTF-16 or Latin-1?); save it as UTF-8".to_owned(),
    };
    let text = str::from_utf8(contents).map_err(|error| not_utf8(error.valid_up_to()))?;
    // ASCII saved as UTF-16 without a byte order mark is valid UTF-8, half of it zeros.
    if let Some(offset) = text.find('\0') {
        return Err(not_utf8(offset));
    }
    let table = DeTable::parse(text).map_err(|error| {
        let offset = error.span().unwrap_or_default().start;
        let start = text.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |at| at + 1);
        let line = text[start..].split(['\r', '\n']).next().unwrap_or_default();
        let line = if ["pass", "secret"].iter().any(|it| line.to_lowercase().contains(it)) {
            "a line that may hold a password".to_owned()
        } else {
            line.trim_ascii().chars().map(reveal).collect()
        };
        Mistake { offset, cause: format!("not valid TOML: {}, in: {line}", error.message()) }
    })?;
    Ok(Spanned::new(table.span(), DeValue::Table(table.into_inner())))
}

/// Shows what an editor hides, such as a no-break space pasted from a web page.
fn reveal(character: char) -> String {
    match character {
        ' '..='~' | '\t' => character.to_string(),
        _ => format!("<U+{:04X}>", u32::from(character)),
    }
}

pub(super) fn read(root: Value<'_>, folder: &Path) -> Result<Config> {
    refuse_unknown_keys(root, "at the top level", &["service", "network", "cluster", "namespace"])?;
    let mut config = Config::default_in(folder);
    if let Some(table) = root.get("service") {
        read_table(table, "in [service]", SERVICE, &mut config.service)?;
    }
    if let Some(table) = root.get("network") {
        read_table(table, "in [network]", NETWORK, &mut config.network)?;
    }
    if let Some(table) = root.get("cluster") {
        let mut cluster = Cluster::new("", Vec::new(), Secret(Vec::new()));
        read_table(table, "in [cluster]", CLUSTER, &mut cluster)?;
        cluster::check(&config, &cluster, table)?;
        config.cluster = Some(cluster);
    }
    let is_witness = config.cluster.as_ref().is_some_and(|it| it.witness);
    config.namespaces = match root.get("namespace") {
        Some(tables) if is_witness => {
            return Err(tables.mistake("a `witness` holds no data, so it has no namespaces"));
        }
        None if is_witness => {
            config.service.threads.get_or_insert(NonZeroUsize::MIN);
            Vec::new()
        }
        Some(tables) => read_namespaces(tables)?,
        None => Namespace::defaults_in(&config.service.work_directory),
    };
    refuse_shared_port(&config, root)?;
    Ok(config)
}

fn read_table<T>(
    table: Value<'_>,
    place: &str,
    settings: &[Setting<T>],
    into: &mut T,
) -> Result<()> {
    refuse_unknown_keys(table, place, &keys(settings).collect::<Vec<_>>())?;
    read_settings(table, settings, into)
}

fn keys<T>(settings: &[Setting<T>]) -> impl Iterator<Item = &'static str> {
    settings.iter().map(|setting| setting.key)
}

fn read_settings<T>(table: Value<'_>, settings: &[Setting<T>], into: &mut T) -> Result<()> {
    for setting in settings {
        if let Some(value) = table.get(setting.key) {
            (setting.read)(into, value)?;
        }
    }
    Ok(())
}

fn refuse_unknown_keys(table: Value<'_>, place: &str, known: &[&'static str]) -> Result<()> {
    match table.entries()?.into_iter().find(|entry| !known.contains(&entry.key)) {
        Some(entry) => Err(suggest::unknown_key(entry, place, known)),
        None => Ok(()),
    }
}

fn refuse_shared_port<'a>(config: &'a Config, root: Value<'a>) -> Result<()> {
    let listeners = config.listeners();
    for (position, (keys, address)) in listeners.iter().enumerate() {
        let mut earlier = listeners.iter().take(position);
        if let Some((other, taken)) = earlier.find(|(_, taken)| overlap(*address, *taken)) {
            let written =
                |keys: &[&'a str]| keys.iter().try_fold(root, |table, key| table.get(key));
            let place = written(keys).or(written(other)).unwrap_or(root);
            let (key, other) = (keys.join("."), other.join("."));
            return Err(place.mistake(format_args!(
                "`{other}` ({taken}) and `{key}` ({address}) need different ports"
            )));
        }
    }
    Ok(())
}

fn overlap(a: SocketAddr, b: SocketAddr) -> bool {
    // `[::]` takes the port on IPv4 too.
    let covers = |wide: SocketAddr, other: SocketAddr| {
        wide.ip().is_unspecified() && (wide.is_ipv6() || other.is_ipv4())
    };
    a.port() != 0 && a.port() == b.port() && (a.ip() == b.ip() || covers(a, b) || covers(b, a))
}

fn read_namespaces(parent: Value<'_>) -> Result<Vec<Namespace>> {
    let tables = parent.entries().unwrap_or_default();
    if tables.is_empty() || !tables.iter().all(|table| table.is_table()) {
        return Err(parent.mistake("a namespace's name goes in its heading: [namespace.NAME]"));
    }
    if let Some(extra) = tables.get(MAX_NAMESPACES) {
        return Err(extra.mistake(format_args!("a node has at most {MAX_NAMESPACES} namespaces")));
    }
    tables.into_iter().map(read_namespace).collect()
}

fn read_namespace(table: Value<'_>) -> Result<Namespace> {
    let name = table.key;
    // Other characters separate the fields of info replies, or mean something in a file name.
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.bytes().all(is_safe) {
        return Err(table.mistake(format_args!(
            "the namespace name {name:?} must be 1 to {MAX_NAME_BYTES} ASCII letters, digits, \
             `_` or `-`"
        )));
    }
    let mut namespace = Namespace::new(name, Storage::Devices(Vec::new()));
    let known: Vec<_> = keys(NAMESPACE).chain(keys(REDIS)).collect();
    refuse_unknown_keys(table, &format!("in [namespace.{name}]"), &known)?;
    read_settings(table, NAMESPACE, &mut namespace)?;
    namespace.redis = read_redis(table)?;
    if namespace.storage.is_memory() {
        check_memory_keys(table)?;
    } else {
        check_device_keys(table)?;
    }
    Ok(namespace)
}

fn read_redis(table: Value<'_>) -> Result<Option<Redis>> {
    let Some(address) = table.get("redis") else {
        return match keys(REDIS).find_map(|key| table.get(key)) {
            Some(value) => Err(value.invalid("applies only with `redis = \"ADDRESS\"`")),
            None => Ok(None),
        };
    };
    if let Some(value) = AEROSPIKE_KEYS.iter().find_map(|key| table.get(key)) {
        return Err(value.invalid("does not apply to a namespace that has `redis`"));
    }
    let mut redis = Redis::new(address.address()?);
    read_settings(table, REDIS, &mut redis)?;
    Ok(Some(redis))
}

fn check_memory_keys(table: Value<'_>) -> Result<()> {
    let device_keys = ["devices", "files", "durability", "flush-max-ms"];
    if let Some(value) = device_keys.into_iter().find_map(|key| table.get(key)) {
        return Err(value.invalid("does not apply with `storage = \"memory\"`"));
    }
    table.get("data-size").map(drop).ok_or_else(|| {
        table.mistake("`storage = \"memory\"` needs a size, such as `data-size = \"4GiB\"`")
    })
}

fn check_device_keys(table: Value<'_>) -> Result<()> {
    let name = table.key;
    match (table.get("devices"), table.get("files"), table.get("filesize")) {
        (Some(_), Some(files), _) => {
            Err(files.mistake("a namespace has `devices` or `files`, not both"))
        }
        (None, None, _) => Err(table.mistake(format_args!(
            "[namespace.{name}] has no storage; give it `devices`, or `files` and `filesize`"
        ))),
        (None, Some(files), None) => {
            Err(files.mistake("`files` needs a size for each, such as `filesize = \"64GiB\"`"))
        }
        _ => Ok(()),
    }
}
