//! The keys that may differ between this node's copy of a shard and another listed copy.
//!
//! A key that differs between two copies is in the doubts of at least one of them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::span::{Point, Span};
use crate::storage::Store;

/// A partition is in doubt as a whole once this share of its records are, or `FEWEST_POINTS`.
const WHOLE_AT_ONE_IN: usize = 4;
const FEWEST_POINTS: usize = 1024;

/// By partition. Clones share their memory.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Doubts(BTreeMap<u16, Extent>);

#[derive(Clone, Serialize, Deserialize)]
enum Extent {
    /// The first `distinct` are sorted; the rest may repeat them.
    Points {
        offsets: Arc<Vec<u32>>,
        distinct: usize,
    },
    Whole,
}

impl Doubts {
    pub fn whole(partitions: Range<usize>) -> Self {
        Self(partitions.map(|partition| (partition as u16, Extent::Whole)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, point: Point, store: &Store) {
        let none = || Extent::Points { offsets: Arc::default(), distinct: 0 };
        let extent = self.0.entry(point.partition() as u16).or_insert_with(none);
        let Extent::Points { offsets, distinct } = extent else { return };
        let offsets = Arc::make_mut(offsets);
        offsets.push(point.offset());
        if offsets.len() > 2 * *distinct + 16 {
            offsets.sort_unstable();
            offsets.dedup();
            *distinct = offsets.len();
            if *distinct > FEWEST_POINTS
                && *distinct > store.objects_in(point.partition()) / WHOLE_AT_ONE_IN
            {
                *extent = Extent::Whole;
            }
        }
    }

    pub fn merge(&mut self, other: &Self, store: &Store) {
        for (&partition, extent) in &other.0 {
            match extent {
                Extent::Points { offsets, .. } if self.0.contains_key(&partition) => {
                    offsets
                        .iter()
                        .for_each(|it| self.add(Point::new(partition.into(), *it), store));
                }
                _ => drop(self.0.insert(partition, extent.clone())),
            }
        }
    }

    /// Those of some partitions.
    pub fn within(&self, partitions: Range<usize>) -> Self {
        let entries = self.0.range(partitions.start as u16..partitions.end as u16);
        Self(entries.map(|(partition, extent)| (*partition, extent.clone())).collect())
    }

    /// At least as wide, with at most `limit` points.
    pub fn coarsened(mut self, limit: usize) -> Self {
        let each = limit / self.0.len().max(1);
        let is_long =
            |it: &&mut Extent| matches!(it, Extent::Points { offsets, .. } if offsets.len() > each);
        self.0.values_mut().filter(is_long).for_each(|extent| *extent = Extent::Whole);
        self
    }

    /// About how many of `store`'s records they cover.
    pub fn records(&self, store: &Store) -> usize {
        let count = |(partition, extent): (&u16, &Extent)| match extent {
            Extent::Points { offsets, .. } => offsets.len(),
            Extent::Whole => store.objects_in(usize::from(*partition)),
        };
        self.0.iter().map(count).sum()
    }

    /// In order, and with neighbouring whole partitions joined.
    pub fn into_spans(self) -> impl Iterator<Item = Span> {
        let mut extents =
            self.0.into_iter().map(|(it, extent)| (usize::from(it), extent)).peekable();
        let next = move || {
            let (first, extent) = extents.next()?;
            let Extent::Points { offsets, .. } = extent else {
                let mut end = first + 1;
                while extents.next_if(|it| it.0 == end && matches!(it.1, Extent::Whole)).is_some() {
                    end += 1;
                }
                return Some(vec![Span::partitions(first..end)]);
            };
            let mut offsets = Arc::unwrap_or_clone(offsets);
            offsets.sort_unstable();
            offsets.dedup();
            Some(offsets.into_iter().map(|offset| Span::at(Point::new(first, offset))).collect())
        };
        std::iter::from_fn(next).flatten()
    }
}

/// A shard's doubts, and its latest writes, which join them unless they are known to be settled.
#[derive(Clone, Default)]
pub struct Ledger {
    pub doubts: Doubts,
    /// Written between the last two turns.
    older: Vec<Point>,
    newer: Vec<Point>,
}

impl Ledger {
    /// To be called before the write can reach a device.
    pub fn note(&mut self, point: Point) {
        if self.newer.last() != Some(&point) {
            self.newer.push(point);
        }
    }

    pub fn has_writes(&self) -> bool {
        !self.older.is_empty() || !self.newer.is_empty()
    }

    /// The older writes are durable on every copy in sync. `is_missed` if another is listed.
    pub fn turn(&mut self, is_missed: bool, store: &Store) {
        let settled = std::mem::replace(&mut self.older, std::mem::take(&mut self.newer));
        settled.into_iter().filter(|_| is_missed).for_each(|point| self.doubts.add(point, store));
    }

    /// No word of the latest writes will come.
    pub fn unsettle(&mut self, store: &Store) {
        self.turn(true, store);
        self.turn(true, store);
    }

    /// The doubts as they would be after [`unsettle`](Self::unsettle).
    pub fn all(&self, store: &Store) -> Doubts {
        let mut copy = self.clone();
        copy.unsettle(store);
        copy.doubts
    }
}
