//! What a node remembers outside its devices: its name, its cluster, and each namespace's store.
//!
//! Records need none of it. It is how a lone data file that has vanished is told from a new one.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::cluster::control::StateFolder;
use crate::cluster::map::NodeId;
use crate::config::{self, Config};
use crate::io::{CacheFile, make_folder};
use crate::storage::StoreId;

const FILE_NAME: &str = "node.toml";
const CLUSTER_FOLDER: &str = "cluster";

#[derive(Serialize, Deserialize)]
pub struct Identity {
    node: String,
    /// The cluster that has admitted it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cluster: Option<String>,
    #[serde(default)]
    namespace: BTreeMap<String, Remembered>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    pub store: StoreId,
    /// Whether it was made for Redis clients.
    #[serde(default)]
    pub redis: bool,
    /// Where its devices were last found, for naming one that has gone.
    pub devices: Vec<PathBuf>,
    /// Those that its configuration no longer lists, and that may not be empty yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub draining: Vec<PathBuf>,
}

impl Identity {
    /// Reads a work directory's identity, or makes one up if it has none.
    pub fn read(directory: &Path) -> anyhow::Result<Self> {
        let path = directory.join(FILE_NAME);
        let read = || match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let node = format!("{:X}", getrandom::u64()? >> 4 | 1 << 59);
                Ok(Self { node, cluster: None, namespace: BTreeMap::new() })
            }
            text => anyhow::Ok(toml::from_str(&text?)?),
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Refuses to let a member of a cluster serve alone: it would answer from a stale share.
    pub fn check_cluster(&self, config: &Config) -> anyhow::Result<()> {
        let directory = &config.service.work_directory;
        // The cluster may list it before it has heard so.
        let is_listed = || StateFolder::At(directory.join(CLUSTER_FOLDER)).is_member();
        ensure!(
            config.cluster.is_some() || !(self.has_been_in_a_cluster() || is_listed()?),
            "this node has been in the cluster{}, so its records may be partial or out of date; put \
             [cluster] back, or start afresh by deleting {} and running `drumlin format --force` \
             for each namespace",
            self.cluster.as_ref().map(|name| format!(" {name:?}")).unwrap_or_default(),
            directory.display()
        );
        Ok(())
    }

    pub fn has_been_in_a_cluster(&self) -> bool {
        self.cluster.is_some()
    }

    pub fn of(&self, namespace: &str) -> Option<&Remembered> {
        self.namespace.get(namespace)
    }
}

/// A work directory that no other process is using.
pub struct WorkDirectory {
    path: PathBuf,
    /// The open directory, which carries the lock.
    handle: File,
    pub identity: Identity,
}

impl WorkDirectory {
    pub fn claim(path: &Path) -> anyhow::Result<Self> {
        let handle = make_folder(path)
            .with_context(|| format!("cannot use {} (`work-directory`)", path.display()))?;
        match handle.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("{} is in use by a running node", path.display())
            }
            locked => locked?,
        }
        Ok(Self { path: path.to_owned(), handle, identity: Identity::read(path)? })
    }

    pub fn is_claimed(path: &Path) -> bool {
        let is_locked = |handle: File| matches!(handle.try_lock(), Err(TryLockError::WouldBlock));
        File::open(path).is_ok_and(is_locked)
    }

    pub fn node_name(&self) -> &str {
        &self.identity.node
    }

    pub fn node_id(&self) -> anyhow::Result<NodeId> {
        let number = u64::from_str_radix(self.node_name(), 16).map(NodeId);
        let path = self.path.join(FILE_NAME);
        number.with_context(|| format!("{}: `node` is not 1 to 16 hex digits", path.display()))
    }

    /// Where the node keeps its vote and the cluster's map.
    pub fn cluster_folder(&self) -> PathBuf {
        self.path.join(CLUSTER_FOLDER)
    }

    /// Where a namespace notes the records that may differ on other nodes.
    pub fn doubts_of(&self, namespace: &str) -> CacheFile {
        CacheFile::At(self.path.join("doubts").join(namespace).with_extension("doubts"))
    }

    pub fn remember_cluster(&mut self, name: String) -> anyhow::Result<()> {
        if self.identity.cluster.as_ref() == Some(&name) {
            return Ok(());
        }
        self.identity.cluster = Some(name);
        self.save()
    }

    /// Where a namespace keeps the snapshot of its index.
    pub fn snapshot_of(&self, namespace: &str) -> CacheFile {
        CacheFile::At(self.path.join("index").join(namespace).with_extension("snapshot"))
    }

    pub fn remember(
        &mut self,
        config: &config::Namespace,
        store: StoreId,
        draining: &[PathBuf],
    ) -> anyhow::Result<()> {
        let absolute =
            |paths: &[PathBuf]| paths.iter().map(std::path::absolute).collect::<Result<_, _>>();
        let remembered = Remembered {
            store,
            redis: config.redis.is_some(),
            devices: absolute(config.storage.paths())?,
            draining: absolute(draining)?,
        };
        if self.identity.of(&config.name) == Some(&remembered) {
            return Ok(());
        }
        self.identity.namespace.insert(config.name.clone(), remembered);
        self.save()
    }

    /// Saves the node's name, for a node that has had no store to remember.
    pub fn keep_name(&self) -> anyhow::Result<()> {
        if self.path.join(FILE_NAME).exists() { Ok(()) } else { self.save() }
    }

    fn save(&self) -> anyhow::Result<()> {
        let path = self.path.join(FILE_NAME);
        let save = || {
            let draft = path.with_extension("new");
            let mut file = File::create(&draft)?;
            file.write_all(toml::to_string(&self.identity)?.as_bytes())?;
            file.sync_all()?;
            fs::rename(draft, &path)?;
            anyhow::Ok(self.handle.sync_all()?)
        };
        save().with_context(|| format!("cannot write {}", path.display()))
    }
}
