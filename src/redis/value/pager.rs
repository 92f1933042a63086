//! A transaction as values see it: where pages come from, and what it may hold in memory.

use std::cell::Cell;

use crate::engine::{self, Intent, OpenTransaction};
use crate::redis::error::{Abort, Error, Result};

/// Enough to change two strings of the largest size.
const MAX_HELD_BYTES: usize = 1280 << 20;
const STEPS_BETWEEN_TURNS: u32 = 1024;

pub struct Pager<'a> {
    pub transaction: OpenTransaction<'a>,
    /// That of the commands so far.
    pub intent: Cell<Intent>,
    held_bytes: Cell<usize>,
    steps: Cell<u32>,
}

/// What a value that cannot be decoded, or lacks a page, is answered with.
pub const DAMAGED: Error = Error::Abort(Abort::Storage(engine::Error::Damaged));

impl<'a> Pager<'a> {
    pub fn new(transaction: OpenTransaction<'a>) -> Self {
        let intent = Cell::new(Intent::Remove);
        Self { transaction, intent, held_bytes: Cell::new(0), steps: Cell::new(0) }
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes.get()
    }

    /// Accounts for memory that is kept until the commit.
    pub fn hold(&self, bytes: usize) {
        self.held_bytes.set(self.held_bytes.get() + bytes);
    }

    pub fn release(&self, bytes: usize) {
        self.held_bytes.set(self.held_bytes.get() - bytes);
    }

    /// Comes before each small piece of work. Lets other requests run now and then, and ends a
    /// transaction that holds too much.
    pub async fn step(&self) -> Result<()> {
        self.steps.set(self.steps.get().wrapping_add(1));
        if self.steps.get().is_multiple_of(STEPS_BETWEEN_TURNS) {
            Box::pin(self.transaction.worker().disk.give_way()).await;
        }
        if self.held_bytes.get() > MAX_HELD_BYTES {
            let text = "ERR a transaction may hold at most 1.25 GiB in memory; do less at once";
            return Err(Abort::Refused(text.into()).into());
        }
        Ok(())
    }
}
