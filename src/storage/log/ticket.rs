//! Waiting for a batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::SetOnce;

use crate::storage::Error;

/// The fate of one batch, shared by every write in it.
#[derive(Clone)]
pub struct Ticket(Arc<Fate>);

struct Fate {
    stream: usize,
    durable: AtomicBool,
    outcome: SetOnce<Result<(), Error>>,
}

impl Ticket {
    pub(super) fn new(stream: usize) -> Self {
        Self(Arc::new(Fate { stream, durable: AtomicBool::new(false), outcome: SetOnce::new() }))
    }

    /// Waits until the batch is durable and in the index, or has failed.
    pub async fn outcome(&self) -> Result<(), Error> {
        *self.0.outcome.wait().await
    }

    pub(in crate::storage) fn stream(&self) -> usize {
        self.0.stream
    }

    pub(in crate::storage) fn is_durable(&self) -> bool {
        self.0.durable.load(Ordering::SeqCst)
    }

    /// Whether the batch is durable and in the index.
    pub fn is_published(&self) -> bool {
        self.0.outcome.get() == Some(&Ok(()))
    }

    pub(super) fn set_durable(&self) {
        self.0.durable.store(true, Ordering::SeqCst);
    }

    pub(super) fn resolve(&self, outcome: Result<(), Error>) {
        self.0.outcome.set(outcome).expect("a batch is resolved once");
    }
}

impl PartialEq for Ticket {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
