//! What the rest of a store asks of its keeper.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::io::Device;
use crate::storage::OpenError;
use crate::storage::blocks::BlockId;

/// How far a block is durable.
pub struct Mark {
    pub end: u32,
    /// Nothing more will be written to the block.
    pub is_final: bool,
}

/// A blank device to make part of the store, and who to tell when it is.
pub type Newcomer = (Arc<Device>, oneshot::Sender<Result<(), OpenError>>);

#[derive(Default)]
pub struct Pending {
    pub marks: BTreeMap<BlockId, Mark>,
    pub cleaned: Vec<BlockId>,
    pub newcomers: Vec<Newcomer>,
    /// Streams and cleaners that are still running.
    pub writers: usize,
}

pub struct Requests(Mutex<Pending>);

impl Requests {
    pub fn new(writers: usize) -> Self {
        Self(Mutex::new(Pending { writers, ..Pending::default() }))
    }

    /// Notes the ends of all the frames of one durable batch.
    pub fn mark(&self, marks: impl Iterator<Item = (BlockId, Mark)>) {
        self.0.lock().marks.extend(marks);
    }

    /// Notes that nothing in a block is needed any more.
    pub fn free(&self, block: BlockId) {
        self.0.lock().cleaned.push(block);
    }

    pub fn add_device(&self, newcomer: Newcomer) {
        self.0.lock().newcomers.push(newcomer);
    }

    /// Returns how many are left.
    pub fn writer_has_ended(&self) -> usize {
        let mut pending = self.0.lock();
        pending.writers -= 1;
        pending.writers
    }

    pub(super) fn take(&self) -> Pending {
        let mut pending = self.0.lock();
        let next = Pending { writers: pending.writers, ..Pending::default() };
        std::mem::replace(&mut pending, next)
    }
}
