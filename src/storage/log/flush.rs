//! Writing a stream's batches and publishing them to the index.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::try_join_all;

use super::batch::{Batch, Draft};
use crate::io::Disk;
use crate::storage::format::frame::{self, Header};
use crate::storage::sets::Changes;
use crate::storage::{Error, Store};

impl Store {
    /// How many streams it has. Stream `n` belongs on the thread of worker `n`.
    pub fn stream_count(&self) -> usize {
        self.streams.len()
    }

    /// Flushes a stream's batches until the store is closed and they are all written.
    pub async fn run_stream(&self, number: usize, disk: &Disk) {
        let stream = &self.streams[number];
        // The sequence of the last batch, or `None` once a batch has failed.
        let mut last = Some(0);
        while let Some(batch) = stream.seal().await {
            let Some(previous) = last else {
                batch.ticket.resolve(Err(Error::WritesStopped));
                continue;
            };
            // Taken after sealing, so it is above that of every version that the batch replaces.
            let sequence = self.tallies.last_sequence.fetch_add(1, Relaxed) + 1;
            last = self.write(disk, &batch, sequence, previous).await.ok().map(|()| sequence);
            if last.is_some() {
                self.publish(&batch);
                stream.mark(&batch);
            }
            batch.ticket.resolve(last.map(drop).ok_or(Error::OutcomeUnknown));
        }
        self.keeper_bell.notify_one();
    }

    async fn write(
        &self,
        disk: &Disk,
        batch: &Batch,
        sequence: u64,
        previous: u64,
    ) -> io::Result<()> {
        let drafts = || batch.drafts.iter().filter(|draft| draft.extent.padded() > 0);
        let (time_ms, frames) = (self.now_ms(), drafts().count() as u32);
        try_join_all(drafts().map(|draft| {
            let (stamp, offset) = (draft.block.stamp, draft.offset);
            let header = Header { stamp, sequence, previous, time_ms, offset, frames };
            self.write_frame(disk, draft, header)
        }))
        .await?;
        self.tallies.flushes.fetch_add(1, Relaxed);
        Ok(())
    }

    async fn write_frame(&self, disk: &Disk, draft: &Draft, header: Header) -> io::Result<()> {
        let (device, block_start) = self.blocks.place(draft.block.id);
        let (padded, unpadded) = (draft.extent.padded(), draft.extent.unpadded());
        let mut buffer = disk.buffer(padded);
        let records = draft.records().map(|staged| &staged.record);
        frame::encode(&header, draft.extent, records, &mut buffer);
        let written = disk.write(device, block_start + u64::from(draft.offset), buffer).await;
        written.inspect_err(|error| self.fail(device, error))?;
        self.tallies.written_bytes.fetch_add(padded as u64, Relaxed);
        self.tallies.padding_bytes.fetch_add((padded - unpadded) as u64, Relaxed);
        Ok(())
    }

    fn publish(&self, batch: &Batch) {
        batch.ticket.set_durable();
        let mut changes = Changes::default();
        for draft in &batch.drafts {
            let mut offset_of_next = draft.extent.offsets();
            for staged in draft.records() {
                let record = staged.record.record();
                let offset = draft.offset + offset_of_next(record.bytes().len()) as u32;
                let meta = (!record.is_tombstone())
                    .then(|| self.blocks.describe(&record, staged.set, draft.block.id, offset));
                let digest = record.header.digest;
                let mut partition = self.partitions[digest.partition()].lock();
                partition.publish(&digest, meta, &batch.ticket, &mut changes);
            }
        }
        self.sets.count(changes);
    }
}
