//! The block tables of all of a store's devices, as one.

use super::blocks::BlockId;
use super::error::{OnDevice, OpenError};
use super::format::table::{BlockState, Progress, Slot, Table};
use super::members::Members;
use crate::io::Disk;

pub struct Tables(pub Vec<Table>);

/// Each block of a table, with its slot.
pub fn slots_of(table: &Table) -> impl Iterator<Item = (BlockId, Slot)> {
    table.superblock().blocks().map(BlockId).zip(table.slots().iter().copied())
}

impl Tables {
    /// With `repairs`, rewrites any page that has one bad copy.
    pub fn load(members: &Members, repairs: bool) -> Result<Self, OpenError> {
        let tables = members.iter().map(|member| {
            let (device, superblock) = (&member.device, &member.superblock);
            Disk::block_on(async |disk| Table::load(disk, device, superblock, repairs).await)
                .on(device.path())
        });
        tables.collect::<Result<_, _>>().map(Self)
    }

    pub fn blocks_in(&self, state: BlockState) -> Vec<(BlockId, Slot)> {
        self.0.iter().flat_map(slots_of).filter(|(_, slot)| slot.state == state).collect()
    }

    pub fn progress(&self) -> Progress {
        self.0.iter().map(Table::progress).fold(Progress::default(), Progress::max)
    }

    pub fn change(&mut self, block: BlockId) -> &mut Slot {
        let table = self.0.iter_mut().find(|table| table.superblock().blocks().contains(&block.0));
        let table = table.expect("every block is on a device");
        table.change(block.0 - table.superblock().first_block)
    }

    /// Makes the changes durable. Returns whether there were any.
    pub async fn commit(&mut self, disk: &Disk, progress: Progress) -> Result<bool, OpenError> {
        let mut had_changes = false;
        for table in &mut self.0 {
            had_changes |= table.commit(disk, progress).await.on(table.device().path())?;
        }
        Ok(had_changes)
    }
}
