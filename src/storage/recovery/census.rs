//! Counting what a rebuilt index points to.

use parking_lot::Mutex;
use rayon::prelude::*;

use crate::record::Digest;
use crate::storage::blocks::{BlockId, Blocks, footprint};
use crate::storage::partition::Partition;
use crate::storage::sets::{Changes, Sets};

/// Adds every entry to its block's live bytes and its set's figures.
pub fn take(partitions: &[Mutex<Partition>], blocks: &Blocks, sets: &Sets) {
    let ids = blocks.ids().max().map_or(0, |last| last.0 as usize + 1);
    partitions.par_chunks(partitions.len().div_ceil(rayon::current_num_threads())).for_each(
        |share| {
            let (mut live_bytes, mut changes) = (vec![0; ids], Changes::default());
            for partition in share {
                partition.lock().index().entries_from(&Digest::from_prefix(0)).for_each(|entry| {
                    let meta = entry.meta();
                    live_bytes[blocks.resolve(&meta).0.0 as usize] += footprint(meta.length);
                    changes.add(&meta);
                });
            }
            let used = (0..).map(BlockId).zip(live_bytes).filter(|(_, bytes)| *bytes > 0);
            used.for_each(|(block, bytes)| blocks[block].add_live(bytes));
            sets.count(changes);
        },
    );
}
