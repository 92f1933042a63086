//! Starting from a snapshot.

use std::collections::BTreeMap;
use std::io;

use bytes::Bytes;
use rayon::prelude::*;

use super::manifest::{Manifest, SECTION_PARTITIONS, SavedBlock, Section};
use crate::io::CacheFile;
use crate::record::Digest;
use crate::storage::StoreId;
use crate::storage::block::Phase;
use crate::storage::blocks::{BlockId, Blocks};
use crate::storage::format::loss::Loss;
use crate::storage::format::table::{BlockState, Slot};
use crate::storage::index::{ENTRY_BYTES, Entry, SET_IDS, Tree};
use crate::storage::partition::Partition;
use crate::storage::sets::Sets;
use crate::storage::tables::Tables;

/// Why a snapshot is not used.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("there is none")]
    Missing,
    #[error("it cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("it is damaged, or from another version")]
    Damaged,
    #[error("it is of other devices, or of a later state of these")]
    Mismatched,
}

/// A snapshot that agrees with a store's settled block tables.
pub struct Snapshot<'a> {
    file: &'a CacheFile,
    entries: Bytes,
    /// Its blocks are only those that have not been freed since.
    manifest: Manifest,
}

impl<'a> Snapshot<'a> {
    pub fn open(
        file: &'a CacheFile,
        store: StoreId,
        tables: &Tables,
        blocks: &Blocks,
    ) -> Result<Self, Unusable> {
        let mut entries = file.map()?.ok_or(Unusable::Missing)?;
        let mut take_end = |bytes: usize| {
            Ok::<_, Unusable>(
                entries.split_off(entries.len().checked_sub(bytes).ok_or(Unusable::Damaged)?),
            )
        };
        let footer = file.visit(&take_end(Manifest::FOOTER_BYTES)?, Manifest::decode_footer)?;
        let (length, hash) = footer.ok_or(Unusable::Damaged)?;
        let manifest = file.visit(&take_end(length)?, |body| Manifest::decode(body, hash))?;
        let mut manifest = manifest.ok_or(Unusable::Damaged)?;

        let last_sequence = manifest.blocks.iter().map(|saved| saved.contents.last_sequence).max();
        let is_ahead = last_sequence.max(Some(manifest.through)) > Some(tables.progress().sequence);
        let in_use: BTreeMap<BlockId, Slot> =
            tables.blocks_in(BlockState::Closed).into_iter().collect();
        let slot_of = |saved: &SavedBlock| {
            let id = BlockId(saved.number);
            in_use.get(&id).filter(|slot| blocks.stamp(id, slot.incarnation) == saved.stamp)
        };
        manifest.blocks.retain(|saved| slot_of(saved).is_some());
        let is_cut_short =
            |saved: &SavedBlock| slot_of(saved).is_some_and(|it| it.mark < saved.contents.end);
        if manifest.store != store.0 || is_ahead || manifest.blocks.iter().any(is_cut_short) {
            return Err(Unusable::Mismatched);
        }
        Ok(Self { file, entries, manifest })
    }

    /// Every batch up to this one is in it.
    pub fn through(&self) -> u64 {
        self.manifest.through
    }

    /// The store's time when it was taken.
    pub fn time_ms(&self) -> u64 {
        self.manifest.time_ms
    }

    /// Builds the index, and if that succeeds restores what was known of the blocks.
    pub fn load(&self, blocks: &Blocks) -> Result<(Vec<Partition>, Sets), Unusable> {
        let (manifest, sets, mut set_ids) = (&self.manifest, Sets::new(), [0; SET_IDS]);
        for (saved, name) in &manifest.sets {
            set_ids[usize::from(*saved)] = sets.id(name).ok_or(Unusable::Damaged)?;
        }
        // An entry in a block that has been freed may be of a record whose tombstone is gone.
        let numbers = manifest.blocks.iter().map(|saved| saved.number as usize);
        let mut is_kept = vec![false; numbers.clone().max().map_or(0, |last| last + 1)];
        numbers.for_each(|number| is_kept[number] = true);
        let revive = |entry: Entry| {
            let meta = entry.meta();
            let is_kept = is_kept.get(blocks.resolve(&meta).0.0 as usize) == Some(&true);
            is_kept.then(|| entry.in_set(set_ids[usize::from(meta.set)]))
        };

        let mut rest = &self.entries[..];
        let bytes_of = |section: &Section| {
            rest.split_off(..section.entries.iter().sum::<usize>() * ENTRY_BYTES)
        };
        let parts: Vec<_> = manifest
            .sections
            .iter()
            .map(bytes_of)
            .collect::<Option<_>>()
            .ok_or(Unusable::Damaged)?;
        let sections = manifest.sections.par_iter().zip(parts).map(|(section, part)| {
            self.file
                .visit(part, |part| load_section(section, part, revive))?
                .ok_or(Unusable::Damaged)
        });
        let sections: Vec<_> = sections.collect::<Result<_, _>>()?;
        let mut partitions: Vec<_> = sections.into_iter().flatten().collect();

        for (prefix, spared) in &manifest.losses {
            let loss =
                Loss { prefix: *prefix, spared: spared.iter().copied().map(Digest).collect() };
            partitions[Digest::from_prefix(*prefix).partition()].lose(&loss, |_| true);
        }
        for saved in &manifest.blocks {
            let block = &blocks[BlockId(saved.number)];
            block.begin(Phase::Closed, saved.stamp, saved.expiry_base_ms);
            block.status().contents = saved.contents;
            block.supersede(saved.superseded_at);
        }
        Ok((partitions, sets))
    }
}

fn load_section(
    section: &Section,
    bytes: &[u8],
    revive: impl Fn(Entry) -> Option<Entry>,
) -> Option<[Partition; SECTION_PARTITIONS]> {
    let (mut saved, mut kept) = (bytes.as_chunks().0.iter().copied().map(Entry), Vec::new());
    (blake3::hash(bytes) == section.hash).then(|| {
        section.entries.map(|count| {
            kept.clear();
            kept.extend(saved.by_ref().take(count).filter_map(&revive));
            let mut partition = Partition::default();
            *partition.index_mut() = Tree::from_sorted(&kept);
            partition
        })
    })
}
