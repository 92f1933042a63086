//! The journal, as openraft's log.

use std::io;
use std::ops::RangeBounds;
use std::rc::Rc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};

use super::consensus::Types;
use super::journal::{Change, Journal};

#[derive(Clone)]
pub struct Log(pub Rc<Journal>);

impl Log {
    async fn save(&self, change: Change) -> io::Result<()> {
        self.0.change(change);
        self.0.flush().await
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64>>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        // Unlike `BTreeMap::range`, this takes one that ends before it starts.
        let saved = self.0.saved();
        let entries = saved.entries.range((range.start_bound(), std::ops::Bound::Unbounded));
        Ok(entries.take_while(|it| range.contains(it.0)).map(|it| it.1.clone()).collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.0.saved().vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let saved = self.0.saved();
        let last = saved.entries.last_key_value().map(|(_, entry)| entry.log_id);
        Ok(LogState { last_purged_log_id: saved.purged, last_log_id: last.or(saved.purged) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.save(Change::Vote(*vote)).await
    }

    /// Not worth a flush: a node serves nothing by its map until that lists its own run.
    async fn save_committed(&mut self, committed: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.0.change(Change::Commit(committed));
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogIdOf<Types>>> {
        Ok(self.0.saved().committed)
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>>,
    {
        entries.into_iter().for_each(|entry| self.0.change(Change::Append(entry)));
        self.0.flush_then(|| callback.io_completed(Ok(())));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.save(Change::Truncate(last.next_index())).await
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.save(Change::Purge(last)).await
    }
}
