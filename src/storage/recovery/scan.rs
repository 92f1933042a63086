//! Turning one closed block into the events that it holds.

use std::ops::Range;

use super::replay::Replay;
use crate::record::{Digest, Record};
use crate::storage::block::Contents;
use crate::storage::blocks::BlockId;
use crate::storage::damage::{Damage, Harm};
use crate::storage::error::{OnDevice, OpenError, Problem};
use crate::storage::format::frame::{self, Item, Stretch};
use crate::storage::format::loss::Loss;
use crate::storage::format::table::Slot;
use crate::storage::index::Entry;

pub enum Event {
    Value(Entry),
    /// A deletion or an expired value, and the batch that first said so.
    Absence(Digest, u64),
    Loss(Box<Loss>),
}

pub struct Logged {
    pub sequence: u64,
    pub partition: u16,
    pub event: Event,
}

#[derive(Default)]
pub struct Scanned {
    /// In order of partition, and within that of sequence.
    pub events: Vec<Logged>,
    pub damage: Vec<(BlockId, Damage)>,
}

impl Replay<'_> {
    /// Also sums the block up in its status. Leaves out events outside `partitions`.
    pub(super) fn scan(
        &self,
        (block, slot): (BlockId, Slot),
        partitions: &Range<usize>,
        buffer: &mut [u8],
    ) -> Result<Scanned, OpenError> {
        let (blocks, bytes) = (self.reader.blocks, &mut buffer[..slot.mark as usize]);
        self.reader.read(block, bytes);
        let (mut scanned, mut contents) = (Scanned::default(), Contents::default());
        for stretch in frame::walk(bytes, blocks.stamp(block, slot.incarnation)) {
            let frame = match stretch {
                Stretch::Frame(frame) => frame,
                Stretch::Gap(gap) => {
                    let damage =
                        self.reader.missing_frames(block, gap.start, slot.loss_is_accepted)?;
                    scanned.damage.push((block, damage));
                    contents.note_frame(gap.end, self.last_sequence, self.now_ms);
                    continue;
                }
            };
            let sequence = frame.header.sequence;
            contents.note_frame(frame.end(), sequence, frame.header.time_ms);
            let mut items = frame.items();
            // A loss goes before the rest of its frame, which it cannot have been newer than.
            items.sort_by_key(Item::is_intact);
            for item in items {
                let (digest, event) = match item {
                    Item::Intact(record, offset) => {
                        contents.note(&record);
                        (record.header.digest, self.event(&record, block, offset, sequence)?)
                    }
                    Item::Lost(prefix) => {
                        let damage = Damage::new(
                            blocks,
                            block,
                            frame.header.offset,
                            Harm::Record { prefix },
                        );
                        scanned.damage.push((block, damage));
                        let loss = Loss { prefix, spared: Vec::new() };
                        (Digest::from_prefix(prefix), Event::Loss(loss.into()))
                    }
                };
                if sequence > self.through && partitions.contains(&digest.partition()) {
                    scanned.events.push(Logged {
                        sequence,
                        partition: digest.partition() as u16,
                        event,
                    });
                }
            }
        }
        if !scanned.damage.is_empty() {
            // What the damaged records were is not known, so assume that they live forever.
            (contents.has_losses, contents.last_expiry_ms) = (true, u64::MAX);
        }
        blocks[block].status().contents = contents;
        scanned.events.sort_by_cached_key(|logged| logged.partition);
        Ok(scanned)
    }

    fn event(
        &self,
        record: &Record<'_>,
        block: BlockId,
        offset: u32,
        sequence: u64,
    ) -> Result<Event, OpenError> {
        let (blocks, header) = (self.reader.blocks, &record.header);
        if record.is_marker() {
            return Ok(Event::Loss(Loss::decode(record).into()));
        }
        // Expired values name their sets too, or a later scan could find more sets than fit.
        let Some(set) = self.sets.id(header.set) else {
            return Err(Problem::TooManySets).on(blocks.place(block).0.path());
        };
        if record.is_tombstone() || header.expires_ms.is_some_and(|ms| ms <= self.now_ms) {
            return Ok(Event::Absence(header.digest, record.first_sequence().unwrap_or(sequence)));
        }
        Ok(Event::Value(Entry::new(&header.digest, blocks.describe(record, set, block, offset))))
    }
}
