//! Holding clients' commands back for a while.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

/// Which commands wait.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Paused {
    Writes,
    All,
}

#[derive(Default)]
pub struct Pause {
    /// Whether `order` holds one, which spares requests its lock.
    is_ordered: AtomicBool,
    order: watch::Sender<Option<(Paused, Instant)>>,
}

impl Pause {
    /// A pause that is in force gets neither shorter nor looser.
    pub fn begin(&self, paused: Paused, until: Instant) {
        self.update(|order| {
            Some(order.map_or((paused, until), |(old, end)| (paused.max(old), until.max(end))))
        });
    }

    pub fn end(&self) {
        self.update(|_| None);
    }

    pub fn current(&self) -> Option<Paused> {
        if !self.is_ordered.load(Relaxed) {
            return None;
        }
        self.update(|order| order);
        self.order.borrow().map(|(paused, _)| paused)
    }

    /// Waits until the pause that is in force has ended or changed.
    pub async fn changed(&self) {
        let mut orders = self.order.subscribe();
        let order = *orders.borrow_and_update();
        if let Some((_, until)) = order {
            drop(timeout_at(until, orders.changed()).await);
        }
    }

    fn update(&self, change: impl FnOnce(Option<(Paused, Instant)>) -> Option<(Paused, Instant)>) {
        self.order.send_if_modified(|order| {
            let new = change(order.filter(|(_, until)| *until > Instant::now()));
            self.is_ordered.store(new.is_some(), Relaxed);
            std::mem::replace(order, new) != new
        });
    }
}
