//! Deciding the fate of the frames beyond the marks.
//!
//! A writer flushes one batch at a time, so only its last can be torn. Any other is vouched for
//! by its successor, and a fault in it is damage, to be reported and not passed over.

use std::collections::{BTreeMap, BTreeSet};

use tracing::info;

use super::Access;
use super::reader::Reader;
use crate::io::aligned;
use crate::storage::blocks::BlockId;
use crate::storage::damage::Damage;
use crate::storage::error::OpenError;
use crate::storage::format::frame::{self, Header, Item, Stretch};
use crate::storage::format::table::{BlockState, Progress};
use crate::storage::tables::Tables;

/// A frame beyond its block's mark.
struct Unmarked {
    block: BlockId,
    header: Header,
    end: u32,
    is_intact: bool,
}

/// Moves the marks of open blocks past every batch that counts, then closes those blocks.
/// Returns the damage that it was allowed to pass over.
pub fn settle(
    reader: &Reader<'_>,
    tables: &mut Tables,
    access: Access,
) -> Result<Vec<Damage>, OpenError> {
    let open = tables.blocks_in(BlockState::Open);
    let mut batches = BTreeMap::<u64, Vec<Unmarked>>::new();
    let (mut marked, mut vouched_for) = (BTreeSet::from([0]), BTreeSet::new());
    let (mut placed, mut damage) = (BTreeSet::new(), Vec::new());
    let mut bytes = aligned(reader.blocks.block_bytes() as usize);
    for &(block, slot) in &open {
        reader.read(block, &mut bytes);
        let mut frames_end = slot.mark;
        for stretch in frame::walk(&bytes, reader.blocks.stamp(block, slot.incarnation)) {
            let Stretch::Frame(frame) = stretch else { continue };
            let (header, end) = (frame.header, frame.end());
            frames_end = frames_end.max(end);
            vouched_for.insert(header.previous);
            placed.insert((header.sequence, block));
            if header.offset < slot.mark {
                marked.insert(header.sequence);
            } else {
                let is_intact = frame.items().iter().all(Item::is_intact);
                batches.entry(header.sequence).or_default().push(Unmarked {
                    block,
                    header,
                    end,
                    is_intact,
                });
            }
        }
        // Acknowledged frames may go on there, with no later one left to vouch for them.
        if reader.is_unreadable(block, frames_end) {
            damage.push(reader.missing_frames(block, frames_end, false)?);
        }
    }

    let mut closed_first = BTreeSet::new();
    for (&sequence, frames) in &batches {
        let Unmarked { block, header, .. } = frames[0];
        tables.0[0].advance(Progress { sequence, time_ms: header.time_ms });
        let (is_complete, is_marked) =
            (frames.len() == header.frames as usize, marked.contains(&sequence));
        let has_predecessor =
            marked.contains(&header.previous) || batches.contains_key(&header.previous);
        if !has_predecessor || (!is_marked && !is_complete && vouched_for.contains(&sequence)) {
            damage.push(reader.missing_frames(block, header.offset, false)?);
        }
        let is_whole = is_complete && frames.iter().all(|frame| frame.is_intact);
        if is_whole || is_marked || vouched_for.contains(&sequence) {
            frames.iter().for_each(|frame| tables.change(frame.block).mark = frame.end);
        } else {
            info!(sequence, "discarding a flush that was cut short and never acknowledged");
            let blocks = frames.iter().map(|frame| frame.block);
            closed_first
                .extend(blocks.filter(|block| !placed.contains(&(header.previous, *block))));
        }
    }

    // A crash between any two steps must leave every unmarked frame that counts in an open block,
    // and no torn frame in one without its predecessor.
    tables.commit_now(access)?;
    let (first, last): (Vec<_>, Vec<_>) =
        open.into_iter().partition(|it| closed_first.contains(&it.0));
    for blocks in [first, last] {
        for (block, _) in blocks {
            let slot = tables.change(block);
            slot.state = if slot.mark == 0 { BlockState::Free } else { BlockState::Closed };
        }
        tables.commit_now(access)?;
    }
    Ok(damage)
}
