//! Building the index by applying the log in sequence order.
//!
//! Order means that the index needs no sequence numbers and holds no tombstones. Blocks are taken
//! in waves, oldest first: a wave is read in parallel, then applied in parallel by partition.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rayon::prelude::*;
use tracing::{error, info};

use super::{Reader, blocks_in};
use crate::io::Buffer;
use crate::record::{Digest, PARTITIONS};
use crate::storage::blocks::BlockId;
use crate::storage::error::{OnDevice, OpenError, Problem};
use crate::storage::format::frame::Item;
use crate::storage::format::table::{BlockState, Slot, Table};
use crate::storage::index::Meta;
use crate::storage::partition::Partition;
use crate::storage::sets::{Changes, Sets};

const BLOCKS_PER_THREAD_AND_WAVE: usize = 4;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

pub struct Replayed {
    pub partitions: Box<[Mutex<Partition>]>,
    pub sets: Sets,
    pub last_sequence: u64,
    pub last_time_ms: u64,
}

#[derive(Clone, Copy)]
enum Event {
    Version(Digest, Option<Meta>),
    Lost { prefix: u32 },
}

#[derive(Clone, Copy)]
struct Logged {
    sequence: u64,
    event: Event,
}

impl Logged {
    fn partition(&self) -> usize {
        match self.event {
            Event::Version(digest, _) => digest.partition(),
            Event::Lost { prefix } => prefix as usize % PARTITIONS,
        }
    }

    /// A loss goes before the rest of its batch, which it cannot have been newer than.
    fn order(&self) -> (usize, u64, bool) {
        (self.partition(), self.sequence, matches!(self.event, Event::Version(..)))
    }
}

#[derive(Default)]
struct Scanned {
    events: Vec<Logged>,
    last_sequence: u64,
    last_time_ms: u64,
}

pub fn run(reader: &Reader<'_>, tables: &[Table], threads: usize) -> Result<Replayed, OpenError> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    let pool = pool.map_err(std::io::Error::other).on(reader.blocks.members()[0].device.path())?;
    let mut blocks = blocks_in(BlockState::Closed, tables);
    blocks.sort_by_key(|(_, slot)| slot.floor);
    let mut replayed = Replayed {
        partitions: (0..PARTITIONS).map(|_| Mutex::default()).collect(),
        sets: Sets::new(),
        last_sequence: 0,
        last_time_ms: 0,
    };
    let (mut waiting, mut reported) = (Vec::new(), Instant::now());
    let mut unread = &blocks[..];
    while !unread.is_empty() {
        let wave;
        (wave, unread) = unread.split_at(unread.len().min(threads * BLOCKS_PER_THREAD_AND_WAVE));
        let scan = |(block, slot): &(BlockId, Slot)| scan(reader, &replayed.sets, *block, slot);
        for scanned in pool.install(|| wave.par_iter().map(scan).collect::<Result<Vec<_>, _>>())? {
            replayed.last_sequence = replayed.last_sequence.max(scanned.last_sequence);
            replayed.last_time_ms = replayed.last_time_ms.max(scanned.last_time_ms);
            waiting.extend(scanned.events);
        }
        // What is older than anything an unread block can hold is safe to apply.
        let horizon = unread.first().map_or(u64::MAX, |(_, slot)| slot.floor);
        pool.install(|| replayed.apply(&mut waiting, horizon));
        if reported.elapsed() > PROGRESS_INTERVAL {
            reported = Instant::now();
            info!(percent = 100 - unread.len() * 100 / blocks.len(), "rebuilding the index");
        }
    }
    Ok(replayed)
}

fn scan(
    reader: &Reader<'_>,
    sets: &Sets,
    block: BlockId,
    slot: &Slot,
) -> Result<Scanned, OpenError> {
    let (device, start) = reader.blocks.place(block);
    let mut bytes = Buffer::zeroed(slot.mark as usize);
    reader.read(block, &mut bytes)?;
    let (mut scanned, mut end) = (Scanned::default(), 0);
    for (gap, frame) in reader.frames(block, slot, &bytes) {
        gap.map_or(Ok(()), |offset| reader.damage(block, offset))?;
        let sequence = frame.header.sequence;
        (scanned.last_sequence, scanned.last_time_ms) = (sequence, frame.header.time_ms);
        end = frame.end();
        for item in frame.items() {
            let event = match item {
                Item::Intact(record, _) if record.is_tombstone() => {
                    Event::Version(record.header.digest, None)
                }
                Item::Intact(record, offset) => {
                    let set = sets.id(record.header.set).ok_or(Problem::TooManySets);
                    let meta =
                        reader.blocks.describe(&record, set.on(device.path())?, block, offset);
                    Event::Version(record.header.digest, Some(meta))
                }
                Item::Lost(prefix) => {
                    error!(
                        device = ?device.path(), frame_byte = start + u64::from(frame.header.offset),
                        digest_prefix = format_args!("{:08x}", prefix.swap_bytes()),
                        "a record is damaged; unless written since, its key fails to read"
                    );
                    Event::Lost { prefix }
                }
            };
            scanned.events.push(Logged { sequence, event });
        }
    }
    if end < slot.mark {
        reader.damage(block, end)?;
    }
    Ok(scanned)
}

impl Replayed {
    /// Applies and removes the events whose sequence is below `horizon`.
    fn apply(&self, events: &mut Vec<Logged>, horizon: u64) {
        events.par_sort_unstable_by_key(Logged::order);
        events.par_chunk_by(|a, b| a.partition() == b.partition()).for_each(|events| {
            let mut partition = self.partitions[events[0].partition()].lock();
            let mut changes = Changes::default();
            for logged in events.iter().take_while(|logged| logged.sequence < horizon) {
                match logged.event {
                    Event::Version(digest, meta) => partition.apply(&digest, meta, &mut changes),
                    Event::Lost { prefix } => partition.lose(prefix, &mut changes),
                }
            }
            self.sets.count(changes);
        });
        events.retain(|logged| logged.sequence >= horizon);
    }
}
