//! Going through the index a slice at a time, while it changes.

use std::time::Duration;

use super::Store;
use super::index::{Entry, Meta};
use super::partition::Partition;
use crate::io::Disk;
use crate::record::{Digest, PARTITIONS};

/// What looking into a partition costs, in entries.
const PARTITION_COST: usize = 4;
const WORK_BETWEEN_TURNS: usize = 4096;
/// An unhurried walk rests this long after so much work, which keeps it near 5% of a core.
const REST: Duration = Duration::from_millis(10);
const WORK_BETWEEN_RESTS: usize = 64 << 10;

/// Keeps a background walk from crowding out requests.
#[derive(Default)]
pub struct Pace {
    work: usize,
}

impl Pace {
    /// Accounts for as much work as looking at so many entries, and pauses if it is time to.
    /// It does not rest while `store` is short of room.
    pub async fn spend(&mut self, entries: usize, store: &Store, disk: &Disk) {
        let before = self.work;
        self.work += entries + PARTITION_COST;
        if self.work >= WORK_BETWEEN_RESTS && !store.is_short_of_room() {
            self.work = 0;
            tokio::time::sleep(REST).await;
        } else if before / WORK_BETWEEN_TURNS != self.work / WORK_BETWEEN_TURNS {
            disk.give_way().await;
        }
    }
}

/// A place in one partition. A key that is there throughout is met exactly once.
#[derive(Clone, Copy)]
pub struct Bookmark(pub Digest);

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
