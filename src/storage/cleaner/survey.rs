//! Choosing which blocks to clean.

use crate::io::{Disk, PAGE_BYTES};
use crate::storage::Store;
use crate::storage::block::{NEVER, Phase, Status};
use crate::storage::blocks::BlockId;
use crate::storage::supply::Pressure;

/// Once the tombstones that must be kept take this share of a store, the blocks that make them
/// necessary are cleaned whatever that gains.
const PINNED_PERCENT: u64 = 2;
const BLOCKS_PER_SLICE: usize = 4096;
const BLOCKS_PER_VICTIM: usize = 256;

/// The sequence below which a tombstone hides nothing, since no block holds an older version.
pub struct Horizon {
    lowest: u64,
    holder: Option<BlockId>,
    second_lowest: u64,
    /// Leaving out blocks with gaps, which could otherwise wait for each other for ever. While one
    /// of those remains, a replay of the log stops at it.
    pub of_sound_blocks: u64,
}

impl Horizon {
    async fn find(store: &Store, disk: &Disk, settled: u64) -> Self {
        // Whatever is superseded from now on is superseded by a later batch.
        let next = settled + 1;
        let mut horizon =
            Self { lowest: next, holder: None, second_lowest: next, of_sound_blocks: next };
        for (count, block) in store.blocks.ids().enumerate() {
            let sequence = store.blocks[block].superseded_at();
            horizon.second_lowest = horizon.second_lowest.min(sequence.max(horizon.lowest));
            if sequence < horizon.lowest {
                (horizon.lowest, horizon.holder) = (sequence, Some(block));
            }
            if sequence < horizon.of_sound_blocks && !store.blocks[block].status().has_gap {
                horizon.of_sound_blocks = sequence;
            }
            pause_after(count, disk).await;
        }
        horizon
    }

    /// The horizon for a block's own tombstones, which go at the same instant as its old versions.
    pub fn without(&self, block: BlockId) -> u64 {
        if self.holder == Some(block) { self.second_lowest } else { self.lowest }
    }
}

async fn pause_after(count: usize, disk: &Disk) {
    if (count + 1).is_multiple_of(BLOCKS_PER_SLICE) {
        disk.give_way().await;
    }
}

/// Whether a block may hold damage, a marker of some, or the deletion of a key that was lost.
fn may_tell_of_loss(store: &Store, status: &Status) -> bool {
    status.contents.has_losses || (status.contents.last_hider > 0 && store.has_losses())
}

/// A block, and the stamp of the incarnation that is meant.
type Choice = (BlockId, u64);

pub struct Plan {
    pub horizon: Horizon,
    /// Blocks that can be freed unread.
    pub dead: Vec<Choice>,
    /// Blocks worth cleaning, the best first.
    pub victims: Vec<Choice>,
    /// Writers have blocks to leave.
    pub closes_blocks: bool,
    /// Something is under way that may free a block or make one worth cleaning.
    is_hopeful: bool,
}

/// What cleaning one block would do.
struct Estimate {
    live: u32,
    /// The bytes to write.
    cost: u32,
    /// The space won.
    gain: u32,
    /// Some of its dead records may still hide older versions.
    hides: bool,
    age_ms: u64,
    /// Its records will expire sooner than copying them would pay.
    dies_soon: bool,
}

impl Estimate {
    fn of(store: &Store, block: BlockId, status: &Status, horizon: u64, now_ms: u64) -> Self {
        let (contents, block_bytes) = (&status.contents, store.blocks.block_bytes());
        let live = store.blocks[block].live_bytes();
        let hides = contents.last_hider >= horizon;
        let cost = if contents.last_expiry_ms <= store.purge_ms() { 0 } else { live }
            + if hides { contents.tombstone_bytes } else { 0 };
        // Large records leave the same unused end in whatever block they are copied to.
        let unusable = contents.largest_record.min(block_bytes - contents.end);
        let age_ms = now_ms.saturating_sub(contents.last_written_ms);
        Self {
            live,
            cost,
            gain: block_bytes.saturating_sub(cost + if cost > 0 { unusable } else { 0 }),
            hides,
            age_ms,
            dies_soon: live > 0 && contents.last_expiry_ms.saturating_sub(now_ms) <= age_ms,
        }
    }

    /// Space won in a block of cold records stays won for longer.
    fn score(&self, block_bytes: u32) -> f32 {
        self.gain as f32 * ((self.age_ms + 1) as f32).sqrt() / (self.cost + block_bytes / 8) as f32
    }
}

impl Plan {
    pub async fn make(store: &Store, disk: &Disk, pressure: Pressure) -> Self {
        let (settled, now_ms) = (store.sequences.settled(), store.time.trusted_ms());
        let horizon = Horizon::find(store, disk, settled.min(store.history.kept_after())).await;
        let (dead, victims, closes_blocks, is_hopeful) = Default::default();
        let mut plan = Self { horizon, dead, victims, closes_blocks, is_hopeful };
        let (block_bytes, lwm_percent) =
            (store.blocks.block_bytes(), store.config().defrag_lwm_pct);
        // Any less could be eaten up by the padding of the copies.
        let least_gain = (block_bytes / 64).max(2 * PAGE_BYTES as u32);
        let is_desperate = store.supply.available() < store.geometry.cleaners;
        let mut ranked = Vec::new();
        let (mut pinned_bytes, mut has_held_block, mut oldest_pin) = (0, false, (NEVER, None));

        for (count, block) in store.blocks.ids().enumerate() {
            pause_after(count, disk).await;
            let status = *store.blocks[block].status();
            if status.phase == Phase::Free {
                continue;
            }
            let horizon = plan.horizon.without(block);
            let estimate = Estimate::of(store, block, &status, horizon, now_ms);
            let is_draining = store.blocks.is_draining(block);
            pinned_bytes += if estimate.hides { status.contents.tombstone_bytes.into() } else { 0 };
            if status.has_gap && status.contents.last_sequence >= plan.horizon.of_sound_blocks {
                has_held_block = true;
                continue;
            } else if status.next_cleaning_ms > now_ms {
                continue;
            }
            oldest_pin = oldest_pin.min((store.blocks[block].superseded_at(), Some(block)));

            if matches!(status.phase, Phase::Open | Phase::Closing) {
                let has_garbage = status.contents.end >= estimate.cost + least_gain;
                if (is_draining && pressure == Pressure::None) || status.phase == Phase::Closing {
                    plan.close(store, block);
                } else if has_garbage && pressure == Pressure::Stalled {
                    ranked.push((f32::MIN, (block, status.stamp)));
                }
            } else if status.phase == Phase::Cleaning || status.contents.last_sequence > settled {
                plan.is_hopeful = true;
            } else if estimate.live == 0 && !estimate.hides && !may_tell_of_loss(store, &status) {
                plan.dead.push((block, status.stamp));
            } else {
                let is_sparse = u64::from(estimate.cost) * 100
                    < u64::from(block_bytes) * u64::from(lwm_percent);
                let is_worthwhile = estimate.gain >= least_gain
                    && match pressure {
                        Pressure::None => is_sparse && !estimate.dies_soon,
                        Pressure::Short => !estimate.dies_soon || estimate.cost == 0,
                        Pressure::Stalled => true,
                    };
                let score = match pressure {
                    // Cleaning a draining block wins no space, so it waits while space is short.
                    _ if is_draining => (pressure == Pressure::None).then_some(f32::MAX),
                    _ if is_desperate => is_worthwhile.then_some(-(estimate.cost as f32)),
                    _ => is_worthwhile.then(|| estimate.score(block_bytes)),
                };
                ranked.extend(score.map(|score| (score, (block, status.stamp))));
            }
        }

        plan.choose(store, ranked);
        // Tombstones that are kept only as history will soon be let go.
        plan.is_hopeful |=
            pinned_bytes > 0 && store.history.kept_after() < store.durable_sequence();
        let is_last_resort = pressure == Pressure::Stalled && plan.is_fruitless();
        let tolerated = match is_last_resort {
            true => least_gain.into(),
            false => store.blocks.total_bytes() * PINNED_PERCENT / 100,
        };
        if let (sequence, Some(block)) = oldest_pin
            && sequence <= settled.min(plan.horizon.of_sound_blocks)
            && (pinned_bytes > tolerated || has_held_block)
        {
            plan.add_unpinning(store, block, settled, is_desperate);
        }
        plan
    }

    /// Whether there is nothing to do and nothing to wait for.
    pub fn is_fruitless(&self) -> bool {
        self.dead.is_empty() && self.victims.is_empty() && !self.is_hopeful
    }

    /// Open blocks rank last, and are closed for cleaning only if there is nothing else.
    fn choose(&mut self, store: &Store, mut ranked: Vec<(f32, Choice)>) {
        let count = store.geometry.cleaners + store.blocks.count() / BLOCKS_PER_VICTIM;
        let best_first =
            |a: &(f32, Choice), b: &(f32, Choice)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
        if ranked.len() > count {
            ranked.select_nth_unstable_by(count, best_first);
            ranked.truncate(count);
        }
        ranked.sort_unstable_by(best_first);
        let (closed, open) =
            ranked.split_at(ranked.partition_point(|(score, _)| *score > f32::MIN));
        self.victims.extend(closed.iter().map(|(_, choice)| choice));
        if self.is_fruitless() {
            open.iter().for_each(|(_, (block, _))| self.close(store, *block));
        }
    }

    fn add_unpinning(&mut self, store: &Store, block: BlockId, settled: u64, goes_last: bool) {
        let status = *store.blocks[block].status();
        self.is_hopeful = true;
        if status.phase == Phase::Open {
            self.close(store, block);
        } else if status.phase == Phase::Closed && status.contents.last_sequence <= settled {
            let position = if goes_last { self.victims.len() } else { 0 };
            self.victims.insert(position, (block, status.stamp));
        }
    }

    fn close(&mut self, store: &Store, block: BlockId) {
        let mut status = store.blocks[block].status();
        if matches!(status.phase, Phase::Open | Phase::Closing) {
            (status.phase, self.closes_blocks) = (Phase::Closing, true);
            self.is_hopeful |= status.contents.end > 0;
        }
    }
}
