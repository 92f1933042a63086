//! Taking a snapshot.

use std::io;

use super::manifest::{Manifest, SECTION_PARTITIONS, SavedBlock, Section};
use crate::io::{CacheFile, Disk, Replacement};
use crate::record::PARTITIONS;
use crate::storage::Store;
use crate::storage::block::Phase;
use crate::storage::format::loss::Loss;
use crate::storage::index::ENTRY_BYTES;
use crate::storage::walk::Bookmark;

/// The most that are copied under one hold of a partition's lock.
const SLICE_ENTRIES: usize = 4096;

/// Returns the size of the file.
pub async fn write(store: &Store, file: &CacheFile, disk: &Disk) -> io::Result<usize> {
    // In this order, so that a block freed after `era` is refilled only after `through`.
    let through = store.sequences.settled();
    let era = store.blocks.era();
    let (mut out, mut sections, mut losses) = (file.replace()?, Vec::new(), Vec::new());
    for first in (0..PARTITIONS).step_by(SECTION_PARTITIONS) {
        let (mut hasher, mut entries) = (blake3::Hasher::new(), [0; SECTION_PARTITIONS]);
        for (number, count) in (first..).zip(&mut entries) {
            *count = copy_partition(store, number, &mut hasher, &mut out)?;
            let partition = store.partitions[number].lock();
            let saved = |loss: Loss| (loss.prefix, loss.spared.iter().map(|it| it.0).collect());
            losses.extend(partition.losses().map(saved));
        }
        if entries.iter().any(|count| *count > 0) {
            disk.give_way().await;
        }
        sections.push(Section { entries, hash: hasher.finalize().into() });
    }

    // After the entries, so that it accounts for every change that they show.
    let blocks = store.blocks.ids().filter_map(|id| {
        let block = &store.blocks[id];
        let (status, superseded_at) = (*block.status(), block.superseded_at());
        let (stamp, contents, expiry_base_ms) =
            (status.stamp, status.contents, block.expiry_base_ms());
        let saved = SavedBlock { number: id.0, stamp, expiry_base_ms, superseded_at, contents };
        (status.phase != Phase::Free && block.freed_in() <= era).then_some(saved)
    });
    let blocks = blocks.collect();
    let sets = store.sets.names().map(|(id, name)| (id, name.to_vec())).collect();
    let time_ms = store.time.trusted_ms();
    let entries: usize = sections.iter().flat_map(|section| section.entries).sum();
    let manifest = Manifest { store: store.id.0, through, time_ms, sections, blocks, sets, losses };
    let end = manifest.encode();
    out.append(&end)?;
    out.finish().map(|()| entries * ENTRY_BYTES + end.len())
}

/// Returns how many entries it copied.
fn copy_partition(
    store: &Store,
    number: usize,
    hasher: &mut blake3::Hasher,
    out: &mut Replacement<'_>,
) -> io::Result<usize> {
    let (mut next, mut slice, mut count) = (Some(Bookmark::start_of(number)), Vec::new(), 0);
    while let Some(bookmark) = next {
        slice.clear();
        next =
            bookmark.read(&store.partitions[number].lock(), SLICE_ENTRIES, |it| slice.push(it.0));
        hasher.update(slice.as_flattened());
        out.append(slice.as_flattened())?;
        count += slice.len();
    }
    Ok(count)
}
