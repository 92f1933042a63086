//! What a store offers to whoever keeps it equal to another.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::block::Phase;
use super::format::frame::{self, Stretch};
use super::recovery::Reader;
use super::{Found, Store, View};
use crate::io::aligned;
use crate::record::Digest;

/// Where a store stood when it was opened, by which an old copy of its devices can be told.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// The run that it found on the devices.
    pub earlier_run: u64,
    /// Goes up at each start.
    pub run: u64,
    /// No durable batch had a higher one.
    pub sequence: u64,
    /// It was opened without frames that had been durable.
    pub has_lost_frames: bool,
}

pub(super) struct History {
    origin: Origin,
    /// Of the latest batch that left a frame, so that recovery finds none lower.
    durable: AtomicU64,
    /// Deletions by later batches are kept, even if they hide nothing.
    kept_after: AtomicU64,
}

impl History {
    pub fn new(origin: Origin) -> Self {
        Self { origin, durable: origin.sequence.into(), kept_after: u64::MAX.into() }
    }

    pub fn note_durable(&self, sequence: u64) {
        self.durable.fetch_max(sequence, SeqCst);
    }

    pub fn kept_after(&self) -> u64 {
        self.kept_after.load(SeqCst)
    }
}

impl Store {
    /// Where it stood when it was opened.
    pub fn origin(&self) -> Origin {
        self.history.origin
    }

    /// Every batch up to this one is in the index, and no later start finds fewer.
    pub fn durable_sequence(&self) -> u64 {
        self.sequences.settled().min(self.history.durable.load(SeqCst))
    }

    /// Keeps enough for [`written_after`](Self::written_after) to start from `sequence`.
    pub fn keep_history_after(&self, sequence: u64) {
        self.history.kept_after.store(sequence, SeqCst);
    }

    /// Shows `visit` at least every key that a later batch wrote or deleted. Returns false if
    /// damage hides some. It blocks, and is for a store that no worker runs yet.
    pub fn written_after(&self, sequence: u64, mut visit: impl FnMut(Digest)) -> bool {
        let reader = Reader { blocks: &self.blocks, accept_loss: true };
        let (mut buffer, mut is_whole) = (aligned(self.blocks.block_bytes() as usize), true);
        for block in self.blocks.ids() {
            let status = *self.blocks[block].status();
            if status.phase == Phase::Free || status.contents.last_sequence <= sequence {
                continue;
            }
            let bytes = &mut buffer[..status.contents.end as usize];
            reader.read(block, bytes);
            for stretch in frame::walk(bytes, status.stamp) {
                match stretch {
                    Stretch::Frame(frame) if frame.header.sequence <= sequence => {}
                    Stretch::Frame(frame) => {
                        for item in frame.items() {
                            is_whole &= item.digest().map(&mut visit).is_some();
                        }
                    }
                    Stretch::Gap(_) => is_whole = false,
                }
            }
        }
        is_whole
    }

    /// Looks up a key's latest version, without that counting as a use of it.
    pub fn peek(&self, digest: &Digest) -> Found {
        let (view, era) = (View::Latest, self.blocks.era());
        let whereabouts = self.partitions[digest.partition()].lock().find(digest, view, false);
        Found { whereabouts, view, era }
    }

    /// Whether a key is certainly as an earlier [`peek`](Self::peek) found it.
    pub fn is_unchanged(&self, digest: &Digest, earlier: &Found) -> bool {
        let now = self.peek(digest);
        self.is_same_value(earlier, &now)
            || (earlier.is_absent() && now.is_absent())
            || (earlier.is_lost() && now.is_lost())
    }

    /// How many records a partition has in the index.
    pub fn objects_in(&self, partition: usize) -> usize {
        self.partitions[partition].lock().index().len()
    }

    /// The first four bytes of the digests of records that were damaged and cannot be named.
    pub fn lost_prefixes(&self) -> Vec<u32> {
        let partitions = self.partitions.iter().take_while(|_| self.has_losses());
        partitions
            .flat_map(|it| it.lock().losses().map(|loss| loss.prefix).collect::<Vec<_>>())
            .collect()
    }

    /// Gives a store that is in a cluster its time, which only moves forward. Returns whether it
    /// had none. One whose log is well ahead of that time is left without.
    pub fn set_time(&self, now_ms: u64) -> bool {
        let is_first = self.time.follow(now_ms);
        if is_first {
            self.supply.keeper_bell.notify_one();
        }
        is_first
    }

    /// Whether it is in a cluster, and has not been given its time.
    pub fn awaits_time(&self) -> bool {
        self.time.awaits_cluster()
    }
}
