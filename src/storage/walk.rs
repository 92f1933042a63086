//! Going through the index a slice at a time, while it changes.

use super::Store;
use super::index::{Entry, Meta};
use super::partition::Partition;
use crate::record::{Digest, PARTITIONS};

/// What looking into a partition costs, in entries.
const PARTITION_COST: usize = 4;

/// A place in one partition. A key that is there throughout is met exactly once.
#[derive(Clone, Copy)]
pub struct Bookmark(Digest);

impl Bookmark {
    pub fn start_of(partition: usize) -> Self {
        Self(Digest::from_prefix(partition as u32))
    }

    pub fn partition(&self) -> usize {
        self.0.partition()
    }

    /// Shows `visit` up to `limit` entries. Returns where to go on, unless that was the last.
    pub fn read(
        self,
        partition: &Partition,
        limit: usize,
        visit: impl FnMut(&Entry),
    ) -> Option<Self> {
        let mut entries = partition.index().entries_from(&self.0);
        entries.by_ref().take(limit).for_each(visit);
        entries.next().map(|entry| Self(entry.digest(self.partition())))
    }
}

/// A place in the whole index.
pub struct Cursor(Option<Bookmark>);

impl Default for Cursor {
    fn default() -> Self {
        Self(Some(Bookmark::start_of(0)))
    }
}

impl Cursor {
    /// Shows `visit` about `limit` entries. Returns whether there are more.
    pub fn advance(
        &mut self,
        store: &Store,
        limit: usize,
        mut visit: impl FnMut(Digest, Meta),
    ) -> bool {
        let mut spent = 0;
        while spent < limit
            && let Some(bookmark) = self.0
        {
            let number = bookmark.partition();
            let next = bookmark.read(&store.partitions[number].lock(), limit - spent, |entry| {
                visit(entry.digest(number), entry.meta());
                spent += 1;
            });
            spent += PARTITION_COST;
            self.0 = next.or((number + 1 < PARTITIONS).then(|| Bookmark::start_of(number + 1)));
        }
        self.0.is_some()
    }
}
