//! What a read must check in one partition. It is apart from the shard so that the readers of a
//! namespace with a single shard do not all take one lock.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::span::Point;
use crate::cluster::lease::Lease;
use crate::engine::Receipt;

/// On what terms a shard is served.
#[derive(Clone)]
pub struct Terms {
    /// The era in which this node took it over.
    pub since_era: u64,
    /// One from each replica that could be made master.
    pub leases: SmallVec<[Lease; 2]>,
}

#[derive(Default)]
pub struct Gate {
    /// `None` while it is not served.
    pub terms: Option<Terms>,
    /// The writes that a replica may not have yet, by the offsets of their points.
    pending: VecDeque<(u32, Receipt)>,
}

impl Gate {
    pub fn is_open(&self, era: u64, now_ms: impl Fn() -> u64) -> bool {
        self.terms.as_ref().is_some_and(|terms| {
            terms.since_era <= era && terms.leases.iter().all(|lease| lease.holds_at(now_ms()))
        })
    }

    pub fn note(&mut self, point: Point, receipt: &Receipt) {
        self.prune();
        // A hot key has an entry for each replica in turn.
        let mut latest = self.pending.iter().rev().take(4);
        if !latest.any(|(offset, known)| (*offset, known) == (point.offset(), receipt)) {
            self.pending.push_back((point.offset(), receipt.clone()));
        }
    }

    /// The receipts that a reader of a key, or of all, must wait for. One that failed no longer
    /// counts, since the gate opened again only after the copies had been made to agree.
    pub fn receipts(&mut self, point: Option<Point>) -> impl Iterator<Item = &Receipt> {
        self.prune();
        let its =
            self.pending.iter().filter(move |it| point.is_none_or(|point| it.0 == point.offset()));
        its.map(|(_, receipt)| receipt).filter(|receipt| !receipt.is_resolved())
    }

    fn prune(&mut self) {
        while self.pending.pop_front_if(|(_, receipt)| receipt.is_resolved()).is_some() {}
        if self.pending.is_empty() && self.pending.capacity() > 64 {
            self.pending = VecDeque::new();
        }
    }
}
