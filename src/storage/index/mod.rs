//! The RAM index of one partition: every live digest, in order, at under 32 bytes each.
//!
//! A [`Tree`] has three levels: a list of branches, each a list of leaves, each a page of entries.
//! Every level is searched by interpolation, so a lookup touches a few cache lines at any size.

mod entry;
mod leaves;
mod page;
mod prefetch;
mod search;
#[cfg(test)]
mod tests;

pub use entry::{
    ADDRESSABLE_BYTES, ALIGNMENT, ENTRY_BYTES, Entry, ExpiryClass, LengthClass, Meta, SET_IDS,
};

pub use prefetch::prefetch;

use std::ops::RangeInclusive;

use smallvec::SmallVec;

use super::SetUsage;
use crate::record::Digest;
use entry::Key;
use leaves::Leaf;
use search::{around, partition_point};

const MOST_LEAVES: usize = 512;
const FEWEST_LEAVES: usize = 64;
/// How full a leaf starts when a tree is built at once: as full as growth leaves it.
const USUAL_ENTRIES: usize = page::PAGE_ENTRIES - 3;

/// How far from its interpolated place a key usually is, among leaves and among entries.
const LEAF_REACH: usize = 2;
const ENTRY_REACH: usize = 10;

/// The number of the set of pages, in a namespace that has any.
pub const PAGE_SET_ID: u16 = 1;

/// The index of one partition.
#[derive(Default)]
pub struct Tree {
    /// None is empty. Up to about 270 million records there is only one, which then costs no
    /// cache miss of its own.
    branches: SmallVec<[Vec<Leaf>; 1]>,
    length: usize,
    /// Of the entries that are not pages.
    keys: SetUsage,
}

/// Where a key is, or would be put.
struct Position {
    branch: usize,
    leaf: usize,
    slot: usize,
    found: bool,
}

impl Tree {
    /// The tree of entries that are in index order.
    pub fn from_sorted(entries: &[Entry]) -> Self {
        let branch = |entries: &[Entry]| entries.chunks(USUAL_ENTRIES).map(Leaf::holding).collect();
        let branches = entries.chunks(USUAL_ENTRIES * MOST_LEAVES * 3 / 4).map(branch).collect();
        let mut tree = Self { branches, length: entries.len(), keys: SetUsage::default() };
        entries.iter().for_each(|entry| tree.count(&entry.meta(), 1));
        tree
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn keys(&self) -> SetUsage {
        self.keys
    }

    fn count(&mut self, meta: &Meta, sign: i64) {
        if meta.set != PAGE_SET_ID {
            let SetUsage { objects, expiring } = &mut self.keys;
            *objects = objects.wrapping_add_signed(sign);
            *expiring =
                expiring.wrapping_add_signed(sign * i64::from(meta.expiry != ExpiryClass::NEVER));
        }
    }

    /// Replaces what a digest has by what `change` makes of it, which must be of the same record.
    /// Returns what it had.
    pub fn update(&mut self, digest: &Digest, change: impl FnOnce(Meta) -> Meta) -> Option<Meta> {
        let at = self.locate(&Key::of(digest)).filter(|at| at.found)?;
        let entry = &mut self.branches[at.branch][at.leaf].entries_mut()[at.slot];
        let old = entry.meta();
        *entry = Entry::new(digest, change(old));
        Some(old)
    }

    pub fn get(&self, digest: &Digest) -> Option<Meta> {
        let at = self.locate(&Key::of(digest)).filter(|at| at.found)?;
        Some(self.branches[at.branch][at.leaf].entries()[at.slot].meta())
    }

    /// Returns what the digest had before.
    pub fn insert(&mut self, digest: &Digest, meta: Meta) -> Option<Meta> {
        let entry = Entry::new(digest, meta);
        let Some(at) = self.locate(&entry.key()) else {
            *self = Self::from_sorted(&[entry]);
            return None;
        };
        self.count(&meta, 1);
        let branch = &mut self.branches[at.branch];
        if at.found {
            let old = std::mem::replace(&mut branch[at.leaf].entries_mut()[at.slot], entry).meta();
            self.count(&old, -1);
            return Some(old);
        }
        leaves::insert(branch, at.leaf, at.slot, entry);
        self.length += 1;
        self.split_if_long(at.branch);
        None
    }

    /// Returns what the digest had.
    pub fn remove(&mut self, digest: &Digest) -> Option<Meta> {
        let at = self.locate(&Key::of(digest)).filter(|at| at.found)?;
        let branch = &mut self.branches[at.branch];
        let old = branch[at.leaf].entries()[at.slot].meta();
        leaves::remove(branch, at.leaf, at.slot);
        self.length -= 1;
        if branch.is_empty() {
            self.branches.remove(at.branch);
        } else if branch.len() < FEWEST_LEAVES && self.branches.len() > 1 {
            let left = at.branch.saturating_sub(1);
            let right = self.branches.remove(left + 1);
            self.branches[left].extend(right);
            self.split_if_long(left);
        }
        self.count(&old, -1);
        Some(old)
    }

    /// The entries from `start` on, in index order. `start` need not exist.
    pub fn entries_from(&self, start: &Digest) -> impl Iterator<Item = &Entry> + use<'_> {
        self.locate(&Key::of(start)).into_iter().flat_map(move |at| {
            let leaves = self.branches[at.branch..].iter().flatten().skip(at.leaf);
            leaves.flat_map(Leaf::entries).skip(at.slot)
        })
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        let of_branch = |branch: &Vec<Leaf>| {
            branch.len() * page::PAGE_BYTES + branch.capacity() * size_of::<Leaf>()
        };
        let top = self.branches.capacity() * size_of::<Vec<Leaf>>();
        top + self.branches.iter().map(of_branch).sum::<usize>()
    }

    /// Prefetches the list of leaves that a lookup will search.
    pub fn prefetch_leaves(&self, digest: &Digest) {
        let key = Key::of(digest);
        if let Some((branch, span)) = self.branch_of(&key) {
            prefetch(around(&self.branches[branch], span, key.head, LEAF_REACH));
        }
    }

    /// Prefetches the entries that a lookup will search.
    pub fn prefetch_entries(&self, digest: &Digest) {
        self.leaf_of(&Key::of(digest));
    }

    /// The branch for a key, and the heads that it covers.
    fn branch_of(&self, key: &Key) -> Option<(usize, RangeInclusive<u64>)> {
        // Each search leaves out the first item, which takes every key before the second.
        let (_, later) = self.branches.split_first()?;
        let is_before = |branch: &Vec<Leaf>| branch[0].starts_at_or_before(key);
        let branch = partition_point(later, 0..=u64::MAX, key.head, is_before);
        let start = if branch == 0 { 0 } else { self.branches[branch][0].head };
        Some((branch, start..=later.get(branch).map_or(u64::MAX, |next| next[0].head)))
    }

    /// The branch and leaf for a key, and the heads that the leaf covers. Prefetches the entries
    /// all at once, since the search would wait for each cache line in turn.
    fn leaf_of(&self, key: &Key) -> Option<(usize, usize, RangeInclusive<u64>)> {
        let (branch, span) = self.branch_of(key)?;
        let (leaves, end) = (&self.branches[branch], *span.end());
        let is_before = |leaf: &Leaf| leaf.starts_at_or_before(key);
        let leaf = partition_point(&leaves[1..], span, key.head, is_before);
        let span = leaves[leaf].head..=leaves.get(leaf + 1).map_or(end, |next| next.head);
        prefetch(around(leaves[leaf].entries(), span.clone(), key.head, ENTRY_REACH));
        Some((branch, leaf, span))
    }

    fn locate(&self, key: &Key) -> Option<Position> {
        let (branch, leaf, span) = self.leaf_of(key)?;
        let entries = self.branches[branch][leaf].entries();
        let slot = partition_point(entries, span, key.head, |entry| entry.key() < *key);
        let found = entries.get(slot).is_some_and(|entry| entry.key() == *key);
        Some(Position { branch, leaf, slot, found })
    }

    fn split_if_long(&mut self, at: usize) {
        let branch = &mut self.branches[at];
        if branch.len() > MOST_LEAVES {
            let upper = branch.split_off(branch.len() / 2);
            branch.shrink_to_fit();
            self.branches.insert(at + 1, upper);
        }
    }
}
