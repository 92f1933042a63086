//! Formatting devices.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Buf;
use tracing::info;

use super::{Member, Members, open_if_present};
use crate::config::{self, MAX_DEVICES, Storage};
use crate::io::{Device, Disk};
use crate::storage::error::{OnDevice, OpenError, Problem};
use crate::storage::format::layout::{DEFAULT_BLOCK_BYTES, Layout, MOST_BLOCKS};
use crate::storage::format::superblock::{StoreId, Superblock};
use crate::storage::format::table::Table;
use crate::storage::label::{self, Label, Thoroughness};

/// What formatting may destroy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overwrite {
    /// Only devices that are all zeros are formatted.
    Nothing,
    /// Whatever is there.
    Anything,
}

/// A device that may be formatted, or a file that may be made. Nothing has been written to it.
pub struct Blank {
    path: PathBuf,
    device: Option<Device>,
    filesize: Option<u64>,
}

impl Blank {
    /// Opens one of the paths of `storage`, and makes sure of what `overwrite` says.
    pub fn examine(
        storage: &Storage,
        path: &Path,
        overwrite: Overwrite,
    ) -> Result<Self, OpenError> {
        let device = open_if_present(path)?;
        if let (Some(device), Overwrite::Nothing) = (&device, overwrite) {
            label::check_blank(device, Thoroughness::Whole).on(path)?;
        }
        let filesize = if let Storage::Files { size, .. } = storage { Some(*size) } else { None };
        if device.is_none() && filesize.is_none() {
            return Err(io::Error::from(ErrorKind::NotFound)).on(path);
        }
        Ok(Self { path: path.to_owned(), device: device.and_then(Arc::into_inner), filesize })
    }

    /// Checks, as far as can be done quickly, that a device is blank.
    pub fn check_ends(path: &Path) -> Result<(), OpenError> {
        let check = |device| label::check_blank(&device, Thoroughness::Ends).on(path);
        open_if_present(path)?.map_or(Ok(()), check)
    }

    /// Has a device count as blank whatever it holds, unless it is part of the store `in_use`.
    pub fn force(storage: &Storage, path: &Path, in_use: Option<StoreId>) -> Result<(), OpenError> {
        let label = open_if_present(path)?.map(|device| label::read(&device));
        if matches!(label, Some(Ok(Label::Formatted(it))) if Some(it.store) == in_use) {
            return Err(Problem::Needed).on(path);
        }
        let device = Self::examine(storage, path, Overwrite::Anything)?.prepare()?;
        Disk::block_on(async |disk| label::mark_unused(disk, &device).await).on(path)
    }

    /// The size that it will have.
    pub fn size(&self) -> u64 {
        self.filesize.or(self.device.as_ref().map(Device::size)).unwrap_or(0)
    }

    /// The device, having made or emptied it if it is a file.
    pub fn prepare(self) -> Result<Arc<Device>, OpenError> {
        let mut device =
            self.device.map_or_else(|| Device::create(&self.path), Ok).on(&self.path)?;
        self.filesize.map_or(Ok(()), |size| device.reset_file(size)).on(&self.path)?;
        Ok(Arc::new(device))
    }
}

impl Members {
    /// Makes a namespace's devices into a new, empty store, creating its files if need be.
    pub fn format(config: &config::Namespace, overwrite: Overwrite) -> Result<Self, OpenError> {
        let paths = config.storage.paths();
        let blanks = paths.iter().map(|path| Blank::examine(&config.storage, path, overwrite));
        let devices = blanks.collect::<Result<Vec<_>, _>>()?.into_iter().map(Blank::prepare);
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
        let model = Superblock {
            store: StoreId(blake3::keyed_hash(&seed, b"store").as_slice().get_u128_le()),
            secret: seed,
            members: u128::MAX >> (MAX_DEVICES - devices.len()),
            layout: Layout { block_bytes, blocks: 0 },
            namespace: namespace.to_owned(),
            ..Superblock::unused()
        };
        let mut members =
            Self { members: Vec::new(), departed: Vec::new(), unformatted: Vec::new() };
        for device in devices {
            let superblock = members.make_room_for(&device, &model)?;
            members.members.push(Member { device, superblock });
        }
        for member in members.iter() {
            Disk::block_on(async |disk| member.format(disk).await)?;
        }
        Ok(members)
    }

    /// The superblock of one more device, with a number and blocks that no member has.
    pub(super) fn make_room_for(
        &self,
        device: &Device,
        model: &Superblock,
    ) -> Result<Superblock, OpenError> {
        let (size, path) = (device.size(), device.path());
        let layout = Layout::fitting(size, model.layout.block_bytes);
        if layout.blocks < 3 {
            return Err(Problem::TooSmall(size)).on(path);
        }
        let is_free = |number: &u8| self.iter().all(|member| member.superblock.number != *number);
        let number =
            (0..MAX_DEVICES as u8).find(is_free).ok_or(Problem::TooManyDevices).on(path)?;
        let taken = || self.iter().map(|member| member.superblock.blocks());
        let fits = |first: &u32| {
            let end = first.saturating_add(layout.blocks);
            end <= MOST_BLOCKS && taken().all(|taken| end <= taken.start || taken.end <= *first)
        };
        let starts = taken().map(|taken| taken.end).chain([0]);
        let first_block = starts.filter(fits).min().ok_or(Problem::TooLarge).on(path)?;
        // The run makes it differ from that of any earlier device with this number.
        let secret =
            blake3::keyed_hash(&model.secret, &(model.run << 8 | u64::from(number)).to_le_bytes());
        let members = model.members | 1 << number;
        let (secret, run, confirmed_run) = (secret.into(), 0, 0);
        Ok(Superblock {
            secret,
            members,
            run,
            confirmed_run,
            size,
            layout,
            first_block,
            number,
            ..model.clone()
        })
    }
}

impl Member {
    pub(super) async fn format(&self, disk: &Disk) -> Result<Table, OpenError> {
        let Self { device, superblock } = self;
        info!(namespace = superblock.namespace, device = ?device.path(), bytes = superblock.size, "formatting");
        let format = async {
            // The superblock goes first, so that an interrupted format is known for ours.
            label::write(disk, device, superblock).await?;
            label::wipe_signatures(disk, device).await?;
            Table::create(disk, device, superblock).await
        };
        format.await.on(device.path())
    }
}
