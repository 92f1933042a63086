//! The sorting itself. A heap does it in small steps, and holds only the elements that come before
//! the end of LIMIT's window, so that the top of a collection of any size can be had.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::elements::{Collection, Elements};
use super::options::Options;
use super::pattern::{Lookups, Pattern};
use crate::redis::keyspace::Keyspace;
use crate::redis::value::Order;
use crate::redis::{Error, Result, number};

/// The most memory that the elements being ranked and their weights may take.
const MAX_BYTES: usize = 256 << 20;
const TOO_LARGE: Error =
    Error::fixed("ERR SORT would need more than 256 MiB of memory; ask for less with LIMIT");
const NOT_NUMBER: Error = Error::fixed("ERR One or more scores can't be converted into double");

/// How many elements leave the heap before other requests get a turn.
const STEP_ELEMENTS: usize = 1024;

/// The elements whose places are in `window`, the last first.
pub async fn rank(
    keyspace: &Keyspace<'_>,
    collection: Collection<'_>,
    options: &Options<'_>,
    lookups: &Lookups<'_>,
    window: Range<u64>,
) -> Result<Vec<Vec<u8>>> {
    if window.end > (MAX_BYTES / size_of::<Entry>()) as u64 {
        return Err(TOO_LARGE);
    }
    let mut heap = BinaryHeap::with_capacity(window.end as usize + 1);
    let (mut bytes, mut arrival) = (0, 0);
    let mut all =
        Elements::Stored { window: 0..collection.len(), collection, order: Order::Forward };
    let by = [options.by.unwrap_or(Pattern::Element)];
    lookups
        .visit_all(keyspace, &mut all, &by, async |element, weight| {
            let weight = Weight::new(weight, options)?;
            let entry = Entry { weight, element: element.into(), arrival, order: options.order };
            bytes += entry.bytes();
            arrival += 1;
            heap.push(entry);
            if arrival > window.end {
                bytes -= heap.pop().map_or(0, |entry| entry.bytes());
            }
            if bytes > MAX_BYTES { Err(TOO_LARGE) } else { Ok(()) }
        })
        .await?;

    let mut ranked = Vec::new();
    while heap.len() as u64 > window.start {
        ranked.extend(heap.pop().map(|entry| entry.element.into()));
        if ranked.len() % STEP_ELEMENTS == 0 {
            keyspace.give_way().await;
        }
    }
    Ok(ranked)
}

#[derive(PartialEq, PartialOrd)]
enum Weight {
    /// Never NaN. Ties go by the element.
    Number(f64),
    /// A missing one comes first. Ties keep the collection's order.
    Text(Option<Box<[u8]>>),
    /// The element's own bytes.
    Element,
}

impl Weight {
    fn new(found: Option<&[u8]>, options: &Options<'_>) -> Result<Self> {
        Ok(match (options.is_alphabetic, options.by) {
            (true, None) => Self::Element,
            (true, Some(_)) => Self::Text(found.map(Box::from)),
            (false, _) => Self::Number(found.map_or(Some(0.0), number::weight).ok_or(NOT_NUMBER)?),
        })
    }
}

struct Entry {
    weight: Weight,
    element: Box<[u8]>,
    arrival: u64,
    order: Order,
}

impl Entry {
    fn bytes(&self) -> usize {
        let weight = if let Weight::Text(Some(text)) = &self.weight { text.len() } else { 0 };
        size_of::<Self>() + self.element.len() + weight
    }
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        let mut ordering = self.weight.partial_cmp(&other.weight).unwrap_or(Ordering::Equal);
        if !matches!(self.weight, Weight::Text(_)) {
            ordering = ordering.then_with(|| self.element.cmp(&other.element));
        }
        if matches!(self.order, Order::Backward) {
            ordering = ordering.reverse();
        }
        ordering.then(self.arrival.cmp(&other.arrival))
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Entry {}
