//! Opening, checking and formatting the stores that a configuration names.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, anyhow};
use tracing::info;

use super::work_directory::{Identity, WorkDirectory};
use crate::config::{self, Config};
use crate::storage::{Keeper, Members, OpenError, Overwrite, Problem, Recovery, Store};

/// Recovers every namespace, formatting those that are new and blank.
pub fn open(
    config: &Config,
    directory: &mut WorkDirectory,
    recovery: &Recovery,
) -> anyhow::Result<Vec<(Arc<Store>, Keeper)>> {
    // Every device is examined before any is written, so a mistake anywhere changes nothing.
    let found = find_all(config, &directory.identity)?;
    let mut stores = Vec::new();
    for (namespace, members) in config.namespaces.iter().zip(found) {
        let started = Instant::now();
        let open = || {
            let members =
                members.map_or_else(|| Members::format(namespace, Overwrite::Nothing), Ok)?;
            Ok::<_, OpenError>((members.id(), Store::open(namespace, members, recovery)?))
        };
        let (id, (store, keeper)) = open().with_context(|| label(namespace))?;
        directory.remember(namespace, id)?;
        let (records, ms) = (store.statistics().objects, started.elapsed().as_millis() as u64);
        info!(namespace = namespace.name, records, ms, "opened");
        stores.push((store, keeper));
    }
    Ok(stores)
}

/// Finds the faults in a configuration's devices that would stop a node before its recovery.
/// Writes nothing. Returns false, having checked nothing, if the node is running.
pub fn check(config: &Config) -> anyhow::Result<bool> {
    let directory = &config.service.work_directory;
    if WorkDirectory::is_claimed(directory) {
        return Ok(false);
    }
    find_all(config, &Identity::read(directory)?).map(|_| true)
}

/// Makes a namespace's devices into a new, empty store.
pub fn format(
    config: &Config,
    namespace: &config::Namespace,
    overwrite: Overwrite,
) -> anyhow::Result<()> {
    let mut directory = WorkDirectory::claim(&config.service.work_directory)?;
    let mut members = Members::format(namespace, overwrite).with_context(|| label(namespace))?;
    members.begin_run().with_context(|| label(namespace))?;
    directory.remember(namespace, members.id())
}

fn find_all(config: &Config, identity: &Identity) -> anyhow::Result<Vec<Option<Members>>> {
    let find = |namespace: &config::Namespace| {
        let remembered = identity.of(&namespace.name);
        let members = Members::open(namespace, remembered.map(|remembered| remembered.store));
        let members = members.and_then(|members| match members {
            None => Members::check_ends_are_blank(namespace).map(|()| None),
            found => Ok(found),
        });
        members.map_err(|error| explain(error, namespace, identity)).context(label(namespace))
    };
    config.namespaces.iter().map(find).collect()
}

/// Adds what only the work directory knows, and the way out.
fn explain(error: OpenError, namespace: &config::Namespace, identity: &Identity) -> anyhow::Error {
    let name = &namespace.name;
    match (&error.problem, identity.of(name)) {
        (Problem::MembersMissing { .. }, Some(remembered)) => {
            let paths = namespace.storage.paths().iter();
            let listed: Vec<_> = paths.flat_map(std::path::absolute).collect();
            let gone = remembered.devices.iter().filter(|path| !listed.contains(path));
            let gone: Vec<_> = gone.map(|path| path.display().to_string()).collect();
            anyhow!("{error}; no longer listed: {}", gone.join(", "))
        }
        (Problem::Blank | Problem::OtherStore | Problem::Stale, _) => anyhow!(
            "{error}; put the right device back, or empty the whole namespace with \
             `drumlin format --force --namespace {name}`"
        ),
        _ => error.into(),
    }
}

fn label(namespace: &config::Namespace) -> String {
    format!("namespace {}", namespace.name)
}
