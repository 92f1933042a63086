//! What a node must remember of consensus: in memory, and on its way to the state folder.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::io;

use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, VoteOf};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot};

use super::consensus::{Sealed, Types};
use super::folder::{StateFolder, Update};
use super::founding::Charter;

/// The file's first frame. Each of the others is a list of [`Change`]s.
#[derive(Default, Serialize, Deserialize)]
pub struct Saved {
    /// Of the node's seat.
    pub key: u64,
    /// Of the cluster that it has founded or joined.
    pub charter: Option<Charter>,
    /// Of a cluster recovered from that one, for which the rest is to be forgotten.
    pub successor: Option<Charter>,
    pub vote: Option<VoteOf<Types>>,
    pub committed: Option<LogIdOf<Types>>,
    pub purged: Option<LogIdOf<Types>>,
    pub entries: BTreeMap<u64, EntryOf<Types>>,
    pub snapshot: Option<(SnapshotMetaOf<Types>, Sealed)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Change {
    Vote(VoteOf<Types>),
    Append(EntryOf<Types>),
    /// Drops the entries from this index on.
    Truncate(u64),
    Purge(LogIdOf<Types>),
    Commit(Option<LogIdOf<Types>>),
}

impl Saved {
    /// Blocks.
    pub fn read(folder: &StateFolder) -> io::Result<Option<Self>> {
        let frames = folder.read()?;
        let Some((first, rest)) = frames.split_first() else { return Ok(None) };
        let mut saved: Self = postcard::from_bytes(first).map_err(io::Error::other)?;
        for frame in rest {
            let changes: Vec<Change> = postcard::from_bytes(frame).map_err(io::Error::other)?;
            changes.into_iter().for_each(|change| saved.apply(change));
        }
        // openraft may note a commit before the snapshot that holds it has been saved.
        let is_logged = |id: &LogIdOf<Types>| {
            saved.entries.get(&id.index).is_some_and(|entry| entry.log_id == *id)
        };
        saved.committed = saved.committed.filter(is_logged);
        Ok(Some(saved))
    }

    pub fn whole(&self) -> Update {
        Update::Replace(encode(self))
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Vote(vote) => self.vote = Some(vote),
            Change::Append(entry) => _ = self.entries.insert(entry.log_id.index, entry),
            Change::Truncate(from) => _ = self.entries.split_off(&from),
            Change::Purge(last) => {
                self.entries = self.entries.split_off(&(last.index + 1));
                self.purged = Some(last);
            }
            Change::Commit(last) => self.committed = last,
        }
    }
}

/// Changes take effect at once, and reach the file in order.
pub struct Journal {
    folder: StateFolder,
    saved: RefCell<Saved>,
    unwritten: RefCell<Unwritten>,
    wanted: Notify,
}

/// openraft's callers wait for their entries, which bounds this.
#[derive(Default)]
struct Unwritten {
    changes: Vec<Change>,
    is_whole: bool,
    waiters: Vec<Box<dyn FnOnce()>>,
}

impl Journal {
    /// `key` is for a folder that is new, or starts over.
    pub async fn open(folder: StateFolder, key: u64) -> io::Result<Self> {
        let saved = match Saved::read(&folder)? {
            Some(saved) if saved.successor.is_none() => saved,
            old => Saved { key, charter: old.and_then(|it| it.successor), ..Saved::default() },
        };
        // This drops a torn tail, and syncs whatever a killed process had only written.
        folder.write(saved.whole()).await?;
        Ok(Self {
            folder,
            saved: saved.into(),
            unwritten: RefCell::default(),
            wanted: Notify::new(),
        })
    }

    pub fn saved(&self) -> Ref<'_, Saved> {
        self.saved.borrow()
    }

    /// It is written with the next flush.
    pub fn change(&self, change: Change) {
        self.saved.borrow_mut().apply(change.clone());
        self.unwritten.borrow_mut().changes.push(change);
    }

    /// Makes any other change durable, by writing the file anew. That also compacts it.
    pub async fn rewrite(&self, edit: impl FnOnce(&mut Saved)) -> io::Result<()> {
        edit(&mut self.saved.borrow_mut());
        self.unwritten.borrow_mut().is_whole = true;
        self.flush().await
    }

    /// Calls `waiter` once all changes so far are durable.
    pub fn flush_then(&self, waiter: impl FnOnce() + 'static) {
        self.unwritten.borrow_mut().waiters.push(Box::new(waiter));
        self.wanted.notify_one();
    }

    pub async fn flush(&self) -> io::Result<()> {
        let (sender, flushed) = oneshot::channel();
        self.flush_then(|| _ = sender.send(()));
        flushed.await.map_err(io::Error::other)
    }

    /// Does the writing, until that fails or a successor has been saved.
    pub async fn keep(&self) -> io::Result<()> {
        loop {
            self.wanted.notified().await;
            let Unwritten { changes, is_whole, waiters } = self.unwritten.take();
            if is_whole {
                let (update, is_last) = (self.saved().whole(), self.saved().successor.is_some());
                self.folder.write(update).await?;
                if is_last {
                    return Ok(());
                }
            } else if !changes.is_empty() {
                self.folder.write(Update::Append(encode(&changes))).await?;
            }
            waiters.into_iter().for_each(|waiter| waiter());
        }
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("it is plain data")
}
