//! What a stream's writers and its flusher share.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Ticket;
use super::batch::Batch;
use crate::storage::blocks::Blocks;

/// A buffered batch is flushed early at this weight, which a device writes efficiently.
const RIPE_WEIGHT: usize = 384 << 10;

pub struct Stream {
    pub(super) state: Mutex<State>,
    /// Tells the flusher to look at the open batch.
    flusher_bell: Notify,
    /// Tells writers that were turned away to try again.
    pub(super) writers_bell: Notify,
}

pub(super) struct State {
    pub open: Batch,
    /// When the open batch must be flushed, if it may wait at all.
    due: Option<Instant>,
    pub closing: bool,
    /// Of the batch that was sealed last.
    latest: Option<Ticket>,
}

impl Stream {
    pub fn new(number: usize, lanes: usize) -> Self {
        let state =
            State { open: Batch::first(number, lanes), due: None, closing: false, latest: None };
        Self { state: Mutex::new(state), flusher_bell: Notify::new(), writers_bell: Notify::new() }
    }

    pub fn wake_writers(&self) {
        self.writers_bell.notify_waiters();
    }

    /// Once this is resolved, so is every commit that it has taken so far.
    pub fn latest_ticket(&self) -> Option<Ticket> {
        let state = self.state.lock();
        if state.open.weight > 0 { Some(state.open.ticket.clone()) } else { state.latest.clone() }
    }

    /// Stops filling the blocks that the cleaner wants closed.
    pub fn leave_closing(&self, blocks: &Blocks) {
        if self.state.lock().open.leave_closing(blocks) {
            self.hurry();
        }
    }

    /// Schedules the flush of an open batch that has just grown from `old_weight`.
    pub(super) fn schedule(&self, state: &mut State, old_weight: usize, linger: Option<Duration>) {
        if old_weight == 0 {
            state.due = linger.map(|linger| Instant::now() + linger);
            self.flusher_bell.notify_one();
        }
        if state.open.weight >= RIPE_WEIGHT && state.due.take().is_some() {
            self.flusher_bell.notify_one();
        }
    }

    /// Has the open batch flushed as soon as possible.
    pub(super) fn hurry(&self) {
        self.state.lock().due = None;
        self.flusher_bell.notify_one();
    }

    pub fn close(&self) {
        self.state.lock().closing = true;
        self.hurry();
        self.wake_writers();
    }

    /// Waits for a batch to flush. Returns `None` once the stream is closed and empty.
    pub(super) async fn seal(&self) -> Option<Batch> {
        loop {
            let due = {
                let mut state = self.state.lock();
                if state.open.weight == 0 && state.closing {
                    return None;
                }
                if state.open.weight > 0 && state.due.is_none_or(|due| due <= Instant::now()) {
                    let (next, _) = (state.open.successor(), state.due.take());
                    state.latest = Some(state.open.ticket.clone());
                    self.wake_writers();
                    return Some(std::mem::replace(&mut state.open, next));
                }
                state.due
            };
            match due {
                Some(due) => drop(tokio::time::timeout_at(due, self.flusher_bell.notified()).await),
                None => self.flusher_bell.notified().await,
            }
        }
    }
}
