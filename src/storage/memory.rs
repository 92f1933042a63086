//! The memory that a node's namespaces share.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::config::usable_memory_bytes;

/// What a record counts for: its index entry with everything around it.
pub const BYTES_PER_RECORD: u64 = 32;

/// The memory that a node's indexes and caches may take together. Clones are the same budget.
#[derive(Clone, Debug)]
pub struct Memory {
    limit: u64,
    used: Arc<AtomicI64>,
}

impl Memory {
    /// A budget of this many bytes.
    pub fn new(limit: u64) -> Self {
        Self { limit, used: Arc::default() }
    }

    /// Most of what this machine, or the container around this process, has.
    pub fn of_machine() -> Result<Self, sysinfo::Error> {
        usable_memory_bytes().map(Self::new)
    }

    pub(super) fn add(&self, bytes: i64) {
        self.used.fetch_add(bytes, Relaxed);
    }

    /// The most that an index of `bytes` may grow to, given what the rest have taken.
    pub(super) fn limit_for(&self, bytes: u64) -> u64 {
        (self.limit + bytes).saturating_add_signed(-self.used.load(Relaxed))
    }
}
