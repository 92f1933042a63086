//! Making sure that the devices given are exactly one store's.

mod changes;
mod formatting;

use std::cmp::Reverse;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use formatting::{Blank, Overwrite};

use super::error::{OnDevice, OpenError, Problem};
use super::format::superblock::{StoreId, Superblock};
use super::label::{self, Label};
use crate::config::{self, Storage};
use crate::io::Device;

/// A formatted device.
pub struct Member {
    pub device: Arc<Device>,
    pub superblock: Superblock,
}

/// All the devices of one store, open and checked against each other.
pub struct Members {
    /// In order of their numbers.
    members: Vec<Member>,
    /// Devices whose removal was cut short before they were marked as unused.
    departed: Vec<Member>,
    unformatted: Vec<PathBuf>,
}

impl Members {
    /// Opens a namespace's devices, and those of `draining` that are still part of it. `expected`
    /// is the store that this node last had there. If it had none and the devices are blank,
    /// returns `None`. Writes nothing.
    pub fn open(
        config: &config::Namespace,
        expected: Option<StoreId>,
        draining: &[PathBuf],
    ) -> Result<Option<Self>, OpenError> {
        let mut devices = Vec::new();
        for path in config.storage.paths() {
            devices.push((path.as_path(), open_if_present(path)?));
        }
        let is_ours = |device: &Arc<Device>| matches!(label::read(device), Ok(Label::Formatted(it)) if Some(it.store) == expected);
        for path in draining {
            // Once drained it may have been put to any use. If it is still needed, it is missed below.
            let device = open_if_present(path).ok().flatten().filter(is_ours);
            devices.extend(device.map(|device| (path.as_path(), Some(device))));
        }
        let members = Self::assemble(&config.name, devices, expected)?;
        if let (Some(members), Storage::Files { size, .. }) = (&members, &config.storage)
            && let Some(odd) = members.iter().find(|member| member.superblock.size != *size)
        {
            return Err(Problem::FilesizeChanged(odd.superblock.size)).on(odd.device.path());
        }
        Ok(members)
    }

    /// Like [`open`](Self::open), for devices that are open already or, if `None`, do not exist.
    pub fn assemble(
        namespace: &str,
        devices: Vec<(&Path, Option<Arc<Device>>)>,
        expected: Option<StoreId>,
    ) -> Result<Option<Self>, OpenError> {
        let (mut members, mut unformatted) = (Vec::new(), Vec::new());
        for (path, device) in devices {
            match device.as_ref().map(label::read).transpose().on(path)?.zip(device) {
                Some((Label::Formatted(superblock), device)) => {
                    members.push(Member { device, superblock });
                }
                _ => unformatted.push(path.to_owned()),
            }
        }
        // Run 0 is that of a device that holds nothing, unless its store's first start was cut short.
        let is_starting = |store| {
            let ours = || members.iter().map(|it| &it.superblock).filter(|it| it.store == store);
            ours().any(|it| it.run > 0) && ours().all(|it| it.confirmed_run == 0)
        };
        let in_use: Vec<_> = members
            .iter()
            .map(|it| it.superblock.run > 0 || is_starting(it.superblock.store))
            .collect();
        let mut in_use = in_use.into_iter();
        let unused = members.extract_if(.., |_| in_use.next() == Some(false));
        unformatted.extend(unused.map(|member| member.device.path().to_owned()));

        if let Some(odd) = members.iter().find(|member| member.superblock.namespace != namespace) {
            let owner = odd.superblock.namespace.clone();
            return Err(Problem::OtherNamespace(owner)).on(odd.device.path());
        }
        let blank = |path: &PathBuf| OpenError::new(path, Problem::Blank);
        if members.is_empty() {
            return expected.map_or(Ok(None), |_| Err(blank(&unformatted[0])));
        }
        let latest = latest_of_store(&members, expected)?;
        let is_departed = |member: &mut Member| latest.members >> member.superblock.number & 1 == 0;
        let departed = members.extract_if(.., is_departed).collect();
        check_agreement(&members)?;
        let (expected, listed) = (latest.members.count_ones(), members.len());
        if listed != expected as usize {
            let missing = || {
                OpenError::new(
                    members[0].device.path(),
                    Problem::MembersMissing { expected, listed },
                )
            };
            return Err(unformatted.first().map_or_else(missing, blank));
        }
        members.sort_by_key(|member| member.superblock.number);
        Ok(Some(Self { members, departed, unformatted }))
    }

    /// The store that they make up.
    pub fn id(&self) -> StoreId {
        self.members[0].superblock.store
    }

    /// The devices that were listed beside them and are no part of any store.
    pub fn unformatted(&self) -> &[PathBuf] {
        &self.unformatted
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Member> {
        self.members.iter()
    }
}

fn open_if_present(path: &Path) -> Result<Option<Arc<Device>>, OpenError> {
    match Device::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => Ok(Some(Arc::new(opened.on(path)?))),
    }
}

/// Checks that all are of one store, and returns the superblock that knows its present members.
fn latest_of_store(members: &[Member], expected: Option<StoreId>) -> Result<Superblock, OpenError> {
    let superblocks = || members.iter().map(|member| &member.superblock);
    // With nothing else to go by, the odd one out is whichever the majority disowns.
    let support = |one: &&Superblock| superblocks().filter(|s| s.store == one.store).count();
    let usual = superblocks().min_by_key(|one| Reverse(support(one))).expect("there is a device");
    let store = expected.unwrap_or(usual.store);
    if let Some(odd) = members.iter().find(|member| member.superblock.store != store) {
        return Err(Problem::OtherStore).on(odd.device.path());
    }
    Ok(superblocks().max_by_key(|it| (it.run, it.confirmed_run)).unwrap_or(usual).clone())
}

fn check_agreement(members: &[Member]) -> Result<(), OpenError> {
    let confirmed_run = members.iter().map(|it| it.superblock.confirmed_run).max().unwrap_or(0);
    for (position, Member { device, superblock }) in members.iter().enumerate() {
        let twin = members[..position].iter().find(|m| m.superblock.number == superblock.number);
        let problem = if superblock.run < confirmed_run {
            Problem::Stale
        } else if let Some(twin) = twin {
            Problem::Duplicate(twin.device.path().to_owned())
        } else if device.size() < superblock.size {
            Problem::Shrunk { formatted: superblock.size, found: device.size() }
        } else {
            continue;
        };
        return Err(problem).on(device.path());
    }
    Ok(())
}
