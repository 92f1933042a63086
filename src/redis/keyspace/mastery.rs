//! Keeping a transaction to what its node is master of, and where keys are spread, to one slot.

use super::{CROSS_SLOT, HashSlot, Keyspace};
use crate::config::RedisMode;
use crate::engine;
use crate::record::PARTITIONS;
use crate::redis::error::{Abort, Result};

impl Keyspace<'_> {
    /// The slot of the keys that its last command has used, where keys are spread.
    pub fn hash_slot(&self) -> Option<HashSlot> {
        self.hash_slot.get()
    }

    /// Comes before each of a pipeline's commands, which are each a step of their own.
    pub fn release_hash_slot(&self) {
        if !self.is_compound {
            self.hash_slot.set(None);
        }
    }

    /// Comes before each use of a key. Replicas apply a commit as one only within a partition.
    pub(super) fn confine(&self, key: &[u8]) -> Result<()> {
        let slot = HashSlot::of(key);
        match self.hash_slot.get() {
            Some(earlier) if earlier != slot => Err(Abort::Refused(CROSS_SLOT.into()).into()),
            _ => {
                self.hash_slot.set(Some(slot));
                Ok(())
            }
        }
    }

    /// Takes the table of spaces as it is now.
    pub(super) fn read_table(&self) {
        self.has_stale_table.set(!self.spaces().are_current(self.service.namespace()));
        self.table.set(self.spaces().table());
    }

    /// Comes before each command that uses keys.
    pub fn check_table(&self) -> Result<()> {
        if self.has_stale_table.get() { Err(Abort::NOT_MASTER.into()) } else { Ok(()) }
    }

    /// Why it really ended: what a node that is not the master has read may look like anything.
    pub fn explain(&self, abort: Abort) -> Abort {
        let is_definite = abort != Abort::Storage(engine::Error::OutcomeUnknown);
        if is_definite && self.transaction().confirm().is_err() { Abort::NOT_MASTER } else { abort }
    }

    /// Comes after a look at all keys. Fails unless this node has been their master throughout.
    pub(super) fn confirm_scope(&self) -> Result<()> {
        let confirm = |partition| self.transaction().confirm_listing(partition);
        match self.scope()? {
            Some(scope) => scope.iter().map(|it| usize::from(*it)).try_for_each(confirm)?,
            None if self.service.cluster.is_some() => (0..PARTITIONS).try_for_each(confirm)?,
            None => {}
        }
        Ok(())
    }

    /// The partitions that a command on all keys takes in, where keys are spread.
    pub(super) fn scope(&self) -> Result<Option<&[u16]>> {
        if !self.service.is_spread() {
            return Ok(None);
        } else if self.is_compound && self.service.mode == RedisMode::Proxy {
            return Err(Abort::Refused(CROSS_SLOT.into()).into());
        }
        Ok(Some(self.scope.get_or_init(|| self.service.placement().mine())))
    }
}
