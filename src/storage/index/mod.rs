//! The RAM index of one partition: every live digest, in order, at under 32 bytes each.
//!
//! A [`Tree`] has three levels: a list of branches, each a list of leaves, each a page of entries.
//! Every level is searched by interpolation, so a lookup touches a few cache lines at any size.

mod entry;
mod leaves;
mod page;
mod search;
#[cfg(test)]
mod tests;

pub use entry::{ADDRESSABLE_BYTES, ALIGNMENT, ExpiryClass, LengthClass, Meta, SET_IDS};

use crate::record::Digest;
use entry::{Entry, Key};
use leaves::Leaf;
use search::partition_point;

const MOST_LEAVES: usize = 512;
const FEWEST_LEAVES: usize = 64;

/// The index of one partition.
#[derive(Default)]
pub struct Tree {
    /// None is empty.
    branches: Vec<Vec<Leaf>>,
}

/// Where a key is, or would be put.
struct Position {
    branch: usize,
    leaf: usize,
    slot: usize,
    found: bool,
}

impl Tree {
    pub fn get(&self, digest: &Digest) -> Option<Meta> {
        let at = self.locate(&Key::of(digest)).filter(|at| at.found)?;
        Some(self.branches[at.branch][at.leaf].entries()[at.slot].meta())
    }

    /// Returns what the digest had before.
    pub fn insert(&mut self, digest: &Digest, meta: Meta) -> Option<Meta> {
        let entry = Entry::new(digest, meta);
        let Some(at) = self.locate(&entry.key()) else {
            self.branches = vec![vec![Leaf::holding(&[entry])]];
            return None;
        };
        let branch = &mut self.branches[at.branch];
        if at.found {
            let old = &mut branch[at.leaf].entries_mut()[at.slot];
            return Some(std::mem::replace(old, entry).meta());
        }
        leaves::insert(branch, at.leaf, at.slot, entry);
        self.split_if_long(at.branch);
        None
    }

    /// Returns what the digest had.
    pub fn remove(&mut self, digest: &Digest) -> Option<Meta> {
        let at = self.locate(&Key::of(digest)).filter(|at| at.found)?;
        let branch = &mut self.branches[at.branch];
        let old = branch[at.leaf].entries()[at.slot].meta();
        leaves::remove(branch, at.leaf, at.slot);
        if branch.is_empty() {
            self.branches.remove(at.branch);
        } else if branch.len() < FEWEST_LEAVES && self.branches.len() > 1 {
            let left = at.branch.saturating_sub(1);
            let right = self.branches.remove(left + 1);
            self.branches[left].extend(right);
            self.split_if_long(left);
        }
        Some(old)
    }

    /// The entries from `start` on, in index order. `start` names the partition and need not exist.
    pub fn iter_from(&self, start: &Digest) -> impl Iterator<Item = (Digest, Meta)> {
        let partition = start.partition();
        self.locate(&Key::of(start)).into_iter().flat_map(move |at| {
            let leaves = self.branches[at.branch..].iter().flatten().skip(at.leaf);
            let entries = leaves.flat_map(Leaf::entries).skip(at.slot);
            entries.map(move |entry| (entry.digest(partition), entry.meta()))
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

    fn locate(&self, key: &Key) -> Option<Position> {
        // Each search leaves out the first item, which takes every key before the second.
        let (_, later) = self.branches.split_first()?;
        let is_before = |branch: &Vec<Leaf>| branch[0].starts_at_or_before(key);
        let branch = partition_point(later, 0..=u64::MAX, key.head, is_before);
        let end = later.get(branch).map_or(u64::MAX, |next| next[0].head);

        let leaves = &self.branches[branch];
        let is_before = |leaf: &Leaf| leaf.starts_at_or_before(key);
        let leaf = partition_point(&leaves[1..], leaves[0].head..=end, key.head, is_before);
        let end = leaves.get(leaf + 1).map_or(end, |next| next.head);

        let entries = leaves[leaf].entries();
        search::warm(entries, leaves[leaf].head..=end, key.head, Entry::first_byte);
        let is_before = |entry: &Entry| entry.key() < *key;
        let slot = partition_point(entries, leaves[leaf].head..=end, key.head, is_before);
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
