//! What a handler is given.

use super::Command;
use crate::engine::Worker;
use crate::redis::keyspace::{Db, Keyspace};
use crate::redis::{Client, Error, Reply, Result, Service};

/// One run of one command.
pub struct Call<'a> {
    /// The request, starting with the command's name. Its length fits the command's arity.
    pub args: &'a [&'a [u8]],
    pub command: &'static Command,
    pub reply: Reply<'a>,
    pub client: &'a mut Client,
    pub service: &'a Service,
    pub worker: &'a Worker,
    /// The transaction that it runs in.
    pub keyspace: &'a Keyspace<'a>,
}

impl<'a> Call<'a> {
    /// The database that the client has selected.
    pub fn db(&self) -> Db<'a> {
        self.keyspace.db(self.client.db)
    }

    /// For a command that needs a second database.
    pub fn refuse_if_spread(&self) -> Result<()> {
        if self.service.is_spread() {
            let name = self.command.name.to_uppercase();
            return Err(Error::new(format!("ERR {name} is not allowed in cluster mode")));
        }
        Ok(())
    }
}
