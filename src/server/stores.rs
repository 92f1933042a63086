//! Opening, checking and formatting the stores that a configuration names.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, anyhow, ensure};
use tracing::info;

use super::work_directory::{Identity, WorkDirectory};
use crate::config::{self, Config, Storage};
use crate::io::{Clock, Device};
use crate::storage::{
    DEFAULT_BLOCK_BYTES, Keeper, Members, OpenError, Overwrite, Problem, Recovery, Store, StoreId,
};

/// How stores are opened.
#[derive(Clone, Copy)]
pub struct Opening {
    /// The node's worker threads.
    pub threads: usize,
    /// That of [`Recovery`].
    pub accept_loss: bool,
}

/// A recovered store, for which nothing is running yet.
pub struct Opened {
    pub store: Arc<Store>,
    pub keeper: Keeper,
}

/// Recovers `namespaces`, formatting those that are new and blank.
pub fn open(
    namespaces: &[config::Namespace],
    directory: &mut WorkDirectory,
    opening: Opening,
) -> anyhow::Result<Vec<Opened>> {
    // Every device is examined before any is written, so a mistake anywhere changes nothing.
    let found = find_all(namespaces, &directory.identity)?;
    let open =
        |(namespace, members)| open_one(namespace, members, opening).context(label(namespace));
    let opened = namespaces.iter().zip(found).map(open).collect::<anyhow::Result<Vec<_>>>()?;
    // Only now, so that a failure above does not tie a new namespace to its devices.
    for (namespace, (id, _)) in namespaces.iter().zip(&opened) {
        if !namespace.storage.is_memory() {
            directory.remember(namespace, *id)?;
        }
    }
    directory.keep_name()?;
    Ok(opened.into_iter().map(|(_, opened)| opened).collect())
}

/// Recovers the store on `members`, or makes one if there are none.
fn open_one(
    namespace: &config::Namespace,
    members: Option<Members>,
    Opening { threads, accept_loss }: Opening,
) -> anyhow::Result<(StoreId, Opened)> {
    let started = Instant::now();
    let members = match (members, &namespace.storage) {
        (Some(members), _) => members,
        (None, &Storage::Memory { size }) => create_in_memory(&namespace.name, size)?,
        (None, _) => Members::format(namespace, Overwrite::Nothing)?,
    };
    let id = members.id();
    let recovery = Recovery { threads, clock: Clock::system(), accept_loss };
    let (store, keeper) = Store::open(namespace, members, &recovery)?;
    let (records, ms) = (store.statistics().objects, started.elapsed().as_millis() as u64);
    info!(namespace = namespace.name, records, ms, "opened");
    Ok((id, Opened { store, keeper }))
}

fn create_in_memory(name: &str, size: u64) -> anyhow::Result<Members> {
    let (device, mut seed) = (Device::memory(size).context("cannot set memory aside")?, [0; 32]);
    getrandom::fill(&mut seed)?;
    Ok(Members::create(name, vec![Arc::new(device)], DEFAULT_BLOCK_BYTES, seed)?)
}

/// Finds the faults in a configuration's devices that would stop a node before its recovery.
/// Writes nothing. Returns false, having checked nothing, if the node is running.
pub fn check(config: &Config) -> anyhow::Result<bool> {
    let directory = &config.service.work_directory;
    if WorkDirectory::is_claimed(directory) {
        return Ok(false);
    }
    find_all(&config.namespaces, &Identity::read(directory)?).map(|_| true)
}

/// Makes a namespace's devices into a new, empty store.
pub fn format(
    config: &Config,
    namespace: &config::Namespace,
    overwrite: Overwrite,
) -> anyhow::Result<()> {
    ensure!(
        !namespace.storage.is_memory(),
        "{} is in memory, and is empty at each start",
        label(namespace)
    );
    let mut directory = WorkDirectory::claim(&config.service.work_directory)?;
    let mut members = Members::format(namespace, overwrite).with_context(|| label(namespace))?;
    members.begin_run().with_context(|| label(namespace))?;
    directory.remember(namespace, members.id())
}

fn find_all(
    namespaces: &[config::Namespace],
    identity: &Identity,
) -> anyhow::Result<Vec<Option<Members>>> {
    let find = |namespace: &config::Namespace| {
        if namespace.storage.is_memory() {
            return Ok(None);
        }
        let remembered = identity.of(&namespace.name);
        let members = Members::open(namespace, remembered.map(|remembered| remembered.store));
        let members = members.and_then(|members| match members {
            None => Members::check_ends_are_blank(namespace).map(|()| None),
            found => Ok(found),
        });
        members.map_err(|error| explain(error, namespace, identity)).context(label(namespace))
    };
    namespaces.iter().map(find).collect()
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
