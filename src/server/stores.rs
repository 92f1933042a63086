//! Opening, checking and formatting the stores that a configuration names.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, anyhow, bail, ensure};
use tracing::info;

use super::addresses::OwnHost;
use super::devices;
use super::work_directory::{Identity, WorkDirectory};
use crate::config::{self, Config, Storage, missing_from};
use crate::io::{Clock, Device};
use crate::storage::{
    Blank, DEFAULT_BLOCK_BYTES, Inspection, Members, Memory, OpenError, Opened, Overwrite, Problem,
    Recovery, Store,
};

/// How a node with this configuration recovers its stores.
pub fn recovery(config: &Config, accept_loss: bool) -> anyhow::Result<Recovery> {
    let threads = config.service.threads.map_or_else(std::thread::available_parallelism, Ok)?.get();
    let memory = Memory::of_machine().context("cannot tell how much memory there is")?;
    Ok(Recovery {
        threads,
        clock: Clock::system(),
        accept_loss,
        is_in_cluster: config.cluster.is_some(),
        memory,
    })
}

/// Recovers `namespaces`, formatting those that are new and blank.
pub fn open(
    namespaces: &[config::Namespace],
    directory: &mut WorkDirectory,
    recovery: &Recovery,
) -> anyhow::Result<Vec<Opened>> {
    // Every device is examined before any is written, so a mistake anywhere changes nothing.
    let found = find_all(namespaces, &directory.identity)?;
    let open = |(namespace, members)| {
        open_one(namespace, members, directory, recovery).context(label(namespace))
    };
    let opened = namespaces.iter().zip(found).map(open).collect::<anyhow::Result<Vec<_>>>()?;
    // Only now, so that a failure above does not tie a new namespace to its devices.
    for (namespace, Opened { store, .. }) in namespaces.iter().zip(&opened) {
        if !namespace.storage.is_memory() {
            let draining = missing_from(namespace.storage.paths(), &store.devices());
            directory.remember(namespace, store.id(), &draining)?;
            store.keep_devices(devices::stays(&draining));
        }
    }
    directory.keep_name()?;
    Ok(opened)
}

/// Recovers the store on `members`, or makes one if there are none.
fn open_one(
    namespace: &config::Namespace,
    members: Option<Members>,
    directory: &WorkDirectory,
    recovery: &Recovery,
) -> anyhow::Result<Opened> {
    let started = Instant::now();
    let members = match (members, &namespace.storage) {
        (Some(members), _) => members,
        (None, &Storage::Memory { size }) => create_in_memory(&namespace.name, size)?,
        (None, _) => Members::format(namespace, Overwrite::Nothing)
            .map_err(|error| explain_unformatted(error, namespace))?,
    };
    let snapshots =
        (!namespace.storage.is_memory()).then(|| directory.snapshot_of(&namespace.name));
    let opened = Store::open(namespace, members, snapshots, recovery)?;
    // Recovery's working memory would otherwise stay resident until something else needed it.
    mimalloc::collect(true);
    let (records, ms) = (opened.store.objects(), started.elapsed().as_millis() as u64);
    info!(namespace = namespace.name, records, ms, "opened");
    Ok(opened)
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
    if let Some(cluster) = &config.cluster {
        OwnHost::find(&config.network, cluster)?;
    }
    if WorkDirectory::is_claimed(directory) {
        return Ok(false);
    }
    let identity = Identity::read(directory)?;
    identity.check_cluster(config)?;
    find_all(&config.namespaces, &identity).map(|_| true)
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
    let members = Members::format(namespace, overwrite)
        .map_err(|error| explain_unformatted(error, namespace));
    let mut members = members.context(label(namespace))?;
    members.take_up(0).context(label(namespace))?;
    directory.remember(namespace, members.id(), &[])
}

/// Has one of a configuration's devices count as blank, whatever it holds.
pub fn blank_device(config: &Config, device: &Path) -> anyhow::Result<()> {
    let lists_it =
        |it: &&config::Namespace| missing_from(it.storage.paths(), &[device.into()]).is_empty();
    let namespace = config.namespaces.iter().find(lists_it);
    let namespace =
        namespace.with_context(|| format!("no namespace lists {}", device.display()))?;
    let identity = Identity::read(&config.service.work_directory)?;
    Ok(Blank::force(
        &namespace.storage,
        device,
        identity.of(&namespace.name).map(|remembered| remembered.store),
    )?)
}

/// Reads a stopped namespace's whole log. Returns `None` if it has none.
pub fn inspect(
    config: &Config,
    namespace: &config::Namespace,
) -> anyhow::Result<Option<Inspection>> {
    let directory = &config.service.work_directory;
    ensure!(
        !WorkDirectory::is_claimed(directory),
        "{}: the node is running; stop it first",
        label(namespace)
    );
    let recovery = recovery(config, true)?;
    let members = find(namespace, &Identity::read(directory)?)?;
    members
        .map(|members| Inspection::of(namespace, members, &recovery))
        .transpose()
        .context(label(namespace))
}

fn find_all(
    namespaces: &[config::Namespace],
    identity: &Identity,
) -> anyhow::Result<Vec<Option<Members>>> {
    namespaces.iter().map(|namespace| find(namespace, identity)).collect()
}

fn find(namespace: &config::Namespace, identity: &Identity) -> anyhow::Result<Option<Members>> {
    if namespace.storage.is_memory() {
        return Ok(None);
    }
    let (paths, remembered) = (namespace.storage.paths(), identity.of(&namespace.name));
    // Each protocol would misread the other's records, and could damage them.
    if let Some(remembered) = remembered.filter(|it| it.redis != namespace.redis.is_some()) {
        let (clients, mend) = if remembered.redis {
            ("Redis", "give it `redis` again")
        } else {
            ("Aerospike", "take `redis` out")
        };
        bail!(
            "{}: its records are those of {clients} clients; {mend}, or empty it with \
             `drumlin format --force --namespace {}`",
            label(namespace),
            namespace.name
        );
    }
    let draining = remembered.map(|it| missing_from(paths, &it.draining)).unwrap_or_default();
    let check = |paths: &[PathBuf]| paths.iter().try_for_each(|path| Blank::check_ends(path));
    let found = match Members::open(namespace, remembered.map(|it| it.store), &draining) {
        Ok(Some(members)) => {
            check(members.unformatted()).map(|()| Some(members)).map_err(devices::explain)
        }
        Ok(None) => {
            check(paths).map(|()| None).map_err(|error| explain_unformatted(error, namespace))
        }
        Err(error) => Err(explain(error, namespace, identity)),
    };
    found.context(label(namespace))
}

fn explain_unformatted(error: OpenError, namespace: &config::Namespace) -> anyhow::Error {
    let (Problem::ForeignData(_) | Problem::InUse(_)) = error.problem else { return error.into() };
    anyhow!(
        "{error}; if that can be destroyed, run `drumlin format --force --namespace {}`",
        namespace.name
    )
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
            anyhow!(
                "{error}; no longer listed: {}; to take a device out, start with it listed, then \
                 remove it from the file and run `drumlin reload`",
                gone.join(", ")
            )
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
