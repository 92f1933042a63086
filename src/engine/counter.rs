//! Counting on the request path.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use super::Worker;

/// A count that each worker adds to on a cache line of its own.
pub struct Counter(Box<[CachePadded<AtomicU64>]>);

impl Counter {
    /// Zero, for an engine with this many workers.
    pub fn new(workers: usize) -> Self {
        Self((0..workers).map(|_| CachePadded::default()).collect())
    }

    /// Adds to it.
    pub fn add(&self, worker: &Worker, amount: u64) {
        self.0[worker.number].fetch_add(amount, Relaxed);
    }

    /// What all workers have added.
    pub fn total(&self) -> u64 {
        self.0.iter().map(|share| share.load(Relaxed)).sum()
    }
}
