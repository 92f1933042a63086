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
use crate::engine::{Namespace, Worker};
use crate::io::Disk;
use crate::record::{CollectionId, Digest};

/// The space of each database.
pub type Table = [u8; DATABASES as usize];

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
}

pub struct Spaces {
    table: [AtomicU8; DATABASES as usize],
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
    pub async fn open(namespace: &Namespace, workers: usize) -> anyhow::Result<Self> {
        let worker = Worker { number: 0, disk: Rc::new(Disk::blocking()) };
        let stored = namespace.read(&worker, &table_digest()).await;
        let table: Table = match stored.context("cannot read the table of databases")? {
            Some(loaded) => loaded.value().try_into()?,
            None => std::array::from_fn(|db| db as u8),
        };
        ensure!(BTreeSet::from(table).len() == table.len(), "two databases share their keys");
        let is_empty = |space: &u8| namespace.store().set_usage(&set_of(*space)).objects == 0;
        let (empty, retired) = (0..=u8::MAX).filter(|it| !table.contains(it)).partition(is_empty);
        Ok(Self {
            table: table.map(AtomicU8::new),
            epochs: Default::default(),
            version: AtomicU64::new(0),
            gates: (0..workers).map(|_| CachePadded::default()).collect(),
            spare: watch::Sender::new(Spare { empty, retired }),
        })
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

/// The database that a space is.
pub fn database_of(table: &Table, space: u8) -> Option<u8> {
    table.iter().position(|it| *it == space).map(|db| db as u8)
}
