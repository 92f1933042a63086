//! Writing batches and publishing them to the index.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::try_join_all;

use super::batch::{Batch, Draft, Role, Staged};
use crate::io::Disk;
use crate::record::Record;
use crate::storage::blocks::{BlockId, footprint};
use crate::storage::format::frame::{self, Header};
use crate::storage::format::loss::Loss;
use crate::storage::index::{LengthClass, Meta};
use crate::storage::keeper::Mark;
use crate::storage::sets::Changes;
use crate::storage::{Error, PREFETCHED_KEYS, Store};

/// What links one writer's batches, which it flushes one at a time.
#[derive(Default)]
pub struct Chain {
    /// The last batch, for as long as recovery is sure to find it in an open block; otherwise 0.
    previous: u64,
}

impl Store {
    /// Flushes a stream's batches until the store is closed and they are all written.
    pub(in crate::storage) async fn run_stream(&self, number: usize, disk: &Disk) {
        let mut chain = Chain::default();
        while let Some(batch) = self.streams[number].seal().await {
            // Taken after sealing, so it is above that of every version that the batch replaces.
            let sequence = self.sequences.begin();
            batch.ticket.resolve(self.flush(disk, &batch, sequence, &mut chain).await);
        }
        self.end_writer();
    }

    /// Makes a batch durable, publishes it, and ends its sequence.
    pub(in crate::storage) async fn flush(
        &self,
        disk: &Disk,
        batch: &Batch,
        sequence: u64,
        chain: &mut Chain,
    ) -> Result<(), Error> {
        if self.has_failed() {
            // It has not reached this node's devices, but may have reached a replica's.
            return Err(if self.is_in_cluster {
                Error::OutcomeUnknown
            } else {
                Error::WritesStopped
            });
        }
        let drafts = || batch.drafts.iter().filter(|draft| !draft.is_empty());
        let (time_ms, frames) = (self.time.trusted_ms(), drafts().count() as u32);
        let written = try_join_all(drafts().map(|draft| {
            let (stamp, offset, previous) = (draft.block.stamp, draft.offset, chain.previous);
            let header = Header { stamp, sequence, previous, time_ms, offset, frames };
            self.write_frame(disk, draft, header)
        }));
        // Through the page cache, this write's error may have been reported to another.
        if written.await.is_err() || self.has_failed() {
            return Err(Error::OutcomeUnknown);
        }
        let stays_open = batch.drafts_and_ends().any(|(draft, ends)| !ends && !draft.is_empty());
        chain.previous = if stays_open { sequence } else { 0 };

        // Marks go before the index, so whatever the cleaner concludes from the index is marked
        // before it frees a block.
        drafts().for_each(|draft| self.note_contents(draft, sequence, time_ms));
        let marked = batch.drafts_and_ends().filter(|(draft, ends)| *ends || !draft.is_empty());
        self.requests
            .mark(marked.map(|(it, is_final)| (it.block.id, Mark { end: it.end(), is_final })));
        if frames > 0 {
            self.history.note_durable(sequence);
        }
        batch.ticket.set_durable();
        self.publish(batch, sequence);
        self.sequences.end(sequence);
        Ok(())
    }

    async fn write_frame(&self, disk: &Disk, draft: &Draft, header: Header) -> io::Result<()> {
        let (device, block_start) = self.blocks.place(draft.block.id);
        let (padded, unpadded) = (draft.extent.padded(), draft.extent.unpadded());
        let mut buffer = disk.buffer(padded);
        let records = draft.records().map(|staged| &staged.record);
        frame::encode(&header, draft.extent, records, &mut buffer);
        let written = disk.write(&device, block_start + u64::from(draft.offset), buffer).await;
        written.inspect_err(|error| self.fail(device.path(), error))?;
        self.tallies.written_bytes.add(padded);
        self.tallies.padding_bytes.add(padded - unpadded);
        match draft.records().next().map(|staged| staged.role) {
            Some(Role::Version) => self.tallies.flushes.add(1),
            _ => self.tallies.moved_bytes.add(unpadded),
        }
        Ok(())
    }

    fn note_contents(&self, draft: &Draft, sequence: u64, time_ms: u64) {
        let block = &self.blocks[draft.block.id];
        let (mut status, mut live_bytes) = (block.status(), 0);
        status.contents.note_frame(draft.end(), sequence, time_ms);
        for record in draft.records().map(|staged| staged.record.record()) {
            status.contents.note(&record);
            if !record.is_tombstone() && !record.is_marker() {
                live_bytes += footprint(LengthClass::of(record.bytes().len()));
            }
        }
        block.add_live(live_bytes);
        if status.contents.has_expiring_records {
            self.expiry.note_expiring_record();
        }
    }

    fn publish(&self, batch: &Batch, sequence: u64) {
        let (mut changes, cache, mut first_expiry_ms) =
            (Changes::default(), self.cache.load(), u64::MAX);
        for draft in &batch.drafts {
            let (block, mut offset_of_next) = (draft.block.id, draft.extent.offsets());
            let mut ahead = draft.records().map(|staged| staged.record.digest());
            for (count, Staged { record, role, set, .. }) in draft.records().enumerate() {
                if count % PREFETCHED_KEYS == 0 {
                    self.prefetch(ahead.by_ref().take(PREFETCHED_KEYS));
                }
                let record = record.record();
                let offset = draft.offset + offset_of_next(record.bytes().len()) as u32;
                let describe = || self.blocks.describe(&record, *set, block, offset);
                let digest = &record.header.digest;
                first_expiry_ms = first_expiry_ms.min(record.header.expires_ms.unwrap_or(u64::MAX));
                match *role {
                    Role::Version => {
                        let meta = (!record.is_tombstone()).then(describe);
                        if let Some((cache, meta)) = cache.as_ref().zip(meta) {
                            cache.refresh((meta.address, self.blocks[block].freed_in()), &record);
                        }
                        meta.iter().for_each(|meta| changes.add(meta));
                        let mut partition = self.partitions[digest.partition()].lock();
                        if let Some(old) = partition.publish(digest, meta, &batch.ticket) {
                            self.retire(&old, Some(sequence));
                            changes.remove(&old);
                        }
                        if meta.is_none() && digest.is_anchor() {
                            self.suspect_orphans(digest.partition());
                        }
                    }
                    Role::Move(from) => self.publish_move(&record, from, describe(), sequence),
                    Role::Carry => {}
                    Role::Loss(victim) => self.publish_loss(&record, victim, &mut changes),
                }
            }
        }
        self.count(changes);
        self.expiry.expect(first_expiry_ms);
    }

    /// Points the index at a copy, unless the key has been written since it was made.
    fn publish_move(&self, record: &Record<'_>, from: u64, copy: Meta, sequence: u64) {
        let digest = &record.header.digest;
        let mut partition = self.partitions[digest.partition()].lock();
        let is_original = |meta: &Meta| meta.address == from;
        let moved = |meta| {
            if is_original(&meta) { Meta { is_recent: meta.is_recent, ..copy } } else { meta }
        };
        let original = partition.index_mut().update(digest, moved).filter(is_original);
        self.retire(&original.unwrap_or(copy), Some(sequence));
    }

    fn publish_loss(&self, marker: &Record<'_>, victim: BlockId, changes: &mut Changes) {
        let mut loss = Loss::decode(marker);
        let mut partition = self.partitions[marker.header.digest.partition()].lock();
        let is_sound = |meta: &Meta| self.blocks.resolve(meta).0 != victim;
        let known =
            partition.losses().filter(|known| known.prefix == loss.prefix).flat_map(|it| it.spared);
        let known: Vec<_> =
            known.filter(|it| partition.index().get(it).as_ref().is_none_or(is_sound)).collect();
        loss.spared.extend(known);
        self.has_losses.store(true, Relaxed);
        for old in partition.lose(&loss, is_sound) {
            self.retire(&old, None);
            changes.remove(&old);
        }
    }
}
