//! The records that one flush will write, and where they will go.
//!
//! Space is assigned as records arrive, so a commit that is accepted cannot later run out of it.

use super::Ticket;
use super::lanes::Lanes;
use crate::record::OwnedRecord;
use crate::storage::block::Phase;
use crate::storage::blocks::{BlockId, Blocks};
use crate::storage::format::frame::Extent;
use crate::storage::geometry::MOST_LANES;
use crate::storage::supply::OpenBlock;

/// Why a record is being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is its key's new version.
    Version,
    /// It is a copy of the live record at this address.
    Move(u64),
    /// It is a tombstone that is still needed.
    Carry,
    /// It is the marker of damage in this block.
    Loss(BlockId),
}

/// A record on its way into a batch.
pub struct Staged {
    pub record: OwnedRecord,
    pub role: Role,
    /// The number of its set.
    pub set: u16,
    /// Set by [`Batch::route`].
    pub lane: u8,
}

/// Where in its batch a record is.
#[derive(Clone, Copy)]
pub struct Position {
    draft: u32,
    slot: u32,
}

/// A frame in the making.
pub struct Draft {
    pub block: OpenBlock,
    pub offset: u32,
    pub extent: Extent,
    /// `None` where a later version of the key has taken a record's place in the batch.
    slots: Vec<Option<Staged>>,
}

impl Draft {
    fn new(block: OpenBlock, offset: u32, capacity: usize) -> Self {
        Self { block, offset, extent: Extent::default(), slots: Vec::with_capacity(capacity) }
    }

    pub fn records(&self) -> impl Iterator<Item = &Staged> {
        self.slots.iter().flatten()
    }

    pub fn is_empty(&self) -> bool {
        self.extent.padded() == 0
    }

    pub fn end(&self) -> u32 {
        self.offset + self.extent.padded() as u32
    }
}

pub struct Batch {
    pub ticket: Ticket,
    pub drafts: Vec<Draft>,
    lanes: Lanes,
    /// For each lane, the draft that takes its records.
    filling: [Option<usize>; MOST_LANES],
    /// Roughly the memory that it holds; zero if there is nothing to flush.
    pub weight: usize,
}

impl Batch {
    pub fn first(stream: usize, lanes: usize) -> Self {
        Self::empty(stream, Lanes::new(lanes))
    }

    fn empty(stream: usize, lanes: Lanes) -> Self {
        let (ticket, filling) = (Ticket::new(stream), [None; MOST_LANES]);
        Self { ticket, drafts: Vec::new(), lanes, filling, weight: 0 }
    }

    /// The empty batch that starts where this one ends.
    pub fn successor(&self) -> Self {
        let mut next = Self::empty(self.ticket.stream(), self.lanes.aged());
        next.filling = self.filling.map(|draft| {
            let last = &self.drafts[draft?];
            next.drafts.push(Draft::new(last.block, last.end(), last.slots.len()));
            Some(next.drafts.len() - 1)
        });
        next
    }

    /// Each draft, and whether it is the last that its block will get.
    pub fn drafts_and_ends(&self) -> impl Iterator<Item = (&Draft, bool)> {
        let drafts = self.drafts.iter().enumerate();
        drafts.map(|(number, draft)| (draft, !self.filling.contains(&Some(number))))
    }

    /// Makes this the last batch in the blocks that are to be closed. Returns whether it had any.
    pub fn leave_closing(&mut self, blocks: &Blocks) -> bool {
        let is_closing = |draft: &mut usize| {
            blocks[self.drafts[*draft].block.id].status().phase == Phase::Closing
        };
        let left = self.filling.iter_mut().filter_map(|lane| lane.take_if(is_closing)).count();
        self.weight += left;
        left > 0
    }

    /// Has the first lane leave its block, if it has one, and go on from `offset` of another.
    pub fn resume(&mut self, (block, offset): (OpenBlock, u32)) {
        self.weight += usize::from(self.filling[0].replace(self.drafts.len()).is_some());
        self.drafts.push(Draft::new(block, offset, 0));
    }

    /// Takes the block with the most room out of an empty batch, for another writer to go on in.
    pub fn hand_over(&mut self, block_bytes: u32) -> Option<(OpenBlock, u32)> {
        assert_eq!(self.weight, 0, "only an empty batch has no frame in the block");
        let lane = self.roomiest_lane();
        let number = self.filling[lane].take_if(|it| self.drafts[*it].offset < block_bytes)?;
        let draft = self.drafts.remove(number);
        self.filling.iter_mut().flatten().filter(|it| **it > number).for_each(|later| *later -= 1);
        Some((draft.block, draft.offset))
    }

    /// Puts each record in the lane for its lifetime.
    pub fn route(&mut self, records: &mut [Staged], now_ms: impl Fn() -> u64) {
        for staged in records {
            let record = staged.record.record();
            staged.lane = match record.header.expires_ms {
                _ if record.is_tombstone() => self.lanes.latest(),
                expires_ms => self.lanes.choose(expires_ms.map(|ms| ms.saturating_sub(now_ms()))),
            };
        }
    }

    /// Puts every record in the lane with the most room, for when blocks are scarce.
    pub fn route_together(&mut self, records: &mut [Staged]) {
        let lane = self.roomiest_lane() as u8;
        records.iter_mut().for_each(|staged| staged.lane = lane);
        self.lanes.set_latest(lane);
    }

    fn roomiest_lane(&self) -> usize {
        let end = |lane: &usize| self.filling[*lane].map_or(u32::MAX, |it| self.drafts[it].end());
        (0..MOST_LANES).min_by_key(end).expect("there are lanes")
    }

    /// The most fresh blocks that adding `records`, or only some of them, can take.
    pub fn blocks_needed(&self, records: &[Staged], block_bytes: u32) -> usize {
        let mut lanes = self.filling.map(|draft| match draft {
            Some(draft) => (self.drafts[draft].offset, self.drafts[draft].extent),
            None => (block_bytes, Extent::default()),
        });
        let starts_a_block = |staged: &&Staged| {
            let (offset, extent) = &mut lanes[usize::from(staged.lane)];
            let length = staged.record.bytes().len();
            let overflows = !fits(*offset, extent.with(length), block_bytes);
            if overflows {
                (*offset, *extent) = (0, Extent::default());
            }
            *extent = extent.with(length);
            overflows
        };
        records.iter().filter(starts_a_block).count()
    }

    /// Adds a record in place of the one at `replacing`, taking from `fresh` if it needs a block.
    pub fn add(
        &mut self,
        staged: Staged,
        replacing: Option<Position>,
        block_bytes: u32,
        fresh: &mut Vec<OpenBlock>,
    ) -> Position {
        if let Some(Position { draft, slot }) = replacing {
            let draft = &mut self.drafts[draft as usize];
            let old = draft.slots[slot as usize].take().expect("a record is replaced once");
            draft.extent = draft.extent.without(old.record.bytes().len());
            self.weight -= old.record.bytes().len();
        }
        let length = staged.record.bytes().len();
        let has_room = |draft: &Draft| fits(draft.offset, draft.extent.with(length), block_bytes);
        let lane = &mut self.filling[usize::from(staged.lane)];
        let number = lane.filter(|number| has_room(&self.drafts[*number])).unwrap_or_else(|| {
            self.drafts.push(Draft::new(fresh.pop().expect("enough blocks were taken"), 0, 0));
            self.drafts.len() - 1
        });
        *lane = Some(number);
        let draft = &mut self.drafts[number];
        draft.extent = draft.extent.with(length);
        draft.slots.push(Some(staged));
        self.weight += length + size_of::<Option<Staged>>();
        Position { draft: number as u32, slot: draft.slots.len() as u32 - 1 }
    }
}

/// Whether a frame can start at `offset` of a block.
pub fn fits(offset: u32, extent: Extent, block_bytes: u32) -> bool {
    offset as usize + extent.padded() <= block_bytes as usize
}
