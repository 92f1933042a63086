//! Rebuilding a store from its devices, with the help of a snapshot if there is one.
//!
//! First [`tail`] decides which of the last batches were durable and records that in the block
//! tables. From then on everything under a mark counts, and [`replay`] applies it in order.

mod census;
mod reader;
mod replay;
mod scan;
mod tail;

use std::io;

use parking_lot::Mutex;
use tracing::info;

use super::block::Phase;
use super::blocks::Blocks;
use super::damage::{Damage, Harm};
use super::error::{OnDevice, OpenError};
use super::format::table::BlockState;
use super::members::Members;
use super::memory::Memory;
use super::partition::Partition;
use super::sets::Sets;
use super::snapshot::{Snapshot, Unusable};
use super::supply::OpenBlock;
use super::tables::Tables;
use super::time::Time;
use crate::config;
use crate::io::{Buffer, CacheFile, Clock, Disk};
use crate::record::PARTITIONS;
pub(super) use reader::Reader;
use replay::Replay;

/// How to recover.
#[derive(Clone, Debug)]
pub struct Recovery {
    /// The node's worker threads, as many as scan the devices.
    pub threads: usize,
    /// The store's clock starts from this one, or from the log's last time if that is later.
    pub clock: Clock,
    /// Go on past damage that hides which keys it hit.
    pub accept_loss: bool,
    /// The store's clock is not this machine's, and waits for [`Store::set_time`](super::Store::set_time).
    pub is_in_cluster: bool,
    /// What the node's namespaces share.
    pub memory: Memory,
}

/// Whether recovery may change the devices.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    ReadWrite,
    ReadOnly,
}

pub(super) struct Recovered {
    pub blocks: Blocks,
    pub tables: Tables,
    pub partitions: Box<[Mutex<Partition>]>,
    pub sets: Sets,
    pub time: Time,
    pub damage: Vec<Damage>,
    /// How much of the log had to be read.
    pub replayed_bytes: u64,
}

impl Recovery {
    pub(super) fn run(
        &self,
        config: &config::Namespace,
        members: &mut Members,
        snapshots: Option<&CacheFile>,
        access: Access,
    ) -> Result<Recovered, OpenError> {
        let writes = access == Access::ReadWrite;
        members.iter().try_for_each(|member| member.device.flush().on(member.device.path()))?;
        // Tables first: a device whose table is gone is not ours to repair a superblock on.
        let mut tables = Tables::load(members, writes)?;
        if writes {
            // So that of two copies of the devices, the one that ran last has the higher run.
            members.take_up(if self.is_in_cluster { self.clock.now_ms() } else { 0 })?;
        }
        let blocks = Blocks::new(tables.0[0].superblock().layout.block_bytes);
        members.iter().for_each(|member| blocks.attach(&member.device, &member.superblock));
        let reader = Reader { blocks: &blocks, accept_loss: self.accept_loss };
        let mut damage = tail::settle(&reader, &mut tables, access)?;

        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads).build();
        let pool = pool.map_err(io::Error::other).on(tables.0[0].device().path())?;
        let start = snapshots.and_then(|file| {
            let start = Snapshot::open(file, members.id(), &tables, &blocks).and_then(|snapshot| {
                Ok((
                    pool.install(|| snapshot.load(&blocks))?,
                    snapshot.through(),
                    snapshot.time_ms(),
                ))
            });
            start.inspect_err(|why| set_aside(config, file, why, &tables)).ok()
        });
        let empty =
            || (((0..PARTITIONS).map(|_| Partition::default()).collect(), Sets::new()), 0, 0);
        let ((partitions, sets), through, snapshot_ms): ((Vec<_>, _), _, _) =
            start.unwrap_or_else(empty);
        let partitions: Box<[_]> = partitions.into_iter().map(Mutex::new).collect();
        let recorded_ms = tables.progress().time_ms.max(snapshot_ms);
        let time = match self.is_in_cluster {
            true => Time::awaiting_cluster(self.clock, recorded_ms),
            false => Time::resume(self.clock, recorded_ms, config.max_restart_gap),
        };

        let replay = Replay {
            reader: &reader,
            partitions: &partitions,
            sets: &sets,
            through,
            now_ms: time.trusted_ms(),
            last_sequence: tables.progress().sequence,
            memory_limit: self.memory.limit_for(0).min(config.memory_limit.unwrap_or(u64::MAX)),
        };
        let replayed = pool.install(|| replay.run(&tables))?;
        pool.install(|| census::take(&partitions, &blocks, &sets));
        for (block, damage) in &replayed.damage {
            if damage.harm == Harm::Frames {
                tables.change(*block).loss_is_accepted = true;
            }
        }
        tables.commit_now(access)?;
        damage.extend(replayed.damage.into_iter().map(|(_, damage)| damage));
        Ok(Recovered {
            blocks,
            tables,
            partitions,
            sets,
            time,
            damage,
            replayed_bytes: replayed.bytes,
        })
    }
}

fn set_aside(config: &config::Namespace, file: &CacheFile, why: &Unusable, tables: &Tables) {
    if tables.progress().sequence > 0 {
        info!(namespace = config.name, "reading the whole log, not a snapshot of the index: {why}");
    }
    // The devices could otherwise come to look as if it were of them. If it cannot be removed it
    // is unlikely to be readable either.
    let _ = file.remove();
}

impl Recovered {
    /// Opens the block with the most room again, for a cleaner whose reserve a crash has used up.
    pub fn reopen_roomiest(&mut self) -> Result<Option<(OpenBlock, u32)>, OpenError> {
        let closed = self.tables.blocks_in(BlockState::Closed).into_iter();
        let roomy = closed
            .filter(|(_, slot)| slot.mark < self.blocks.block_bytes() && !slot.loss_is_accepted);
        let Some((id, slot)) = roomy.min_by_key(|(_, slot)| slot.mark) else { return Ok(None) };
        // Past the mark there may be a torn frame, which would count for this incarnation.
        let (device, start) = self.blocks.place(id);
        let zeros = Buffer::zeroed((self.blocks.block_bytes() - slot.mark) as usize);
        Disk::block_on(async |disk| disk.write(&device, start + u64::from(slot.mark), zeros).await)
            .on(device.path())?;
        self.tables.change(id).state = BlockState::Open;
        self.tables.commit_now(Access::ReadWrite)?;
        let mut status = self.blocks[id].status();
        status.phase = Phase::Open;
        Ok(Some((OpenBlock { id, stamp: status.stamp }, slot.mark)))
    }
}

impl Tables {
    fn commit_now(&mut self, access: Access) -> Result<(), OpenError> {
        if access == Access::ReadWrite {
            let progress = self.progress();
            Disk::block_on(async |disk| self.commit(disk, progress).await)?;
        }
        Ok(())
    }
}
