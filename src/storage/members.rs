//! Formatting devices, and making sure that those given are exactly one store's.

use std::cmp::Reverse;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use bytes::Buf;
use tracing::info;

use super::blocks::Member;
use super::error::{OnDevice, OpenError, Problem};
use super::format::layout::{DEFAULT_BLOCK_BYTES, Layout, SUPERBLOCK_OFFSETS};
use super::format::mirror;
use super::format::superblock::{StoreId, Superblock};
use super::format::table::Table;
use super::label::{self, Label};
use crate::config::{self, Storage};
use crate::io::{Device, Disk};

/// What formatting may destroy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overwrite {
    /// Only devices that are all zeros are formatted.
    Nothing,
    /// Whatever is there.
    Anything,
}

/// All the devices of one store, open and checked against each other.
pub struct Members(pub(super) Vec<Member>);

impl Members {
    /// Opens a namespace's devices. `expected` is the store that this node last had there.
    /// If it had none and the devices are blank, returns `None`. Writes nothing.
    pub fn open(
        config: &config::Namespace,
        expected: Option<StoreId>,
    ) -> Result<Option<Self>, OpenError> {
        let mut devices = Vec::new();
        for path in config.storage.paths() {
            devices.push((path.as_path(), open_if_present(path)?));
        }
        let members = Self::assemble(&config.name, devices, expected)?;
        if let (Some(members), Storage::Files { size, .. }) = (&members, &config.storage)
            && let Some(odd) = members.0.iter().find(|member| member.superblock.size != *size)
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
                _ => unformatted.push(path),
            }
        }
        // A format that was cut short has acknowledged nothing, and is simply done again.
        if expected.is_none() && members.iter().all(|member| member.superblock.run == 0) {
            return Ok(None);
        }
        if let Some(odd) = members.iter().find(|member| member.superblock.namespace != namespace) {
            let owner = odd.superblock.namespace.clone();
            return Err(Problem::OtherNamespace(owner)).on(odd.device.path());
        }
        if let Some(path) = unformatted.first() {
            return Err(Problem::Blank).on(path);
        }
        check_agreement(&members, expected)?;
        members.sort_by_key(|member| member.superblock.number);
        Ok(Some(Self(members)))
    }

    /// Checks, as far as can be done quickly and without writing, that the devices are blank.
    pub fn check_ends_are_blank(config: &config::Namespace) -> Result<(), OpenError> {
        for path in config.storage.paths() {
            if let Some(device) = open_if_present(path)? {
                label::check_blank(&device, label::Thoroughness::Ends).on(path)?;
            }
        }
        Ok(())
    }

    /// Makes a namespace's devices into a new, empty store, creating its files if need be.
    pub fn format(config: &config::Namespace, overwrite: Overwrite) -> Result<Self, OpenError> {
        let paths = config.storage.paths();
        let mut devices = Vec::new();
        for path in paths {
            let device = open_if_present(path)?;
            if let (Some(device), Overwrite::Nothing) = (&device, overwrite) {
                label::check_blank(device, label::Thoroughness::Whole).on(path)?;
            }
            devices.push(device.and_then(Arc::into_inner));
        }
        let prepare = |path: &Path, device: Option<Device>| -> io::Result<_> {
            let Storage::Files { size, .. } = config.storage else {
                return device.map(Arc::new).ok_or(ErrorKind::NotFound.into());
            };
            let mut file = device.map_or_else(|| Device::create(path), Ok)?;
            file.reset_file(size)?;
            Ok(Arc::new(file))
        };
        let devices = paths.iter().zip(devices).map(|(path, found)| prepare(path, found).on(path));
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(io::Error::other).on(&paths[0])?;
        Self::create(&config.name, devices.collect::<Result<_, _>>()?, DEFAULT_BLOCK_BYTES, seed)
    }

    /// Formats open devices whatever they hold, drawing the store's id and secrets from `seed`.
    pub fn create(
        namespace: &str,
        devices: Vec<Arc<Device>>,
        block_bytes: u32,
        seed: [u8; 32],
    ) -> Result<Self, OpenError> {
        let derive = |index: u8| blake3::keyed_hash(&seed, &[index]);
        let store = StoreId(derive(u8::MAX).as_slice().get_u128_le());
        let all = u128::MAX >> (config::MAX_DEVICES - devices.len());
        let (mut members, mut total_bytes) = (Vec::new(), 0);
        for (device, number) in devices.into_iter().zip(0..) {
            let (size, layout) = (device.size(), Layout::fitting(device.size(), block_bytes));
            total_bytes += size;
            if layout.blocks < 3 {
                return Err(Problem::TooSmall(size)).on(device.path());
            } else if total_bytes > config::MAX_NAMESPACE_BYTES {
                return Err(Problem::TooLarge).on(device.path());
            }
            let superblock = Superblock {
                store,
                secret: derive(number).into(),
                members: all,
                run: 0,
                confirmed_run: 0,
                size,
                layout,
                number,
                namespace: namespace.to_owned(),
            };
            members.push(Member { device, superblock });
        }
        for Member { device, superblock } in &members {
            info!(namespace, device = ?device.path(), bytes = superblock.size, "formatting");
            Disk::block_on(async |disk| {
                // The superblock goes first, so that an interrupted format is known for ours.
                mirror::write(disk, device, SUPERBLOCK_OFFSETS, superblock.encode()).await?;
                label::wipe_signatures(disk, device).await?;
                Table::create(disk, device, superblock).await
            })
            .on(device.path())?;
        }
        Ok(Self(members))
    }

    /// The store that they make up.
    pub fn id(&self) -> StoreId {
        self.0[0].superblock.store
    }

    /// Records on every device that a new run has begun, so that any older copy shows as stale.
    pub fn begin_run(&mut self) -> Result<(), OpenError> {
        let run = self.0.iter().map(|member| member.superblock.run).max().unwrap_or(0) + 1;
        for Member { device, .. } in &self.0 {
            device.flush().and_then(|()| label::repair(device)).on(device.path())?;
        }
        self.update(|superblock| superblock.run = run)?;
        self.update(|superblock| superblock.confirmed_run = run)
    }

    fn update(&mut self, change: impl Fn(&mut Superblock)) -> Result<(), OpenError> {
        for Member { device, superblock } in &mut self.0 {
            change(superblock);
            let page = superblock.encode();
            Disk::block_on(async |disk| {
                mirror::write(disk, device, SUPERBLOCK_OFFSETS, page).await
            })
            .on(device.path())?;
        }
        Ok(())
    }
}

fn open_if_present(path: &Path) -> Result<Option<Arc<Device>>, OpenError> {
    match Device::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => Ok(Some(Arc::new(opened.on(path)?))),
    }
}

fn check_agreement(members: &[Member], expected: Option<StoreId>) -> Result<(), OpenError> {
    let superblocks = || members.iter().map(|member| &member.superblock);
    // With nothing else to go by, the odd one out is whichever the majority disowns.
    let support = |one: &&Superblock| superblocks().filter(|s| s.store == one.store).count();
    let usual = superblocks().min_by_key(|one| Reverse(support(one))).expect("there is a device");
    let store = expected.unwrap_or(usual.store);
    let ours = superblocks().filter(|superblock| superblock.store == store);
    let confirmed_run = ours.map(|superblock| superblock.confirmed_run).max().unwrap_or(0);
    for (position, Member { device, superblock }) in members.iter().enumerate() {
        let twin = members[..position].iter().find(|m| m.superblock.number == superblock.number);
        let problem = if superblock.store != store {
            Problem::OtherStore
        } else if superblock.run < confirmed_run {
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
    let (expected, listed) = (usual.members.count_ones(), members.len());
    if listed != expected as usize {
        return Err(Problem::MembersMissing { expected, listed }).on(members[0].device.path());
    }
    Ok(())
}
