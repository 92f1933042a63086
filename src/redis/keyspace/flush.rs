//! Emptying a database.

use super::{CROSS_SLOT, Cursor, Db, Mode};
use crate::redis::error::{Abort, Result};
use crate::redis::upkeep;

impl Db<'_> {
    pub async fn flush(self) -> Result<()> {
        match self.keyspace.scope()? {
            Some(scope) => self.erase(scope).await,
            None => self.replace_space().await,
        }
    }

    async fn replace_space(self) -> Result<()> {
        let keyspace = self.keyspace;
        keyspace.require(Mode::Whole)?;
        let mut has_keys = self.indexed_keys().await? > 0;
        self.visit_overlay(Cursor::START..Cursor::END, |_, slot| has_keys |= slot.held().is_some());
        if !has_keys {
            return Ok(());
        }
        let (mut table, mut taken) = (keyspace.table.get(), keyspace.taken.borrow_mut());
        let spare = keyspace.spaces().spare.borrow();
        let Some(&space) = spare.empty.iter().find(|space| !taken.contains(space)) else {
            let text = "ERR too many flushed databases are still being emptied; try again later";
            return Err(Abort::Refused(text.into()).into());
        };
        taken.push(space);
        table[usize::from(self.number)] = space;
        keyspace.table.set(table);
        Ok(())
    }

    /// No one record can speak for partitions that move apart, so this deletes each key. It takes
    /// many commits, none of them the transaction's own.
    async fn erase(self, scope: &[u16]) -> Result<()> {
        let (keyspace, transaction) = (self.keyspace, self.keyspace.transaction());
        if keyspace.is_compound {
            return Err(Abort::Refused(CROSS_SLOT.into()).into());
        }
        self.indexed_keys().await?;
        upkeep::erase(keyspace.service, transaction.worker(), scope).await?;
        keyspace.confirm_scope()
    }
}
