//! Bringing a running store's devices into line with its configuration.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use tokio::runtime::Handle;

use super::work_directory::WorkDirectory;
use crate::config::{self, Config, missing_from};
use crate::engine::Engine;
use crate::storage::{Blank, OpenError, Overwrite, Problem, Store};

/// Devices to add and to drain. It has passed every check, and nothing has been written.
pub struct Rearrangement {
    store: Arc<Store>,
    config: config::Namespace,
    added: Vec<Blank>,
    /// As the store spells them.
    draining: Vec<PathBuf>,
}

impl Rearrangement {
    /// What `wanted` asks of the namespaces of `engine`, all of which it has. Blocks for as long
    /// as it takes to be sure that the new devices are blank.
    pub fn examine_all(engine: &Engine, wanted: &Config) -> anyhow::Result<Vec<Self>> {
        let pairs =
            engine.namespaces().filter_map(|it| Some((it.store(), wanted.namespace(it.name())?)));
        let examine = |(store, config): (_, &config::Namespace)| {
            Self::examine(Arc::clone(store), config)
                .with_context(|| format!("namespace {}", config.name))
        };
        pairs.filter(|(_, config)| !config.storage.is_memory()).map(examine).collect()
    }

    fn examine(store: Arc<Store>, config: &config::Namespace) -> anyhow::Result<Self> {
        let (present, wanted) = (store.devices(), config.storage.paths());
        let examine = |path: &PathBuf| Blank::examine(&config.storage, path, Overwrite::Nothing);
        let added =
            missing_from(&present, wanted).iter().map(examine).collect::<Result<Vec<_>, _>>();
        let (added, draining) = (added.map_err(explain)?, missing_from(wanted, &present));
        store.check_room(stays(&draining), added.iter().map(Blank::size).sum())?;
        Ok(Self { store, config: config.clone(), added, draining })
    }

    /// Blocks until the new devices are in use. Draining goes on in the background.
    pub fn apply(self, directory: &mut WorkDirectory) -> anyhow::Result<()> {
        for blank in self.added {
            Handle::current().block_on(self.store.add_device(blank.prepare()?))?;
        }
        // First, so that a restart finds the devices that the file no longer lists.
        directory.remember(&self.config, self.store.id(), &self.draining)?;
        self.store.keep_devices(stays(&self.draining));
        Ok(())
    }
}

/// Picks the devices that are not among `draining`.
pub fn stays(draining: &[PathBuf]) -> impl Fn(&Path) -> bool {
    |path| draining.iter().all(|draining| draining != path)
}

/// Words the refusal of a device that was to join a namespace, which must not be formatted whole.
pub fn explain(error: OpenError) -> anyhow::Error {
    let (Problem::ForeignData(_) | Problem::InUse(_)) = error.problem else { return error.into() };
    anyhow::anyhow!(
        "{error}; if that can be destroyed, run `drumlin format --force --device {}`",
        error.device.display()
    )
}
