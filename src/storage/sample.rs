//! Picking records to evict.

use super::Store;
use super::index::{ExpiryClass, Meta};
use super::walk::Bookmark;
use crate::config::{Eviction, EvictionOrder};
use crate::record::{Digest, PAGE_SET, PARTITIONS};

const PARTITIONS_PER_ROUND: usize = 256;
/// The share of a sample that is taken when it is ranked by expiry.
const SOONEST_ONE_IN: usize = 8;

/// A clock's hand in every partition, so that partitions shrink evenly. Digests are in no order
/// that has to do with their records, so what lies under the hands is a random sample.
pub struct Hands {
    bookmarks: Vec<Bookmark>,
    next: usize,
    /// How far they move at a time, which widens while there is little to take.
    reach: usize,
    /// For each partition, how often its hand has come round since anything was picked.
    laps: Vec<u8>,
}

impl Default for Hands {
    fn default() -> Self {
        let bookmarks = (0..PARTITIONS).map(Bookmark::start_of).collect();
        Self { bookmarks, next: 0, reach: 1, laps: vec![0; PARTITIONS] }
    }
}

impl Hands {
    /// Moves some hands on, and returns the records that `policy` would be rid of among those they
    /// pass. `None` once the partitions that it `may_use` have been found to have no such record.
    pub fn pick(
        &mut self,
        store: &Store,
        policy: Eviction,
        may_use: impl Fn(usize) -> bool,
    ) -> Option<Vec<Digest>> {
        let mut sample = Vec::new();
        for _ in 0..PARTITIONS_PER_ROUND {
            match may_use(self.next) {
                true => self.pass(store, policy, &mut sample),
                false => self.laps[self.next] = u8::MAX,
            }
            self.next = (self.next + 1) % PARTITIONS;
        }
        let is_plenty = sample.len() >= PARTITIONS_PER_ROUND / 4;
        self.reach = if is_plenty { self.reach.div_ceil(2) } else { (self.reach * 2).min(32) };
        // Three, because the first may have been a part of one and the second only clears marks.
        let is_hopeless = sample.is_empty() && self.laps.iter().all(|laps| *laps >= 3);
        if is_hopeless || !sample.is_empty() {
            self.laps.fill(0);
        }
        if policy.order == EvictionOrder::Ttl {
            sample.sort_unstable();
            sample.truncate(sample.len().div_ceil(SOONEST_ONE_IN));
        }
        (!is_hopeless).then(|| sample.into_iter().map(|(_, digest)| digest).collect())
    }

    /// Adds the candidates under the next hand, each after its expiry time.
    fn pass(&mut self, store: &Store, policy: Eviction, sample: &mut Vec<(u64, Digest)>) {
        let number = self.next;
        let (mut partition, mut spared) = (store.partitions[number].lock(), Vec::new());
        let next = self.bookmarks[number].read(&partition, self.reach, |entry| {
            let (digest, meta) = (entry.digest(number), entry.meta());
            if store.sets.name(meta.set) == PAGE_SET {
                return;
            }
            let is_only_hidden = || {
                store.doubts_time()
                    && store.blocks.has_expired(&meta, || store.now_ms()) != Some(false)
            };
            if policy.only_volatile && (meta.expiry == ExpiryClass::NEVER || is_only_hidden()) {
                return;
            }
            if policy.order == EvictionOrder::Lru && meta.is_recent {
                spared.push(digest);
            } else {
                sample.push((
                    meta.expiry.earliest_ms(store.blocks.of(&meta).expiry_base_ms()),
                    digest,
                ));
            }
        });
        for digest in &spared {
            partition.index_mut().update(digest, |meta| Meta { is_recent: false, ..meta });
        }
        self.laps[number] = self.laps[number].saturating_add(u8::from(next.is_none()));
        self.bookmarks[number] = next.unwrap_or(Bookmark::start_of(number));
    }
}
