//! Which of 256 key *spaces* each database is now.
//!
//! A key's digest and set name its space and not its database. So flushing or swapping databases
//! rewrites one small record, and a flushed space is emptied in the background.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::SeqCst};

use anyhow::{Context, ensure};
use crossbeam_utils::CachePadded;
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard, watch};

use super::DATABASES;
use super::name::set_of;
use crate::engine::{Error, Loaded, Namespace, Worker};
use crate::io::Disk;
use crate::record::{CollectionId, Digest};

/// The space of each database.
pub type Table = [u8; DATABASES as usize];

/// In place of the era in which the table was read: every era, and none.
const FOR_GOOD: u64 = u64::MAX;
const NEVER: u64 = u64::MAX - 1;

/// The table is stored as the anchor of a collection that has no pages, which hides it.
pub fn table_digest() -> Digest {
    CollectionId([0; 13]).anchor()
}

/// The spaces that no database is.
#[derive(Default)]
pub struct Spare {
    pub empty: BTreeSet<u8>,
    /// Those that still hold the keys of a flushed database.
    pub retired: BTreeSet<u8>,
    /// The namespace's, for as long as this holds.
    pub era: u64,
}

pub struct Spaces {
    table: [AtomicU8; DATABASES as usize],
    /// The namespace's, when the table was read.
    era: AtomicU64,
    /// How often each database has been flushed or swapped.
    epochs: [AtomicU64; DATABASES as usize],
    /// Odd while a transaction has the whole namespace.
    version: AtomicU64,
    /// One for each worker, so that ordinary transactions share no cache line.
    gates: Box<[CachePadded<RwLock<()>>]>,
    pub spare: watch::Sender<Spare>,
}

/// Keeps the table as it is.
pub struct Pass<'a>(#[expect(dead_code, reason = "it is held, not read")] RwLockReadGuard<'a, ()>);

/// Keeps every other transaction out.
pub struct Closure<'a> {
    spaces: &'a Spaces,
    _gates: Vec<RwLockWriteGuard<'a, ()>>,
}

impl Drop for Closure<'_> {
    fn drop(&mut self) {
        self.spaces.version.fetch_add(1, SeqCst);
    }
}

impl Spaces {
    /// Those of a standalone namespace on a lone node.
    pub async fn open(namespace: &Namespace, workers: usize) -> anyhow::Result<Self> {
        let spaces = Self::new(workers, FOR_GOOD);
        spaces.install(namespace, stored_table(namespace).await?, namespace.era());
        Ok(spaces)
    }

    /// Those of a standalone namespace in a cluster, which only its master can
    /// [`refresh`](Self::refresh).
    pub fn unread(workers: usize) -> Self {
        Self::new(workers, NEVER)
    }

    /// Those of a namespace whose keys are spread, where the only database is always space 0.
    pub async fn fixed(namespace: &Namespace, workers: usize) -> anyhow::Result<Self> {
        let has_others = (1..=u8::MAX).any(|space| !is_empty(namespace, space));
        ensure!(
            stored_table(namespace).await?[0] == 0 && !has_others,
            "it was flushed, or given keys outside database 0, with redis-mode = \"standalone\"; \
             keep that mode, or copy its keys to a new namespace"
        );
        Ok(Self::new(workers, FOR_GOOD))
    }

    fn new(workers: usize, era: u64) -> Self {
        Self {
            table: first_table().map(AtomicU8::new),
            era: era.into(),
            epochs: Default::default(),
            version: AtomicU64::new(0),
            gates: (0..workers).map(|_| CachePadded::default()).collect(),
            spare: watch::Sender::default(),
        }
    }

    fn install(&self, namespace: &Namespace, table: Table, era: u64) {
        self.table.iter().zip(table).for_each(|(place, space)| place.store(space, SeqCst));
        let unused = (0..=u8::MAX).filter(|space| !table.contains(space));
        let (empty, retired) = unused.partition(|space| is_empty(namespace, *space));
        self.spare.send_replace(Spare { empty, retired, era });
    }

    /// Whether no other master can have changed the table since it was read.
    pub fn are_current(&self, namespace: &Namespace) -> bool {
        let era = self.era.load(SeqCst);
        era == FOR_GOOD || era == namespace.era()
    }

    /// Has the table read again, since a change to it may or may not have been kept.
    pub(super) fn doubt(&self) {
        let _ = self.era.fetch_update(SeqCst, SeqCst, |era| (era != FOR_GOOD).then_some(NEVER));
    }

    /// Reads the table again, if this node has become master since it last did.
    pub async fn refresh(&self, namespace: &Namespace, worker: &Worker) -> Result<(), Error> {
        if self.are_current(namespace) {
            Ok(())
        } else {
            Box::pin(self.reread(namespace, worker)).await
        }
    }

    async fn reread(&self, namespace: &Namespace, worker: &Worker) -> Result<(), Error> {
        let (_closure, era) = (self.close().await, namespace.era());
        if !self.are_current(namespace) {
            // What fails to be flushed is rightly left out.
            let _ = namespace.store().flush_accepted().await;
            self.install(namespace, decode(namespace.read(worker, &table_digest()).await?)?, era);
            self.era.store(era, SeqCst);
        }
        Ok(())
    }

    pub fn table(&self) -> Table {
        self.table.each_ref().map(|space| space.load(SeqCst))
    }

    pub fn epoch(&self, db: u8) -> u64 {
        self.epochs[usize::from(db)].load(SeqCst)
    }

    /// A reader without a pass can trust what it saw between two equal answers that are `Some`.
    pub fn version(&self) -> Option<u64> {
        Some(self.version.load(SeqCst)).filter(|version| version.is_multiple_of(2))
    }

    pub async fn pass(&self, worker: &Worker) -> Pass<'_> {
        let gate = &self.gates[worker.number];
        match gate.try_read() {
            Ok(guard) => Pass(guard),
            Err(_) => Pass(Box::pin(gate.read()).await),
        }
    }

    pub async fn close(&self) -> Closure<'_> {
        let mut gates = Vec::new();
        for gate in &self.gates {
            gates.push(gate.write().await);
        }
        self.version.fetch_add(1, SeqCst);
        Closure { spaces: self, _gates: gates }
    }
}

impl Closure<'_> {
    /// Puts a table in force once it is durable. `taken` are the empty spaces used on the way.
    pub fn switch(&self, new: Table, taken: &[u8]) {
        let (spaces, old) = (self.spaces, self.spaces.table());
        for db in (0..new.len()).filter(|db| old[*db] != new[*db]) {
            spaces.table[db].store(new[db], SeqCst);
            spaces.epochs[db].fetch_add(1, SeqCst);
        }
        spaces.spare.send_modify(|spare| {
            spare.empty.retain(|space| !taken.contains(space));
            spare.retired.extend(old.iter().chain(taken).filter(|space| !new.contains(space)));
        });
    }
}

fn first_table() -> Table {
    std::array::from_fn(|db| db as u8)
}

/// As this node has it, master or not.
async fn stored_table(namespace: &Namespace) -> anyhow::Result<Table> {
    let worker = Worker { number: 0, disk: Rc::new(Disk::blocking()) };
    let (transaction, digest) = (namespace.begin(&worker), table_digest());
    let stored = transaction.load(&digest, &transaction.find(&digest)).await;
    stored.and_then(decode).context("cannot read the table of databases")
}

fn decode(stored: Option<Loaded>) -> Result<Table, Error> {
    let table = stored.map_or(Some(first_table()), |loaded| loaded.value().try_into().ok());
    table.filter(|table| BTreeSet::from(*table).len() == table.len()).ok_or(Error::Damaged)
}

fn is_empty(namespace: &Namespace, space: u8) -> bool {
    namespace.store().set_usage(&set_of(space)).objects == 0
}

/// The database that a space is.
pub fn database_of(table: &Table, space: u8) -> Option<u8> {
    table.iter().position(|it| *it == space).map(|db| db as u8)
}
