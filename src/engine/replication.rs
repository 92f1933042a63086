//! What a cluster adds to a namespace: who may serve a key, and when a commit counts.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use smallvec::SmallVec;
use tokio::sync::SetOnce;

use super::Error;
use crate::record::{Digest, OwnedRecord};
use crate::storage;

/// The writes that an answer stands or falls with.
pub type Tickets = SmallVec<[Ticket; 2]>;

/// A write on its way to stable storage.
#[derive(Clone, PartialEq)]
pub enum Ticket {
    /// On this node.
    Flush(storage::Ticket),
    /// On a replica.
    Copy(Receipt),
}

impl Ticket {
    /// Waits until it is there, or has failed.
    pub async fn outcome(&self) -> Result<(), Error> {
        match self {
            Self::Flush(ticket) => ticket.outcome().await,
            Self::Copy(receipt) => receipt.outcome().await,
        }
    }

    /// Whether it is there.
    pub fn is_done(&self) -> bool {
        match self {
            Self::Flush(ticket) => ticket.is_published(),
            Self::Copy(receipt) => receipt.is_done(),
        }
    }
}

/// The fate of the commits that go to one replica together.
#[derive(Clone, Default)]
pub struct Receipt(Arc<SetOnce<bool>>);

impl Receipt {
    /// Says that no failover can undo them, or that there is no telling. The first word counts.
    pub fn resolve(&self, are_safe: bool) {
        let _ = self.0.set(are_safe);
    }

    /// Waits to be resolved.
    pub async fn outcome(&self) -> Result<(), Error> {
        if *self.0.wait().await { Ok(()) } else { Err(Error::OutcomeUnknown) }
    }

    /// Whether it has been resolved, either way.
    pub fn is_resolved(&self) -> bool {
        self.0.initialized()
    }

    /// Whether no failover can undo them.
    pub fn is_done(&self) -> bool {
        self.0.get() == Some(&true)
    }
}

impl PartialEq for Receipt {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// A namespace's part in a cluster. Each method may be called on any worker.
pub trait Replication: Send + Sync {
    /// Goes up whenever this node takes a partition over. To be read before any lookup.
    fn era(&self) -> u64;

    /// Whether a request for a partition would be served here now.
    fn serves(&self, partition: usize) -> bool;

    /// To be called after reading a key. Fails unless this node has been its master since `era`
    /// and still is. Shows `follow` the receipts of writes that a failover could still undo.
    fn confirm(
        &self,
        digest: &Digest,
        era: u64,
        follow: &mut dyn FnMut(&Receipt),
    ) -> Result<(), Error>;

    /// Like [`confirm`](Self::confirm), for every key that a partition has or lacks.
    fn confirm_all(
        &self,
        partition: usize,
        era: u64,
        follow: &mut dyn FnMut(&Receipt),
    ) -> Result<(), Error>;

    /// What writers must wait for while a replica is not keeping up.
    fn congestion(&self) -> Option<BoxFuture<'_, ()>>;

    /// Sends a commit to the replicas and calls `stage` to put it in the local log, or does
    /// neither. Shows `follow` its receipts.
    fn commit(
        &self,
        records: &[OwnedRecord],
        grows: bool,
        era: u64,
        follow: &mut dyn FnMut(&Receipt),
        stage: &mut dyn FnMut(),
    ) -> Result<(), Error>;

    /// Puts a replica's version of a damaged key in its place. Returns whether it could.
    fn restore(&self, digest: Digest) -> BoxFuture<'_, bool>;
}
