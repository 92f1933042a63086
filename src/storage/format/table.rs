//! The block table: which blocks are in use, and how much of each is known to be durable.
//!
//! It is what tells damage from a torn tail. It is changed off the write path, and lags the log.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use bytes::{Buf, BufMut};

use super::layout::{Layout, SLOTS_PER_PAGE};
use super::mirror;
use super::superblock::Superblock;
use crate::io::{Buffer, Device, Disk, PAGE_BYTES};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BlockState {
    /// Nothing in it counts.
    #[default]
    Free = 0,
    /// There may be frames past its mark.
    Open = 1,
    /// Its frames end at its mark.
    Closed = 2,
}

/// What the table says of one block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot {
    pub state: BlockState,
    /// Every frame that starts before this offset belongs to a batch that was wholly durable.
    pub mark: u32,
    /// Counts the uses of the block.
    pub incarnation: u32,
    /// No frame in the block has a lower sequence.
    pub floor: u64,
    /// The operator has agreed to go on without the frames that are missing from it.
    pub loss_is_accepted: bool,
}

const LOSS_IS_ACCEPTED: u8 = 0x80;

/// How far a store has come. Every page records it, so it outlives the frames that showed it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub sequence: u64,
    pub time_ms: u64,
}

impl Progress {
    #[must_use]
    pub fn max(self, other: Self) -> Self {
        Self {
            sequence: self.sequence.max(other.sequence),
            time_ms: self.time_ms.max(other.time_ms),
        }
    }
}

impl Slot {
    fn encode(&self, out: &mut &mut [u8]) {
        out.put_u8(self.state as u8 | if self.loss_is_accepted { LOSS_IS_ACCEPTED } else { 0 });
        out.put_uint_le(self.mark.into(), 3);
        out.put_u32_le(self.incarnation);
        out.put_u64_le(self.floor);
    }

    fn decode(input: &mut &[u8], layout: &Layout) -> Option<Self> {
        let states = [BlockState::Free, BlockState::Open, BlockState::Closed];
        let first = input.get_u8();
        let slot = Self {
            state: *states.get(usize::from(first & !LOSS_IS_ACCEPTED))?,
            loss_is_accepted: first & LOSS_IS_ACCEPTED != 0,
            mark: input.get_uint_le(3) as u32,
            incarnation: input.get_u32_le(),
            floor: input.get_u64_le(),
        };
        let sound =
            slot.mark <= layout.block_bytes && (slot.mark as usize).is_multiple_of(PAGE_BYTES);
        sound.then_some(slot)
    }
}

/// One device's table, with changes held until [`commit`](Self::commit).
pub struct Table {
    device: Arc<Device>,
    superblock: Superblock,
    slots: Vec<Slot>,
    progress: Progress,
    bad_copies: usize,
    changed_pages: BTreeSet<usize>,
}

impl Table {
    fn free(device: &Arc<Device>, superblock: &Superblock) -> Self {
        Self {
            device: Arc::clone(device),
            superblock: superblock.clone(),
            slots: vec![Slot::default(); superblock.layout.blocks as usize],
            progress: Progress::default(),
            bad_copies: 0,
            changed_pages: BTreeSet::new(),
        }
    }

    /// Writes a table in which every block is free.
    pub async fn create(
        disk: &Disk,
        device: &Arc<Device>,
        superblock: &Superblock,
    ) -> io::Result<Self> {
        let (table, layout) = (Self::free(device, superblock), superblock.layout);
        let mut pages = Buffer::zeroed(layout.table_pages() * PAGE_BYTES);
        for (number, page) in pages.chunks_mut(PAGE_BYTES).enumerate() {
            page.copy_from_slice(&table.encode(number));
        }
        mirror::write(disk, device, layout.table_offsets(0), pages).await.map(|()| table)
    }

    /// Reads the table. With `repairs`, rewrites any page that has one bad copy.
    pub async fn load(
        disk: &Disk,
        device: &Arc<Device>,
        superblock: &Superblock,
        repairs: bool,
    ) -> io::Result<Self> {
        let (mut table, layout) = (Self::free(device, superblock), superblock.layout);
        let copy_bytes = layout.table_pages() * PAGE_BYTES;
        let both = mirror::read(disk, device, layout.table_offsets(0), copy_bytes).await?;
        for (page, slots) in table.slots.chunks_mut(SLOTS_PER_PAGE).enumerate() {
            let copies = both.each_ref().map(|copy| &copy[page * PAGE_BYTES..][..PAGE_BYTES]);
            let decode = |mut body: &[u8]| {
                body = body.strip_prefix(&page_name(superblock, page))?;
                let progress = Progress { sequence: body.get_u64_le(), time_ms: body.get_u64_le() };
                let slots = slots.iter().map(|_| Slot::decode(&mut body, &layout));
                Some((progress, slots.collect::<Option<Vec<_>>>()?))
            };
            let ((progress, decoded), chosen) =
                mirror::choose(copies, decode).ok_or_else(|| {
                    io::Error::other(format!("both copies of block table page {page} are damaged"))
                })?;
            slots.copy_from_slice(&decoded);
            table.progress = table.progress.max(progress);
            table.bad_copies += copies.iter().filter(|it| mirror::unseal(it).is_none()).count();
            if repairs {
                mirror::repair(disk, device, layout.table_offsets(page), copies, chosen).await?;
            }
        }
        Ok(table)
    }

    pub fn device(&self) -> &Arc<Device> {
        &self.device
    }

    pub fn superblock(&self) -> &Superblock {
        &self.superblock
    }

    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// Takes effect with the next change to any page.
    pub fn advance(&mut self, progress: Progress) {
        self.progress = self.progress.max(progress);
    }

    /// How many copies of pages were damaged when it was loaded.
    pub fn bad_copies(&self) -> usize {
        self.bad_copies
    }

    pub fn change(&mut self, block: u32) -> &mut Slot {
        self.changed_pages.insert(block as usize / SLOTS_PER_PAGE);
        &mut self.slots[block as usize]
    }

    /// Makes the changes durable. A crash may keep any of them and not the others.
    /// Returns whether there were any.
    pub async fn commit(&mut self, disk: &Disk, progress: Progress) -> io::Result<bool> {
        let has_changes = !self.changed_pages.is_empty();
        self.advance(progress);
        while let Some(page) = self.changed_pages.pop_first() {
            let offsets = self.superblock.layout.table_offsets(page);
            mirror::write(disk, &self.device, offsets, self.encode(page)).await?;
        }
        Ok(has_changes)
    }

    fn encode(&self, page: usize) -> Buffer {
        mirror::seal(|mut out| {
            out.put_slice(&page_name(&self.superblock, page));
            out.put_u64_le(self.progress.sequence);
            out.put_u64_le(self.progress.time_ms);
            let slots = self.slots[page * SLOTS_PER_PAGE..].iter().take(SLOTS_PER_PAGE);
            slots.for_each(|slot| slot.encode(&mut out));
        })
    }
}

/// Keeps a page that is misplaced, or left from an earlier format, from being believed.
fn page_name(superblock: &Superblock, page: usize) -> [u8; 28] {
    let mut name = [0; 28];
    let mut out = &mut name[..];
    out.put_u32_le(page as u32);
    out.put_u64_le(superblock.number.into());
    out.put_u128_le(superblock.store.0);
    name
}
