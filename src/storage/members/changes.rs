//! Rewriting superblocks: a new run, a new member, one member fewer.
//!
//! Each change raises the run, and the superblock with the highest run has the true members.

use std::sync::Arc;

use super::{Member, Members};
use crate::io::{Device, Disk};
use crate::storage::error::{OnDevice, OpenError};
use crate::storage::format::superblock::Superblock;
use crate::storage::format::table::Table;
use crate::storage::label;

impl Members {
    /// Mends what the last run left undone, and begins a new one, numbered at least `least_run`.
    pub fn take_up(&mut self, least_run: u64) -> Result<(), OpenError> {
        self.iter()
            .try_for_each(|member| label::repair(&member.device).on(member.device.path()))?;
        Disk::block_on(async |disk| {
            self.begin_run_from(disk, least_run).await?;
            for Member { device, .. } in self.departed.drain(..) {
                label::mark_unused(disk, &device).await.on(device.path())?;
            }
            Ok(())
        })
    }

    pub(in crate::storage) fn run(&self) -> u64 {
        self.iter().map(|member| member.superblock.run).max().unwrap_or(0)
    }

    /// Records on every device that a new run has begun, so that any older copy shows as stale.
    pub(in crate::storage) async fn begin_run(&mut self, disk: &Disk) -> Result<(), OpenError> {
        self.begin_run_from(disk, 0).await
    }

    async fn begin_run_from(&mut self, disk: &Disk, least_run: u64) -> Result<(), OpenError> {
        let run = least_run.max(self.run() + 1);
        let members = self.iter().fold(0, |all, member| all | 1 << member.superblock.number);
        self.update(disk, |superblock| (superblock.run, superblock.members) = (run, members))
            .await?;
        self.update(disk, |superblock| superblock.confirmed_run = run).await
    }

    /// Formats a device to be [admitted](Self::admit). Until then it counts as blank.
    pub(in crate::storage) async fn format_newcomer(
        &self,
        disk: &Disk,
        device: Arc<Device>,
    ) -> Result<Table, OpenError> {
        let superblock = self.make_room_for(&device, &self.members[0].superblock)?;
        Member { device, superblock }.format(disk).await
    }

    pub(in crate::storage) async fn admit(
        &mut self,
        disk: &Disk,
        table: &Table,
    ) -> Result<(), OpenError> {
        // It is written first, so no device ever lists one that does not know it is a member.
        let (device, superblock) = (Arc::clone(table.device()), table.superblock().clone());
        self.members.insert(0, Member { device, superblock });
        self.begin_run(disk).await
    }

    /// Removes an empty device, which then counts as blank.
    pub(in crate::storage) async fn release(
        &mut self,
        disk: &Disk,
        device: &Arc<Device>,
    ) -> Result<(), OpenError> {
        self.members.retain(|member| !Arc::ptr_eq(&member.device, device));
        self.begin_run(disk).await?;
        label::mark_unused(disk, device).await.on(device.path())
    }

    async fn update(
        &mut self,
        disk: &Disk,
        change: impl Fn(&mut Superblock),
    ) -> Result<(), OpenError> {
        for Member { device, superblock } in &mut self.members {
            change(superblock);
            label::write(disk, device, superblock).await.on(device.path())?;
        }
        Ok(())
    }
}
