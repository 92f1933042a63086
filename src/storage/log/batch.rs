//! The records that one flush will write, and where they will go.
//!
//! Space is assigned as records arrive, so a commit that is accepted cannot later run out of it.

use super::Ticket;
use crate::record::OwnedRecord;
use crate::storage::format::frame::Extent;
use crate::storage::supply::OpenBlock;

/// A record with the number of its set.
pub struct Staged {
    pub record: OwnedRecord,
    pub set: u16,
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

    pub fn end(&self) -> u32 {
        self.offset + self.extent.padded() as u32
    }
}

pub struct Batch {
    pub ticket: Ticket,
    /// Each after the first starts a fresh block. The last takes new records.
    pub drafts: Vec<Draft>,
    /// Roughly the memory that it holds; zero if it has no records.
    pub weight: usize,
}

impl Batch {
    pub fn first(stream: usize) -> Self {
        Self { ticket: Ticket::new(stream), drafts: Vec::new(), weight: 0 }
    }

    /// The empty batch that starts where this one ends.
    pub fn successor(&self) -> Self {
        let mut next = Self::first(self.ticket.stream());
        let last = self.drafts.last();
        next.drafts.extend(last.map(|last| Draft::new(last.block, last.end(), last.slots.len())));
        next
    }

    /// The most fresh blocks that adding `records` can take.
    pub fn blocks_needed(&self, records: &[Staged], block_bytes: u32) -> usize {
        let last = self.drafts.last();
        let (mut offset, mut extent) =
            last.map_or((block_bytes, Extent::default()), |last| (last.offset, last.extent));
        let starts_a_block = |staged: &&Staged| {
            let length = staged.record.bytes().len();
            let overflows = !fits(offset, extent.with(length), block_bytes);
            if overflows {
                (offset, extent) = (0, Extent::default());
            }
            extent = extent.with(length);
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
        fresh: impl FnOnce() -> OpenBlock,
    ) -> Position {
        if let Some(Position { draft, slot }) = replacing {
            let draft = &mut self.drafts[draft as usize];
            let old = draft.slots[slot as usize].take().expect("a record is replaced once");
            draft.extent = draft.extent.without(old.record.bytes().len());
            self.weight -= old.record.bytes().len();
        }
        let length = staged.record.bytes().len();
        let has_room = |last: &Draft| fits(last.offset, last.extent.with(length), block_bytes);
        if !self.drafts.last().is_some_and(has_room) {
            self.drafts.push(Draft::new(fresh(), 0, 0));
        }
        let draft = self.drafts.len() - 1;
        let last = &mut self.drafts[draft];
        last.extent = last.extent.with(length);
        last.slots.push(Some(staged));
        self.weight += length + size_of::<Option<Staged>>();
        Position { draft: draft as u32, slot: last.slots.len() as u32 - 1 }
    }
}

/// Whether a frame can start at `offset` of a block.
pub fn fits(offset: u32, extent: Extent, block_bytes: u32) -> bool {
    offset as usize + extent.padded() <= block_bytes as usize
}
