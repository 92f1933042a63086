//! Deciding the fate of the frames beyond the marks.
//!
//! A stream flushes one batch at a time, so only its last can be torn. Any other is vouched for
//! by its successor, and a fault in it is damage, to be reported and not passed over.

use std::collections::{BTreeMap, BTreeSet};

use tracing::info;

use super::{Reader, blocks_in};
use crate::io::{Buffer, Disk};
use crate::storage::blocks::BlockId;
use crate::storage::error::{OnDevice, OpenError};
use crate::storage::format::frame::{Header, Item};
use crate::storage::format::table::{BlockState, Table};

/// A frame beyond its block's mark.
struct Unmarked {
    block: BlockId,
    header: Header,
    end: u32,
    is_intact: bool,
}

/// Moves the marks of open blocks past every batch that counts, then closes those blocks.
pub fn settle(reader: &Reader<'_>, tables: &mut [Table]) -> Result<(), OpenError> {
    let open = blocks_in(BlockState::Open, tables);
    let mut batches = BTreeMap::<u64, Vec<Unmarked>>::new();
    let (mut marked, mut vouched_for) = (BTreeSet::from([0]), BTreeSet::new());
    let mut bytes = Buffer::zeroed(reader.blocks.block_bytes() as usize);
    for &(block, slot) in &open {
        reader.read(block, &mut bytes)?;
        for (_, frame) in reader.frames(block, &slot, &bytes) {
            let (header, end) = (frame.header, frame.end());
            vouched_for.insert(header.previous);
            if header.offset < slot.mark {
                marked.insert(header.sequence);
            } else {
                let is_intact = frame.items().iter().all(|item| matches!(item, Item::Intact(..)));
                let frame = Unmarked { block, header, end, is_intact };
                batches.entry(header.sequence).or_default().push(frame);
            }
        }
    }

    for (sequence, frames) in &batches {
        let Unmarked { block, header, .. } = frames[0];
        let is_complete = frames.len() == header.frames as usize;
        if !marked.contains(&header.previous) && !batches.contains_key(&header.previous) {
            reader.damage(block, header.offset)?;
        }
        if !marked.contains(sequence) {
            if !vouched_for.contains(sequence) {
                if !is_complete || frames.iter().any(|frame| !frame.is_intact) {
                    info!(sequence, "discarding a flush that was cut short and never acknowledged");
                    continue;
                }
            } else if !is_complete {
                reader.damage(block, header.offset)?;
            }
        }
        for frame in frames {
            tables[frame.block.member].change(frame.block.number).mark = frame.end;
        }
    }

    // Marks first: a crash between the two steps must leave every unmarked frame in an open block.
    commit(reader, tables)?;
    for (block, _) in open {
        let slot = tables[block.member].change(block.number);
        slot.state = if slot.mark == 0 { BlockState::Free } else { BlockState::Closed };
    }
    commit(reader, tables)
}

fn commit(reader: &Reader<'_>, tables: &mut [Table]) -> Result<(), OpenError> {
    tables.iter_mut().zip(reader.blocks.members()).try_for_each(|(table, member)| {
        Disk::block_on(async |disk| table.commit(disk).await).on(member.device.path())
    })
}
