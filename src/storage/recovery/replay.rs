//! Building the index by applying the log in sequence order.
//!
//! Order means that the index needs no sequence numbers and holds no tombstones. Blocks are taken
//! in waves, oldest first: a wave is read in parallel, then applied in parallel by partition.

use std::ops::Range;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rayon::prelude::*;
use tracing::info;

use super::reader::Reader;
use super::scan::{Event, Logged};
use crate::io::aligned;
use crate::record::PARTITIONS;
use crate::storage::block::Phase;
use crate::storage::blocks::BlockId;
use crate::storage::damage::Damage;
use crate::storage::error::OpenError;
use crate::storage::format::table::{BlockState, Slot};
use crate::storage::memory::BYTES_PER_RECORD;
use crate::storage::partition::Partition;
use crate::storage::sets::Sets;
use crate::storage::tables::Tables;

const BLOCKS_PER_THREAD: usize = 4;
/// A wave is applied once it has this share of the index's size, so that each page that is fetched
/// into a CPU cache takes several events, however large the index is.
const RECORDS_PER_EVENT: usize = 12;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
/// A scan makes at most eight passes, however little memory it is given.
const FEWEST_PARTITIONS: usize = PARTITIONS / 8;

pub struct Replay<'a> {
    pub reader: &'a Reader<'a>,
    pub partitions: &'a [Mutex<Partition>],
    pub sets: &'a Sets,
    /// The index already has every batch up to this one.
    pub through: u64,
    pub last_sequence: u64,
    pub now_ms: u64,
    pub memory_limit: u64,
}

pub struct Replayed {
    pub damage: Vec<(BlockId, Damage)>,
    /// How much it read.
    pub bytes: u64,
}

impl Replay<'_> {
    pub fn run(&self, tables: &Tables) -> Result<Replayed, OpenError> {
        let mut blocks = tables.blocks_in(BlockState::Closed);
        blocks.retain(|(id, slot)| {
            let block = &self.reader.blocks[*id];
            if block.status().phase == Phase::Free {
                block.begin(
                    Phase::Closed,
                    self.reader.blocks.stamp(*id, slot.incarnation),
                    self.now_ms,
                );
            }
            let known = block.status().contents;
            known.end < slot.mark || known.last_sequence > self.through
        });
        blocks.sort_by_key(|(_, slot)| slot.floor);
        let bytes = blocks.iter().map(|(_, slot)| u64::from(slot.mark)).sum();
        let mut partitions = 0..PARTITIONS;
        loop {
            let damage = self.pass(&blocks, &mut partitions)?;
            if partitions.end == PARTITIONS {
                return Ok(Replayed { damage, bytes });
            }
            partitions = partitions.end..PARTITIONS;
        }
    }

    /// Replays the log for `partitions`. A key whose tombstone has been moved is in the index
    /// until the copy is reached, so the index may outgrow its final size. Then the range is cut
    /// short, and what was cut off is left for another pass.
    fn pass(
        &self,
        blocks: &[(BlockId, Slot)],
        partitions: &mut Range<usize>,
    ) -> Result<Vec<(BlockId, Damage)>, OpenError> {
        let threads = rayon::current_num_threads();
        let buffers = Mutex::new(Vec::new());
        let (mut runs, mut damage, mut reported) = (Vec::new(), Vec::new(), Instant::now());
        let mut unread = blocks;
        while !unread.is_empty() {
            let wave;
            (wave, unread) = unread.split_at(unread.len().min(threads * BLOCKS_PER_THREAD));
            let scans = wave.par_iter().with_max_len(1).map(|block| {
                let spare = buffers.lock().pop();
                let block_bytes = self.reader.blocks.block_bytes() as usize;
                let mut buffer = spare.unwrap_or_else(|| aligned(block_bytes));
                let scanned = self.scan(*block, partitions, &mut buffer);
                buffers.lock().push(buffer);
                scanned
            });
            for scanned in scans.collect::<Result<Vec<_>, _>>()? {
                runs.push(scanned.events);
                damage.extend(scanned.damage);
            }
            if reported.elapsed() > PROGRESS_INTERVAL {
                reported = Instant::now();
                info!(percent = 100 - unread.len() * 100 / blocks.len(), "rebuilding the index");
            }
            let (events, records) = (runs.iter().map(Vec::len).sum::<usize>(), self.records());
            let bytes = (events * size_of::<Logged>()) as u64 + records as u64 * BYTES_PER_RECORD;
            if !unread.is_empty()
                && events < records / RECORDS_PER_EVENT
                && bytes < self.memory_limit
            {
                continue;
            }
            // What is older than anything an unread block can hold is safe to apply.
            let horizon = unread.first().map_or(u64::MAX, |(_, slot)| slot.floor);
            partitions
                .clone()
                .into_par_iter()
                .for_each(|number| self.apply(number, &runs, horizon));
            runs.par_iter_mut().for_each(|run| run.retain(|logged| logged.sequence >= horizon));
            runs.retain(|run| !run.is_empty());

            if !unread.is_empty()
                && partitions.len() >= 2 * FEWEST_PARTITIONS
                && self.is_too_large()
            {
                let cut = partitions.end - partitions.len() / 2..partitions.end;
                partitions.end = cut.start;
                self.partitions[cut].iter().for_each(|it| *it.lock() = Partition::default());
            }
        }
        Ok(damage)
    }

    /// A partition that came from a snapshot cannot be rebuilt, but then the log is short.
    fn is_too_large(&self) -> bool {
        self.through == 0 && self.records() as u64 * BYTES_PER_RECORD > self.memory_limit / 20 * 21
    }

    fn records(&self) -> usize {
        self.partitions.iter().map(|it| it.lock().index().len()).sum()
    }

    /// Applies a partition's events whose sequence is below `horizon`.
    fn apply(&self, number: usize, runs: &[Vec<Logged>], horizon: u64) {
        let mut events = Vec::new();
        for run in runs {
            let start = run.partition_point(|logged| usize::from(logged.partition) < number);
            let is_due =
                |it: &&Logged| usize::from(it.partition) == number && it.sequence < horizon;
            events.extend(run[start..].iter().take_while(is_due));
        }
        events.sort_by_key(|logged| logged.sequence);
        let mut partition = self.partitions[number].lock();
        for Logged { sequence, event, .. } in events {
            let (old, sequence) = match event {
                Event::Value(entry) => {
                    let meta = entry.meta();
                    let old = partition.apply(&entry.digest(number), Some(meta));
                    (old.filter(|old| old.address != meta.address), sequence)
                }
                Event::Absence(digest, first_sequence) => {
                    (partition.apply(digest, None), first_sequence)
                }
                Event::Loss(loss) => {
                    partition.lose(loss, |_| false);
                    continue;
                }
            };
            old.iter().for_each(|old| self.reader.blocks.of(old).supersede(*sequence));
        }
    }
}
