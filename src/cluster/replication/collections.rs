//! A node lets a collection's pages go with no write once it lacks the anchor. So where it may
//! have lacked an anchor, all the pages are in doubt.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::doubts::Doubts;
use super::span::{Point, Slice, Span};
use crate::io::Disk;
use crate::record::{CollectionId, Digest, PAGE_SET};
use crate::storage::{Pace, Store};

const SLICE_ENTRIES: usize = 4096;
/// Looking a point up costs as much as passing this many entries.
const POINT_COST: usize = 16;

/// By partition.
#[derive(Default)]
pub struct Collections(BTreeMap<usize, HashSet<CollectionId>>);

impl Collections {
    /// Those whose anchors are in doubt, except in partitions that are in doubt as a whole.
    pub async fn anchored_in(doubts: &Doubts, store: &Store, disk: &Disk) -> Self {
        let (mut found, mut pace) = (Self::default(), Pace::default());
        if store.set_usage(PAGE_SET).objects > 0 {
            for span in doubts.clone().into_spans().filter(|span| span.is_point()) {
                Slice::of(vec![span]).list(store, |listed| {
                    found.add_if_anchor(listed.digest, listed.summary.set);
                    true
                });
                pace.spend(POINT_COST, store, disk).await;
            }
        }
        found
    }

    /// Returns whether the record is the anchor of one that it did not have.
    pub fn add_if_anchor(&mut self, digest: Digest, set: &[u8]) -> bool {
        set == PAGE_SET
            && digest.is_anchor()
            && self.0.entry(digest.partition()).or_default().insert(CollectionId::of(&digest))
    }

    /// What finding their pages takes.
    pub fn records_to_search(&self, store: &Store) -> usize {
        self.0.keys().map(|partition| store.objects_in(*partition)).sum()
    }

    pub async fn doubt_pages(&self, doubts: &mut Doubts, store: &Store, disk: &Disk) {
        let mut pace = Pace::default();
        for (&partition, collections) in &self.0 {
            let mut slice = Slice::of(vec![Span::partitions(partition..partition + 1)]);
            while !slice.spans.is_empty() {
                let (mut pages, mut count) = (Vec::new(), 0);
                slice.list(store, |listed| {
                    let is_theirs = listed.summary.set == PAGE_SET
                        && collections.contains(&CollectionId::of(&listed.digest));
                    pages.extend(is_theirs.then(|| Point::of(&listed.digest)));
                    count += 1;
                    count < SLICE_ENTRIES
                });
                slice.advance();
                pages.into_iter().for_each(|page| doubts.add(page, store));
                pace.spend(count, store, disk).await;
            }
        }
    }
}
