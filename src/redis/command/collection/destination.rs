//! The key that a STORE command fills.

use super::Collection;
use crate::redis::Result;
use crate::redis::command::Call;
use crate::redis::keyspace::Db;
use crate::redis::notify::Class;

/// A command's first key. It may also be a source, so open the sources before it.
pub struct Destination<'a, T> {
    db: Db<'a>,
    key: &'a [u8],
    /// Made with the first entry, since storing nothing in a missing key is not a change.
    collection: Option<T>,
}

impl<'a, T: Collection<'a>> Destination<'a, T> {
    /// Keys that are looked up from now on are only read, and count as hits and misses.
    pub fn new(call: &Call<'a>) -> Self {
        call.keyspace.enter(true, true);
        Self { db: call.db(), key: call.args[1], collection: None }
    }

    pub async fn open(&mut self) -> Result<&T> {
        match &mut self.collection {
            Some(collection) => Ok(collection),
            vacant => Ok(vacant.insert(self.db.create::<T>(self.key).await?)),
        }
    }

    /// Replies with the number of entries. The event has the command's name.
    pub async fn finish(self, call: &mut Call<'a>) -> Result<()> {
        if self.collection.is_some() {
            self.db.notify(T::CLASS, call.command.name, self.key);
        } else if self.db.delete(self.key).await? {
            self.db.notify(Class::GENERIC, "del", self.key);
        }
        call.reply.integer(self.collection.map_or(0, |it| it.size()));
        Ok(())
    }
}
