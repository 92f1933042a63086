//! Emptying one block.

use std::collections::BTreeSet;
use std::ops::Range;

use tracing::{error, warn};

use super::copier::Copier;
use super::survey::Horizon;
use super::verdict::{Candidate, Judge, Verdict};
use super::{Cleaner, Stopped};
use crate::io::{Disk, PAGE_BYTES};
use crate::record::{Digest, Record, RecordWriter};
use crate::storage::blocks::BlockId;
use crate::storage::damage::{Damage, Harm};
use crate::storage::format::frame::{self, Item, LISTING_BYTES, Stretch};
use crate::storage::index::{ALIGNMENT, Meta};
use crate::storage::log::{Role, Staged, Ticket};
use crate::storage::walk::Cursor;
use crate::storage::{PREFETCHED_KEYS, Store};

/// What fits a pooled buffer, and is written without holding up clients' reads for long.
const BATCH_BYTES: usize = 480 << 10;
/// The work between two turns of the thread's requests.
const SLICE_RECORDS: usize = 512;
/// Damage is believed, and made permanent, only once it has been seen this many times before.
const SIGHTINGS: u8 = 2;

/// The records of one block on their way out.
struct Exodus<'a, 'c, 's> {
    judge: Judge<'s>,
    disk: &'s Disk,
    copier: &'c mut Copier<'s>,
    block: BlockId,
    waiting: (Vec<Candidate<'a>>, Vec<Staged>),
    waiting_bytes: usize,
    batch_bytes: usize,
    seen: usize,
    remains: Remains,
}

/// What has to be settled after the copying.
#[derive(Default)]
struct Remains {
    tickets: Vec<Ticket>,
    lost_prefixes: BTreeSet<u32>,
    damage: Vec<(u32, Harm)>,
    ran_out_of_room: bool,
}

impl Cleaner<'_> {
    /// Copies out what is needed. Returns whether the block can be freed.
    pub(super) async fn empty(
        &mut self,
        block: BlockId,
        horizon: &Horizon,
    ) -> Result<bool, Stopped> {
        let (store, status) = (self.store, *self.store.blocks[block].status());
        if !self.read(block, status.contents.end).await {
            return Ok(self.postpone(block));
        }
        // With only its own reserve left, a cleaner cannot afford the padding of many frames.
        let is_tight = store.supply.available() <= store.geometry.cleaners;
        let exodus = Exodus {
            judge: Judge { store, horizon: horizon.without(block) },
            disk: self.disk,
            copier: &mut self.copier,
            block,
            waiting: Default::default(),
            waiting_bytes: 0,
            batch_bytes: if is_tight { usize::MAX } else { BATCH_BYTES },
            seen: 0,
            remains: Remains::default(),
        };
        let mut remains = exodus.run(&self.bytes, status.stamp).await?;
        for ticket in &remains.tickets {
            store.flush_now(ticket).await.map_err(|_| Stopped)?;
        }
        let is_in_doubt = !remains.damage.is_empty() && status.damage_sightings < SIGHTINGS;
        store.blocks[block].status().damage_sightings += u8::from(is_in_doubt);
        if remains.ran_out_of_room || is_in_doubt {
            return Ok(self.postpone(block));
        }

        let has_gap = remains.damage.iter().any(|(_, harm)| *harm == Harm::Frames);
        if has_gap && store.blocks[block].live_bytes() > 0 {
            remains.lost_prefixes.extend(self.prefixes_left_in(block).await?);
        }
        if !self.record_losses(block, remains.lost_prefixes).await? {
            return Ok(self.postpone(block));
        }
        if !status.has_gap {
            let damage = remains.damage.into_iter();
            damage.for_each(|(offset, harm)| {
                Damage::new(&store.blocks, block, offset, harm).report(&store.tallies)
            });
        }
        store.blocks[block].status().has_gap = has_gap;
        if store.blocks[block].live_bytes() > 0 {
            error!(
                block = block.0,
                "the index points at records that a block's frames do not list"
            );
            return Ok(self.postpone(block));
        }
        // Missing frames may have held tombstones, so the block stays until none could matter.
        Ok(!has_gap || status.contents.last_sequence < horizon.of_sound_blocks)
    }

    /// Returns false if it is the device that is failing, and not just some of its sectors.
    async fn read(&mut self, block: BlockId, end: u32) -> bool {
        let (device, start) = self.store.blocks.place(block);
        self.bytes.resize(end as usize, 0);
        let Some(unreadable) = self.disk.read_what_can_be(&device, start, &mut self.bytes).await
        else {
            return true;
        };
        let (bytes, error) = (unreadable.bytes, unreadable.error);
        warn!(device = ?device.path(), block_byte = start, bytes, %error, "cannot read part of a block");
        bytes <= self.store.blocks.block_bytes() as usize / 4
            && self.disk.read(&device, 0, PAGE_BYTES).await.is_ok()
    }

    /// Leaves a block for later, and for longer each time. Returns that it cannot be freed.
    fn postpone(&self, block: BlockId) -> bool {
        let mut status = self.store.blocks[block].status();
        status.next_cleaning_ms =
            self.store.time.trusted_ms() + (500 << status.failed_cleanings.min(9));
        status.failed_cleanings = status.failed_cleanings.saturating_add(1);
        false
    }

    /// Searches the whole index for the keys whose records were in a block's missing frames.
    async fn prefixes_left_in(&self, block: BlockId) -> Result<Vec<u32>, Stopped> {
        let (store, mut prefixes, mut cursor) = (self.store, Vec::new(), Cursor::default());
        let mut note = |digest: Digest, meta: Meta| {
            prefixes.extend((store.blocks.resolve(&meta).0 == block).then_some(digest.prefix()));
        };
        while cursor.advance(store, 8 * SLICE_RECORDS, &mut note) {
            self.check_running()?;
            self.disk.give_way().await;
        }
        Ok(prefixes)
    }

    /// Writes the markers that keep damaged keys failing. Returns whether it could.
    async fn record_losses(
        &mut self,
        block: BlockId,
        prefixes: BTreeSet<u32>,
    ) -> Result<bool, Stopped> {
        let (store, prefixes) = (self.store, Vec::from_iter(prefixes));
        let marker = |prefix: &u32| loss_marker(store, block, *prefix);
        let Some(markers) = prefixes.iter().map(marker).collect() else { return Ok(false) };
        let mut are_all_written = true;
        let confirm = |position: usize, planned: Staged| {
            let fits = |now: &Staged| now.record.bytes().len() <= planned.record.bytes().len();
            let current = marker(&prefixes[position]).filter(fits);
            are_all_written &= current.is_some();
            current.map(|current| Staged { lane: planned.lane, ..current })
        };
        Ok(self.copier.write(markers, confirm).await? && are_all_written)
    }
}

fn loss_marker(store: &Store, block: BlockId, prefix: u32) -> Option<Staged> {
    let partition = store.partitions[Digest::from_prefix(prefix).partition()].lock();
    let loss = partition.describe_loss(prefix, |meta| store.blocks.resolve(meta).0 != block)?;
    let fits = |bytes: usize| bytes < store.blocks.block_bytes() as usize / 2;
    let record = loss.encode().ok().filter(|record| fits(record.bytes().len()))?;
    Some(Staged { record, role: Role::Loss(block), set: 0, lane: 0 })
}

impl<'a> Exodus<'a, '_, '_> {
    async fn run(mut self, bytes: &'a [u8], stamp: u64) -> Result<Remains, Stopped> {
        for stretch in frame::walk(bytes, stamp) {
            let frame = match stretch {
                Stretch::Frame(frame) => frame,
                Stretch::Gap(gap) => {
                    self.remains.damage.push((gap.start, Harm::Frames));
                    self.rescue(bytes, gap).await?;
                    continue;
                }
            };
            let items = frame.items();
            let mut ahead = items.iter().map(Item::digest);
            for (count, item) in items.iter().enumerate() {
                if count % PREFETCHED_KEYS == 0 {
                    self.judge.store.prefetch(ahead.by_ref().take(PREFETCHED_KEYS).flatten());
                }
                match *item {
                    Item::Intact(record, offset) => {
                        self.consider(record, offset, frame.header.sequence).await?
                    }
                    Item::Lost(prefix) => {
                        self.remains.lost_prefixes.insert(prefix);
                        self.remains.damage.push((frame.header.offset, Harm::Record { prefix }));
                    }
                }
            }
        }
        self.write_waiting().await?;
        Ok(self.remains)
    }

    /// Finds the live records among bytes that no directory describes, by asking the index.
    async fn rescue(&mut self, bytes: &'a [u8], gap: Range<u32>) -> Result<(), Stopped> {
        let store = self.judge.store;
        for offset in gap.step_by(ALIGNMENT) {
            let (rest, address) =
                (&bytes[offset as usize..], store.blocks.address(self.block, offset));
            let is_indexed = |digest: Digest| {
                let meta = store.partitions[digest.partition()].lock().index().get(&digest);
                meta.is_some_and(|meta| meta.address == address)
            };
            match Record::claimed_digest(rest).is_some_and(is_indexed).then(|| Record::parse(rest))
            {
                Some(Ok(record)) => self.consider(record, offset, store.sequences.last()).await?,
                _ => self.count_work().await?,
            }
        }
        Ok(())
    }

    async fn consider(
        &mut self,
        record: Record<'a>,
        offset: u32,
        sequence: u64,
    ) -> Result<(), Stopped> {
        let address = self.judge.store.blocks.address(self.block, offset);
        let candidate = Candidate { record, address, sequence };
        if let Some(staged) = self.remains.stage(&candidate, self.judge.verdict(&candidate), None) {
            let bytes = staged.record.bytes().len() + ALIGNMENT + LISTING_BYTES;
            if self.waiting_bytes + bytes > self.batch_bytes
                || (self.waiting.0.len() >= 4 * SLICE_RECORDS && self.batch_bytes == BATCH_BYTES)
            {
                self.write_waiting().await?;
            }
            self.waiting_bytes += bytes;
            self.waiting.0.push(candidate);
            self.waiting.1.push(staged);
        }
        self.count_work().await
    }

    async fn count_work(&mut self) -> Result<(), Stopped> {
        self.seen += 1;
        if self.seen.is_multiple_of(SLICE_RECORDS) {
            self.disk.give_way().await;
        }
        if self.judge.store.is_stopping() { Err(Stopped) } else { Ok(()) }
    }

    async fn write_waiting(&mut self) -> Result<(), Stopped> {
        let (candidates, records) = std::mem::take(&mut self.waiting);
        (self.waiting_bytes, self.seen) = (0, 0);
        let (judge, remains) = (&self.judge, &mut self.remains);
        let confirm = |position: usize, planned| {
            let candidate = &candidates[position];
            remains.stage(candidate, judge.verdict(candidate), Some(planned))
        };
        let had_room = self.copier.write(records, confirm).await?;
        self.remains.ran_out_of_room |= !had_room;
        Ok(())
    }
}

impl Remains {
    /// What to write for a record, if anything. `planned` is what an earlier verdict called for.
    fn stage(
        &mut self,
        candidate: &Candidate<'_>,
        verdict: Verdict,
        planned: Option<Staged>,
    ) -> Option<Staged> {
        let Candidate { record, address, .. } = candidate;
        let lane = planned.as_ref().map_or(0, |planned| planned.lane);
        match verdict {
            Verdict::Move(set) => {
                let copy =
                    || Staged { record: record.to_shared(), role: Role::Move(*address), set, lane };
                return Some(planned.unwrap_or_else(copy));
            }
            Verdict::Carry(absent_since) => {
                let record = RecordWriter::tombstone(record.header.digest, Some(absent_since));
                return Some(Staged { record, role: Role::Carry, set: 0, lane });
            }
            Verdict::DropAfter(ticket) if self.tickets.last() != Some(&ticket) => {
                self.tickets.push(ticket)
            }
            Verdict::Loss => _ = self.lost_prefixes.insert(record.header.digest.prefix()),
            Verdict::DropAfter(_) | Verdict::Drop => {}
        }
        None
    }
}
