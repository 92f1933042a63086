//! Taking pages out of the index once their anchor has gone.
//!
//! That is what makes deleting a collection of any size one tombstone. It writes nothing: a page
//! that recovery brings back has no anchor either, and goes the same way.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::{Mutex, Notify};
use tokio::time::sleep;

use super::Store;
use super::partition::{Partition, View, Whereabouts};
use super::sets::Changes;
use super::walk::{Bookmark, Pace};
use crate::io::Disk;
use crate::record::{CollectionId, PAGE_SET, PARTITIONS};

const SLICE_ENTRIES: usize = 512;
/// Looking for a page's anchor and removing the page cost as much as passing this many entries.
const PAGE_COST: usize = 16;
/// Lets deletions gather, so that one pass over a partition serves many.
const BETWEEN_PASSES: Duration = Duration::from_millis(100);

/// The partitions that may have pages without an anchor. At start-up, all.
pub struct Orphans {
    suspects: Box<[AtomicBool]>,
    bell: Notify,
    /// Held throughout a pass.
    pace: Mutex<Pace>,
}

impl Orphans {
    pub fn new() -> Self {
        let bell = Notify::new();
        bell.notify_one();
        Self {
            suspects: (0..PARTITIONS).map(|_| true.into()).collect(),
            bell,
            pace: Mutex::default(),
        }
    }
}

impl Store {
    /// Keeps a collection's pages, with or without an anchor, until [`unpin`](Self::unpin).
    /// Returns whether it has an anchor; if not, some may be gone already.
    pub fn pin(&self, collection: CollectionId) -> bool {
        let mut partition = self.partitions[collection.partition()].lock();
        partition.pins.push(collection);
        has_anchor(&mut partition, collection)
    }

    /// Undoes one [`pin`](Self::pin).
    pub fn unpin(&self, collection: CollectionId) {
        let pins = &mut self.partitions[collection.partition()].lock().pins;
        pins.swap_remove(pins.iter().position(|pin| *pin == collection).expect("it was pinned"));
    }

    /// Keeps all of a partition's pages, with or without an anchor, or stops doing so.
    pub fn keep_orphans(&self, partition: usize, keeps: bool) {
        self.partitions[partition].lock().keeps_orphans = keeps;
    }

    /// Has a partition searched for pages without an anchor.
    pub fn suspect_orphans(&self, partition: usize) {
        self.orphans.suspects[partition].store(true, SeqCst);
        self.orphans.bell.notify_one();
    }

    /// Searches the partitions under suspicion, until the store is closed.
    pub(super) async fn run_orphan_search(&self, disk: &Disk) {
        loop {
            tokio::select! {
                biased;
                () = self.stopping() => return,
                () = self.orphans.bell.notified() => {}
            }
            self.reclaim_orphans(disk).await;
            sleep(BETWEEN_PASSES).await;
        }
    }

    /// Returns once the pages of every collection deleted so far have stopped counting as used.
    pub async fn reclaim_orphans(&self, disk: &Disk) {
        let Some(page_set) = self.sets.existing_id(PAGE_SET) else { return };
        let mut pace = self.orphans.pace.lock().await;
        for (number, is_suspect) in self.orphans.suspects.iter().enumerate() {
            if is_suspect.load(SeqCst) && is_suspect.swap(false, SeqCst) {
                self.search(number, page_set, disk, &mut pace).await;
            }
        }
    }

    async fn search(&self, number: usize, page_set: u16, disk: &Disk, pace: &mut Pace) {
        if may_get_orphans(&mut self.partitions[number].lock()) {
            self.suspect_orphans(number);
        }
        let (mut next, mut pages) = (Some(Bookmark::start_of(number)), Vec::new());
        while let Some(bookmark) = next.filter(|_| !self.is_stopping()) {
            let (mut work, mut changes) = (0, Changes::default());
            {
                let mut partition = self.partitions[number].lock();
                if partition.keeps_orphans {
                    return self.suspect_orphans(number);
                }
                next = bookmark.read(&partition, SLICE_ENTRIES, |entry| {
                    pages.extend((entry.meta().set == page_set).then(|| entry.digest(number)));
                    work += 1;
                });
                work += pages.len() * PAGE_COST;
                for page in pages.drain(..) {
                    let collection = CollectionId::of(&page);
                    if !has_anchor(&mut partition, collection)
                        && !partition.pins.contains(&collection)
                        && let Some(old) = partition.index_mut().remove(&page)
                    {
                        self.retire(&old, None);
                        changes.remove(&old);
                    }
                }
            }
            self.count(changes);
            pace.spend(work, self, disk).await;
        }
    }
}

/// An anchor that is damaged, or whose deletion is not yet durable, still counts.
fn has_anchor(partition: &mut Partition, collection: CollectionId) -> bool {
    !matches!(partition.find(&collection.anchor(), View::Latest, false), Whereabouts::Absent)
}

/// Whether some pages without an anchor are pinned, or still on their way to the index.
fn may_get_orphans(partition: &mut Partition) -> bool {
    let pages = partition.unpublished().filter(|record| record.header.set == PAGE_SET);
    let mut collections: Vec<_> = pages.map(|it| CollectionId::of(&it.header.digest)).collect();
    collections.extend(&partition.pins);
    collections.into_iter().any(|collection| !has_anchor(partition, collection))
}
