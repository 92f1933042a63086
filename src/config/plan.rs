//! What it takes to bring a running node from one configuration to another.

use std::fmt::{self, Display, Formatter};
use std::mem::discriminant;
use std::path::PathBuf;

use super::cluster::CLUSTER;
use super::redis::REDIS;
use super::settings::{NAMESPACE, NETWORK, SERVICE, Setting};
use super::{Config, Namespace, Redis, Storage};

/// The settings that a running node cannot change. It takes any other from a reload.
const FIXED_KEYS: &[&str] = &[
    "work-directory",
    "threads",
    "io",
    "log-format",
    "aerospike",
    "admin",
    "fabric",
    "fabric-access-address",
    "access-address",
    "alternate-access-address",
    "name",
    "rack-id",
    "witness",
    "failure-timeout",
    "filesize",
    "data-size",
    "durability",
    "redis",
    "redis-access-address",
    "redis-mode",
];
/// Compared path by path, as their order and spelling mean nothing.
const PATH_LIST_KEYS: &[&str] = &["devices", "files"];

/// The differences between two configurations, all of which a running node can follow.
#[derive(Debug, Default)]
pub struct Plan {
    /// Namespaces that the node does not have yet.
    pub new_namespaces: Vec<Namespace>,
    /// One for each namespace whose `devices` or `files` differ.
    device_changes: Vec<DeviceChange>,
    setting_changes: Vec<SettingChange>,
}

/// The paths that a namespace's `devices` or `files` have gained and lost.
#[derive(Debug)]
struct DeviceChange {
    namespace: String,
    added: Vec<PathBuf>,
    removed: Vec<PathBuf>,
}

/// The differences that a running node cannot follow.
#[derive(Debug, thiserror::Error)]
#[error("only a restart can make these changes: {}", .0.join("; "))]
pub struct NeedsRestart(Vec<String>);

#[derive(Debug)]
struct SettingChange {
    table: String,
    key: &'static str,
    from: toml::Value,
    to: toml::Value,
}

impl Plan {
    /// The way from `running` to `wanted`, or every difference that rules one out.
    pub fn between(running: &Config, wanted: &Config) -> Result<Self, NeedsRestart> {
        let (mut plan, mut refused) = (Self::default(), Vec::new());
        plan.compare("service", SERVICE, &running.service, &wanted.service);
        plan.compare("network", NETWORK, &running.network, &wanted.network);
        match (&running.cluster, &wanted.cluster) {
            (Some(old), Some(new)) => {
                plan.compare("cluster", CLUSTER, old, new);
                refused.extend((old.secret != new.secret).then(|| "[cluster] secret".to_owned()));
            }
            (None, Some(_)) => refused.push("[cluster] added".to_owned()),
            (Some(_), None) => refused.push("[cluster] removed".to_owned()),
            (None, None) => {}
        }
        for old in &running.namespaces {
            let table = format!("namespace.{}", old.name);
            match wanted.namespace(&old.name) {
                None => refused.push(format!("[{table}] removed")),
                Some(new) if discriminant(&old.storage) != discriminant(&new.storage) => {
                    let (from, to) = (kind(&old.storage), kind(&new.storage));
                    refused.push(format!("[{table}] storage: {from} -> {to}"));
                }
                Some(new) if old.redis.is_some() != new.redis.is_some() => {
                    let change = if new.redis.is_some() { "added" } else { "removed" };
                    refused.push(format!("[{table}] redis: {change}"));
                }
                Some(new) => {
                    plan.compare(&table, NAMESPACE, old, new);
                    if let (Some(old), Some(new)) = (&old.redis, &new.redis) {
                        plan.compare_redis(&table, old, new);
                    }
                    plan.device_changes.extend(DeviceChange::between(old, new));
                }
            }
        }
        let new = wanted.namespaces.iter().filter(|new| running.namespace(&new.name).is_none());
        plan.new_namespaces = new.cloned().collect();
        let fixed = plan.setting_changes.iter().filter(|change| FIXED_KEYS.contains(&change.key));
        refused.extend(fixed.map(SettingChange::to_string));
        if refused.is_empty() { Ok(plan) } else { Err(NeedsRestart(refused)) }
    }

    /// A line for each difference.
    pub fn describe(&self) -> Vec<String> {
        let added = self.new_namespaces.iter().map(|new| format!("[namespace.{}] added", new.name));
        (self.setting_changes.iter().map(SettingChange::to_string))
            .chain(self.device_changes.iter().map(DeviceChange::to_string))
            .chain(added)
            .collect()
    }

    fn compare_redis(&mut self, table: &str, old: &Redis, new: &Redis) {
        self.compare(table, REDIS, old, new);
        if old.password != new.password {
            let hidden = |redis: &Redis| redis.password.map_or("(none)", |_| "(hidden)").into();
            let (table, from, to) = (table.to_owned(), hidden(old), hidden(new));
            self.setting_changes.push(SettingChange { table, key: "requirepass", from, to });
        }
    }

    fn compare<T>(&mut self, table: &str, settings: &[Setting<T>], old: &T, new: &T) {
        for Setting { key, show, .. } in settings {
            // A setting stops or starts applying only through another, which is reported itself.
            if let (Some(from), Some(to)) = (show(old), show(new))
                && from != to
                && !PATH_LIST_KEYS.contains(key)
            {
                self.setting_changes.push(SettingChange { table: table.to_owned(), key, from, to });
            }
        }
    }
}

impl DeviceChange {
    fn between(old: &Namespace, new: &Namespace) -> Option<Self> {
        let (before, after) = (old.storage.paths(), new.storage.paths());
        let (added, removed) = (missing_from(before, after), missing_from(after, before));
        let differs = !added.is_empty() || !removed.is_empty();
        differs.then(|| Self { namespace: old.name.clone(), added, removed })
    }
}

/// Those of `paths` that `list` lacks under any spelling.
pub fn missing_from(list: &[PathBuf], paths: &[PathBuf]) -> Vec<PathBuf> {
    let resolve = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
    let list: Vec<_> = list.iter().map(resolve).collect();
    paths.iter().filter(|path| !list.contains(&resolve(path))).cloned().collect()
}

fn kind(storage: &Storage) -> &'static str {
    match storage {
        Storage::Devices(_) => "devices",
        Storage::Files { .. } => "files",
        Storage::Memory { .. } => "memory",
    }
}

impl Display for SettingChange {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}: {} -> {}", self.table, self.key, self.from, self.to)
    }
}

impl Display for DeviceChange {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let added = self.added.iter().map(|path| format!("add {}", path.display()));
        let removed = self.removed.iter().map(|path| format!("remove {}", path.display()));
        let steps: Vec<_> = added.chain(removed).collect();
        write!(f, "[namespace.{}] {}", self.namespace, steps.join(", "))
    }
}
