//! Adding devices to a running store, and draining and removing them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::oneshot;
use tracing::info;

use super::Keeper;
use crate::io::{Device, Disk};
use crate::storage::error::OnDevice;
use crate::storage::{OpenError, Problem, Store};

impl Store {
    /// Formats a device, whatever it holds, and starts using it.
    pub async fn add_device(&self, device: Arc<Device>) -> Result<(), OpenError> {
        let (path, (answer, answered)) = (device.path().to_owned(), oneshot::channel());
        self.requests.add_device((device, answer));
        self.supply.keeper_bell.notify_one();
        tokio::select! {
            biased;
            Ok(outcome) = answered => outcome,
            () = self.stopping() => Err(Problem::WritesStopped).on(&path),
        }
    }

    /// The paths of its devices, draining ones included.
    pub fn devices(&self) -> Vec<PathBuf> {
        self.blocks.volumes().map(|volume| volume.device.path().to_owned()).collect()
    }

    /// Checks that the records would fit on the devices that `stays` picks, and on new ones of
    /// `added_bytes`.
    pub fn check_room(
        &self,
        stays: impl Fn(&Path) -> bool,
        added_bytes: u64,
    ) -> Result<(), OpenError> {
        let (staying, leaving): (Vec<_>, Vec<_>) =
            self.blocks.volumes().partition(|volume| stays(volume.device.path()));
        let added = (added_bytes / u64::from(self.blocks.block_bytes())) as usize;
        let blocks = added + staying.iter().map(|volume| volume.blocks().len()).sum::<usize>();
        match leaving.iter().find(|volume| !volume.is_draining()) {
            Some(volume) if self.sets.used_bytes() >= self.space_limit(blocks) => {
                Err(Problem::NoRoom).on(volume.device.path())
            }
            _ => Ok(()),
        }
    }

    /// Drains and then removes the devices that `stays` does not pick, and stops draining the rest.
    pub fn keep_devices(&self, stays: impl Fn(&Path) -> bool) {
        for volume in self.blocks.volumes() {
            self.blocks.set_draining(&volume, !stays(volume.device.path()));
        }
        self.supply.keeper_bell.notify_one();
        self.supply.cleaners_bell.notify_waiters();
    }
}

impl Keeper {
    /// The inner error leaves the store as it was.
    pub(super) async fn add_device(
        &mut self,
        disk: &Disk,
        device: Arc<Device>,
    ) -> Result<Result<(), OpenError>, OpenError> {
        let table = match self.members.format_newcomer(disk, device).await {
            Ok(table) => table,
            Err(error) => return Ok(Err(error)),
        };
        self.members.admit(disk, &table).await?;
        self.store.blocks.attach(table.device(), table.superblock());
        self.free.add_device(&table);
        info!(namespace = self.store.config().name, device = ?table.device().path(), "added");
        self.tables.0.push(table);
        Ok(Ok(()))
    }

    pub(super) async fn remove_drained_devices(&mut self, disk: &Disk) -> Result<(), OpenError> {
        let store = Arc::clone(&self.store);
        for volume in store.blocks.volumes().filter(|volume| volume.is_draining()) {
            if self.free.on(&volume).len() < volume.blocks().len() || !store.blocks.detach(&volume)
            {
                continue;
            }
            self.free.remove_device(&volume);
            self.tables.0.retain(|table| !Arc::ptr_eq(table.device(), &volume.device));
            // Its table may have held the store's latest sequence and time.
            self.tables.0[0].change(0);
            self.tables.commit(disk, self.progress()).await?;
            self.members.release(disk, &volume.device).await?;
            info!(
                namespace = store.config().name, device = ?volume.device.path(),
                "drained and removed; it holds nothing that is needed"
            );
        }
        Ok(())
    }
}
