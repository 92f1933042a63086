//! Examining a stopped store without changing it.

use std::path::PathBuf;

use super::block::Phase;
use super::blocks::{Blocks, Volume};
use super::damage::Damage;
use super::recovery::Access;
use super::{Members, OpenError, Recovery, SetStatistics};
use crate::config;

/// What a scan of a store's whole log found.
pub struct Inspection {
    /// Live records.
    pub objects: u64,
    /// The named sets.
    pub sets: Vec<SetStatistics>,
    /// Its devices.
    pub devices: Vec<DeviceReport>,
    /// Every damaged place in the log.
    pub damage: Vec<Damage>,
}

/// What one device holds.
#[derive(Default)]
pub struct DeviceReport {
    /// Its name.
    pub path: PathBuf,
    /// The space in all its blocks.
    pub total_bytes: u64,
    /// The space in its free blocks.
    pub free_bytes: u64,
    /// The space of live records, overstated by at most 5%.
    pub live_bytes: u64,
    /// The space of tombstones.
    pub tombstone_bytes: u64,
    /// How many of its blocks in use are 0 to 10% live, 10 to 20%, and so on.
    pub blocks_by_tenth: [u64; 10],
    /// Pages of its block table that have only one good copy. The next start repairs them.
    pub table_pages_to_repair: usize,
}

impl Inspection {
    /// Reads all that is in use on `members`, and writes nothing.
    pub fn of(
        config: &config::Namespace,
        mut members: Members,
        recovery: &Recovery,
    ) -> Result<Self, OpenError> {
        let recovery = Recovery { accept_loss: true, ..recovery.clone() };
        let found = recovery.run(config, &mut members, None, Access::ReadOnly)?;
        let devices =
            found.blocks.volumes().zip(&found.tables.0).map(|(volume, table)| DeviceReport {
                table_pages_to_repair: table.bad_copies(),
                ..DeviceReport::of(&found.blocks, &volume)
            });
        let (objects, sets) = (found.sets.objects(), found.sets.statistics());
        Ok(Self { objects, sets, devices: devices.collect(), damage: found.damage })
    }
}

impl DeviceReport {
    fn of(blocks: &Blocks, volume: &Volume) -> Self {
        let mut report = Self { path: volume.device.path().to_owned(), ..Self::default() };
        let block_bytes = u64::from(blocks.block_bytes());
        for block in volume.blocks().map(|id| &blocks[id]) {
            let (status, live_bytes) = (*block.status(), u64::from(block.live_bytes()));
            report.total_bytes += block_bytes;
            report.live_bytes += live_bytes;
            report.tombstone_bytes += u64::from(status.contents.tombstone_bytes);
            match status.phase {
                Phase::Free => report.free_bytes += block_bytes,
                _ => report.blocks_by_tenth[(live_bytes * 10 / block_bytes).min(9) as usize] += 1,
            }
        }
        report
    }
}
