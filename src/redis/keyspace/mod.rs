//! The keys of a namespace as one transaction sees them: its locks, what it has read, and the
//! changes and messages that it will commit together.
//!
//! A transaction starts with the narrowest locks that its commands declare. One that turns out to
//! need more ends with [`Abort::Retry`], having had no effect, and is run again under a wider plan.

mod begin;
mod commit;
mod cursor;
mod db;
mod flush;
mod hash_slot;
mod listing;
mod mastery;
mod name;
mod slot;
mod spaces;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

pub use begin::Declared;
pub use cursor::Cursor;
pub use db::{Db, Ttl};
pub use hash_slot::{CROSS_SLOT, HashSlot};
pub use name::{Name, set_of, space_of};
pub use spaces::{Spaces, database_of};

use super::Service;
use super::error::{Abort, Result};
use super::notify::Class;
use super::placement::Partitions;
use super::value::Pager;
use crate::config::RedisMode;
use crate::engine::{Counter, Intent, OpenTransaction, Worker};
use commit::Message;
use slot::Slot;
use spaces::{Closure, Pass, Table};

/// How many databases a standalone namespace has.
pub const DATABASES: u8 = 16;
/// A transaction that keeps meeting others takes the whole namespace after this many tries.
const POLITE_TRIES: u8 = 4;

/// How many databases a namespace has.
pub fn databases(mode: RedisMode) -> u8 {
    if mode == RedisMode::Standalone { DATABASES } else { 1 }
}

/// What a transaction keeps others from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    /// Nothing. Each of its commands reads at most one record.
    Unlocked,
    /// Writing its keys.
    Shared,
    /// Using its keys.
    Exclusive,
    /// Everything, as a flush or a script that counts the keys needs.
    Whole,
}

/// How a transaction locks.
pub struct Plan {
    pub mode: Mode,
    /// It has several commands that must be one step, as MULTI and scripts do.
    is_compound: bool,
    /// The keys that earlier tries used.
    keys: Vec<Name>,
    tries: u8,
    /// What a command on all keys takes in, if not all that this node is master of.
    scope: Option<Partitions>,
}

impl Plan {
    pub fn new(mode: Mode, is_compound: bool, scope: Option<Partitions>) -> Self {
        Self { mode, is_compound, keys: Vec::new(), tries: 0, scope }
    }
}

/// What transactions have done to keys since start-up.
pub struct Tallies<T = Counter> {
    pub hits: T,
    pub misses: T,
    pub expired: T,
    pub changes: T,
}

impl<T> Tallies<T> {
    pub fn new(mut zero: impl FnMut() -> T) -> Self {
        Self { hits: zero(), misses: zero(), expired: zero(), changes: zero() }
    }
}

pub struct Keyspace<'a> {
    service: &'a Service,
    slots: RefCell<IndexMap<Name, Slot, RandomState>>,
    /// The space, scan cursor and number of each slot that a scan has needed to know of.
    ordered: RefCell<BTreeSet<(u8, Cursor, usize)>>,
    pager: Pager<'a>,
    mode: Mode,
    is_compound: bool,
    /// What it has found that it needs: a mode, and a key that another transaction had.
    wanted: RefCell<(Mode, Option<Name>)>,
    pass: Option<Pass<'a>>,
    closure: Option<Closure<'a>>,
    table: Cell<Table>,
    /// Another master may have changed it since.
    has_stale_table: Cell<bool>,
    hash_slot: Cell<Option<HashSlot>>,
    scope: OnceCell<Partitions>,
    /// The empty spaces that it has given to databases.
    taken: RefCell<Vec<u8>>,
    /// The index has every commit from before it began.
    is_index_complete: Cell<bool>,
    messages: RefCell<Vec<Message>>,
    /// The running command only reads, so its lookups count as hits and misses.
    is_reading: Cell<bool>,
    tallies: Tallies<Cell<u64>>,
}

impl<'a> Keyspace<'a> {
    /// Must be followed by [`begin`](Self::begin).
    pub fn new(service: &'a Service, worker: &'a Worker, plan: &Plan) -> Self {
        Self {
            service,
            slots: RefCell::default(),
            ordered: RefCell::default(),
            pager: Pager::new(service.namespace().begin(worker)),
            mode: plan.mode,
            is_compound: plan.is_compound,
            wanted: RefCell::new((plan.mode, None)),
            pass: None,
            closure: None,
            table: Cell::default(),
            has_stale_table: Cell::new(false),
            hash_slot: Cell::new(None),
            scope: plan.scope.clone().map_or_else(OnceCell::new, OnceCell::from),
            taken: RefCell::default(),
            is_index_complete: Cell::new(false),
            messages: RefCell::default(),
            is_reading: Cell::new(false),
            tallies: Tallies::new(Cell::default),
        }
    }

    /// The plan for the next try, after [`Abort::Retry`].
    pub fn widen(&self, plan: &mut Plan) {
        let (mode, contended) = self.wanted.borrow().clone();
        plan.tries = plan.tries.saturating_add(u8::from(contended.is_some()));
        plan.mode = if plan.tries >= POLITE_TRIES { Mode::Whole } else { mode };
        plan.keys = self.slots.borrow().keys().cloned().chain(contended).collect();
    }

    /// Comes before each command. One that `may_grow` is refused by a full store if it does.
    pub fn enter(&self, is_reading: bool, may_grow: bool) {
        self.is_reading.set(is_reading);
        if may_grow {
            self.pager.intent.set(Intent::Add);
        }
    }

    /// One of the [`DATABASES`].
    pub fn db(&'a self, number: u8) -> Db<'a> {
        Db::new(self, number)
    }

    /// In Unix milliseconds. It stands still throughout the transaction.
    pub fn now_ms(&self) -> u64 {
        self.transaction().now_ms()
    }

    /// Lets the thread's other work have a turn.
    pub async fn give_way(&self) {
        self.transaction().worker().disk.give_way().await;
    }

    /// Sends a message to subscribers, on commit.
    pub fn publish(&self, channel: &[u8], text: &[u8], is_sharded: bool) {
        self.pager.hold(size_of::<Message>() + channel.len() + text.len());
        let message = Message::Published { channel: channel.into(), text: text.into(), is_sharded };
        self.messages.borrow_mut().push(message);
    }

    /// Exchanges the keys of two databases.
    pub async fn swap(&self, a: u8, b: u8) -> Result<()> {
        self.require(Mode::Whole)?;
        let mut table = self.table.get();
        table.swap(a.into(), b.into());
        self.table.set(table);
        Ok(())
    }

    /// Ends a transaction that holds too much in memory.
    pub async fn check_size(&self) -> Result<()> {
        self.pager.step().await
    }

    fn announce(&self, class: Class, event: &'static str, db: u8, key: &[u8]) {
        if self.service.settings.notifies(class) {
            self.pager.hold(size_of::<Message>() + key.len());
            self.messages.borrow_mut().push(Message::Event {
                class,
                event,
                key: Name::new(db, key),
            });
        }
    }

    fn require(&self, mode: Mode) -> Result<()> {
        if self.mode >= mode {
            return Ok(());
        }
        let wanted = &mut self.wanted.borrow_mut().0;
        *wanted = mode.max(*wanted);
        Err(Abort::Retry.into())
    }

    fn transaction(&self) -> &OpenTransaction<'a> {
        &self.pager.transaction
    }

    fn spaces(&self) -> &'a Spaces {
        &self.service.shared.spaces
    }

    fn name(&self, db: u8, key: &[u8]) -> Name {
        Name::new(self.table.get()[usize::from(db)], key)
    }
}
