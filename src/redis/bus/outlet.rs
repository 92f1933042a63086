//! The notes that wait for one other node.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::Parcel;

/// Publishers are slowed once so much waits, and beyond the second all of it is dropped.
const CONGESTED_BYTES: usize = 4 << 20;
const MOST_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Outlet {
    queue: Mutex<Queue>,
    bell: Notify,
    /// How many notes the node has acted on.
    heard: watch::Sender<u64>,
}

#[derive(Default)]
struct Queue {
    /// Each with the bytes that it counts for.
    parcels: VecDeque<(Arc<Parcel>, usize)>,
    bytes: usize,
    pushed: u64,
    has_overflowed: bool,
}

impl Outlet {
    pub(super) fn push(&self, parcel: &Arc<Parcel>) {
        self.push_counting(Arc::clone(parcel), size_of::<Parcel>() + parcel.body.len());
    }

    /// For what a channel starts with, which has bounds of its own.
    pub(super) fn push_uncounted(&self, parcel: Parcel) {
        self.push_counting(Arc::new(parcel), 0);
    }

    fn push_counting(&self, parcel: Arc<Parcel>, bytes: usize) {
        let queue = &mut *self.queue.lock();
        if queue.has_overflowed || queue.bytes > MOST_BYTES {
            *queue = Queue { has_overflowed: true, ..Queue::default() };
        } else {
            queue.parcels.push_back((parcel, bytes));
            (queue.bytes, queue.pushed) = (queue.bytes + bytes, queue.pushed + 1);
        }
        self.bell.notify_one();
    }

    pub(super) fn pop(&self) -> Option<Arc<Parcel>> {
        let queue = &mut *self.queue.lock();
        let (parcel, bytes) = queue.parcels.pop_front()?;
        queue.bytes -= bytes;
        Some(parcel)
    }

    /// Waits until there may be more.
    pub async fn rung(&self) {
        self.bell.notified().await;
    }

    pub fn is_congested(&self) -> bool {
        self.queue.lock().bytes > CONGESTED_BYTES
    }

    pub fn has_overflowed(&self) -> bool {
        self.queue.lock().has_overflowed
    }

    pub fn note_heard(&self, count: u64) {
        self.heard.send_replace(count);
    }

    /// Waits until the node has acted on the notes so far, or never will.
    pub async fn heard(&self) {
        let pushed = self.queue.lock().pushed;
        drop(self.heard.subscribe().wait_for(|count| *count >= pushed).await);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::redis::bus::Note;

    #[test]
    fn a_node_that_falls_behind_first_slows_publishers_and_then_loses_everything() {
        let outlet = Outlet::default();
        let parcel = Arc::new(Parcel::new(Note::FlushScripts, &[&vec![0; CONGESTED_BYTES]]));
        outlet.push(&parcel);
        assert!(outlet.is_congested() && outlet.pop().is_some() && !outlet.is_congested());
        assert!(outlet.heard().now_or_never().is_none());
        outlet.note_heard(1);
        assert!(outlet.heard().now_or_never().is_some());

        (0..MOST_BYTES / CONGESTED_BYTES).for_each(|_| outlet.push(&parcel));
        assert!(!outlet.has_overflowed());
        (0..2).for_each(|_| outlet.push(&parcel));
        assert!(outlet.has_overflowed() && outlet.pop().is_none());
    }
}
