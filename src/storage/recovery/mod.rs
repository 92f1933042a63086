//! Rebuilding a store from its devices alone.
//!
//! First [`tail`] decides which of the last batches were durable and records that in the block
//! tables. From then on everything under a mark counts, and [`replay`] applies it in order.

mod replay;
mod tail;

use parking_lot::Mutex;
use tracing::warn;

use super::blocks::{BlockId, Blocks};
use super::error::{OnDevice, OpenError, Problem};
use super::format::frame::Frame;
use super::format::table::{BlockState, Slot, Table};
use super::members::Members;
use super::partition::Partition;
use super::sets::Sets;
use crate::io::{Clock, Disk, PAGE_BYTES};

/// How to recover.
#[derive(Clone, Copy, Debug)]
pub struct Recovery {
    /// The node's worker threads, as many as scan the devices.
    pub threads: usize,
    /// The store's clock starts from this one, or from the log's last time if that is later.
    pub clock: Clock,
    /// Go on past damage that hides which keys it hit.
    pub accept_loss: bool,
}

pub(super) struct Recovered {
    pub blocks: Blocks,
    pub tables: Vec<Table>,
    pub partitions: Box<[Mutex<Partition>]>,
    pub sets: Sets,
    pub clock: Clock,
    pub last_sequence: u64,
}

impl Recovery {
    pub(super) fn run(&self, mut members: Members) -> Result<Recovered, OpenError> {
        members.begin_run()?;
        let blocks = Blocks::new(members.0, self.clock.now_ms());
        let mut tables = Vec::new();
        for member in blocks.members() {
            let (device, superblock) = (&member.device, &member.superblock);
            let table = Disk::block_on(async |disk| Table::load(disk, device, superblock).await);
            tables.push(table.on(device.path())?);
        }
        let reader = Reader { blocks: &blocks, accept_loss: self.accept_loss };
        tail::settle(&reader, &mut tables)?;
        let replayed = replay::run(&reader, &tables, self.threads)?;

        let behind_ms = replayed.last_time_ms.saturating_sub(self.clock.now_ms());
        if behind_ms > 1000 {
            warn!(behind_ms, "the system clock is behind the log; keeping to the log's time");
        }
        Ok(Recovered {
            clock: self.clock.not_before(replayed.last_time_ms),
            last_sequence: replayed.last_sequence,
            partitions: replayed.partitions,
            sets: replayed.sets,
            blocks,
            tables,
        })
    }
}

/// The blocks that the tables list in `state`.
fn blocks_in(state: BlockState, tables: &[Table]) -> Vec<(BlockId, Slot)> {
    let all = tables.iter().enumerate().flat_map(|(member, table)| {
        (0..).zip(table.slots()).map(move |(number, slot)| (BlockId { member, number }, *slot))
    });
    all.filter(|(_, slot)| slot.state == state).collect()
}

/// Reads blocks and walks their frames.
struct Reader<'a> {
    blocks: &'a Blocks,
    accept_loss: bool,
}

impl Reader<'_> {
    fn read(&self, block: BlockId, mut into: &mut [u8]) -> Result<(), OpenError> {
        let (device, mut offset) = self.blocks.place(block);
        while !into.is_empty() {
            match device.read_some(offset, into).on(device.path())? {
                0 => return self.damage(block, 0),
                length => (offset, into) = (offset + length as u64, &mut into[length..]),
            }
        }
        Ok(())
    }

    /// The frames in `bytes`, each with the offset of the unreadable stretch before it, if any.
    fn frames<'b>(
        &self,
        block: BlockId,
        slot: &Slot,
        bytes: &'b [u8],
    ) -> impl Iterator<Item = (Option<u32>, Frame<'b>)> + use<'b> {
        let stamp = self.blocks.stamp(block, slot.incarnation);
        let mut expected = 0;
        std::iter::from_fn(move || {
            let mut offsets = (expected..bytes.len() as u32).step_by(PAGE_BYTES);
            let frame = offsets.find_map(|offset| Frame::parse(bytes, offset, stamp))?;
            let gap = (frame.header.offset != expected).then_some(expected);
            expected = frame.end();
            Some((gap, frame))
        })
    }

    /// Reports that durable frames at `offset` of `block` cannot be read.
    fn damage(&self, block: BlockId, offset: u32) -> Result<(), OpenError> {
        let (device, start) = self.blocks.place(block);
        let byte = start + u64::from(offset);
        if !self.accept_loss {
            return Err(Problem::LogDamaged(byte)).on(device.path());
        }
        warn!(device = ?device.path(), byte, "accepting the loss of a damaged part of the log");
        Ok(())
    }
}
