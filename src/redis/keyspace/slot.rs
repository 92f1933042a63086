//! One key within a transaction: finding out what it holds, with as little reading as will do.

use std::rc::Rc;

use super::{Keyspace, Mode, database_of};
use crate::engine::{self, Found, Loaded};
use crate::record::{CollectionId, Digest};
use crate::redis::error::{Abort, Error, Result};
use crate::redis::notify::Class;
use crate::redis::value::{Contents, DAMAGED, Kind, Tag, check_name};

/// A value and its expiry time. An empty collection counts as no value.
#[derive(Clone)]
pub struct Held {
    pub contents: Rc<Contents>,
    pub expires_ms: Option<u64>,
}

pub enum State {
    Unread,
    /// Read ahead, perhaps before the transaction's time was fixed.
    Fetched(Loaded),
    Known(Option<Held>),
}

pub struct Slot {
    pub digest: Digest,
    pub found: Found,
    pub state: State,
    /// The pages that the stored root owns, and its expiry time.
    pub stored_anchor: Option<(CollectionId, Option<u64>)>,
    /// It has another value or expiry time than the stored root, or none.
    pub is_replaced: bool,
    /// The stored root has expired, and that has been announced.
    pub is_reaped: bool,
    /// It has been created, and that has not been announced.
    pub is_new: bool,
}

impl Slot {
    pub fn new(digest: Digest, found: Found) -> Self {
        let (stored_anchor, is_replaced, is_reaped, is_new) = Default::default();
        Self { digest, found, state: State::Unread, stored_anchor, is_replaced, is_reaped, is_new }
    }

    pub fn held(&self) -> Option<&Held> {
        match &self.state {
            State::Known(held) => held.as_ref().filter(|held| held.contents.exists()),
            State::Unread | State::Fetched(_) => None,
        }
    }

    /// Whether a command has written it.
    pub fn is_changed(&self) -> bool {
        self.is_replaced
            || matches!(&self.state, State::Known(Some(held)) if held.contents.changes() > 0)
    }
}

impl Keyspace<'_> {
    pub(super) fn with<T>(&self, number: usize, access: impl FnOnce(&mut Slot) -> T) -> T {
        access(&mut self.slots.borrow_mut()[number])
    }

    /// The number of a key's slot. A key that was not declared is locked now, if it is free.
    pub(super) fn slot(&self, db: u8, key: &[u8]) -> Result<usize> {
        if self.service.is_spread() {
            self.confine(key)?;
        }
        let name = self.name(db, key);
        if let Some(number) = self.slots.borrow().get_index_of(&name) {
            return Ok(number);
        }
        self.require(Mode::Shared)?;
        let digest = name.digest();
        if !self.transaction().try_lock(digest, self.lock()) {
            self.wanted.borrow_mut().1 = Some(name);
            return Err(Abort::Retry.into());
        }
        self.pager.hold(2 * size_of::<Slot>() + key.len());
        let slot = Slot::new(digest, self.transaction().find(&digest));
        Ok(self.slots.borrow_mut().insert_full(name, slot).0)
    }

    /// What a slot holds.
    pub(super) async fn read(&self, number: usize) -> Result<Option<Held>> {
        self.pager.step().await?;
        let (state, digest) = self.with(number, |slot| match &slot.state {
            State::Known(_) => (State::Known(slot.held().cloned()), slot.digest),
            _ => (std::mem::replace(&mut slot.state, State::Unread), slot.digest),
        });
        let loaded = match state {
            State::Known(held) => return Ok(held),
            State::Fetched(loaded) => Some(loaded),
            State::Unread => {
                let found = self.with(number, |slot| slot.found.clone());
                self.pager.hold(found.bytes());
                self.transaction().load(&digest, &found).await?
            }
        };
        let Some(held) = loaded.map_or(Ok(None), |loaded| self.decode(loaded))? else {
            return self.note_absent(number).await.map(|()| None);
        };
        self.with(number, |slot| {
            slot.stored_anchor = held.contents.collection().map(|id| (id, held.expires_ms));
            slot.state = State::Known(Some(held.clone()));
        });
        Ok(Some(held))
    }

    /// `None` if it has expired.
    fn decode(&self, loaded: Loaded) -> Result<Option<Held>> {
        let expires_ms = loaded.record().header.expires_ms;
        if expires_ms.is_some_and(|ms| ms <= self.now_ms()) {
            return Ok(None);
        }
        let contents = Contents::decode(loaded).ok_or(DAMAGED)?;
        if let Some(collection) = contents.collection() {
            self.require(Mode::Shared)?;
            if !self.transaction().pin(collection) {
                // The anchor has the root's expiry time, which may have come just now.
                let now_ms = self.transaction().store().now_ms();
                return expires_ms.filter(|ms| *ms <= now_ms).map(|_| None).ok_or(DAMAGED);
            }
        }
        Ok(Some(Held { contents: Rc::new(contents), expires_ms }))
    }

    /// Settles that a slot holds nothing. If it has expired and clients listen for that, they
    /// are told now.
    async fn note_absent(&self, number: usize) -> Result<()> {
        if self.with(number, |slot| slot.found.generation().is_some()) {
            self.require(Mode::Shared)?;
            let (transaction, store) = (self.transaction(), self.transaction().store());
            if self.service.settings.notifies(Class::EXPIRED) && !store.doubts_time() {
                Box::pin(self.reap(number)).await?;
            } else {
                // So that it is no longer counted either.
                self.with(number, |slot| {
                    store.purge_found(&slot.digest, &slot.found);
                    slot.found = transaction.find(&slot.digest);
                });
            }
        }
        self.with(number, |slot| slot.state = State::Known(None));
        Ok(())
    }

    /// Has an expired key deleted and announced.
    async fn reap(&self, number: usize) -> Result<()> {
        self.require(Mode::Exclusive)?;
        let (digest, found) = self.with(number, |slot| (slot.digest, slot.found.clone()));
        let root = match found.generation().and_then(Tag::decode).is_some_and(|it| it.has_pages) {
            true => self.transaction().load_any(&digest, &found).await.ok().flatten(),
            false => None,
        };
        let anchor = root.and_then(|root| {
            let expires_ms = root.record().header.expires_ms;
            Some((Contents::decode(root)?.collection()?, expires_ms))
        });
        self.tallies.expired.update(|count| count + 1);
        let mut slots = self.slots.borrow_mut();
        let (name, slot) = slots.get_index_mut(number).expect("it has a slot");
        (slot.is_reaped, slot.stored_anchor) = (true, anchor);
        if let Some(db) = database_of(&self.table.get(), name.number()) {
            self.announce(Class::EXPIRED, "expired", db, name.key());
        }
        Ok(())
    }

    /// The kind of value in a slot, nearly always without a read.
    pub(super) async fn peek(&self, number: usize) -> Result<Option<Kind>> {
        let unread = self.with(number, |slot| {
            matches!(slot.state, State::Unread).then(|| (slot.digest, slot.found.clone()))
        });
        let Some((digest, found)) = unread else {
            return Ok(Box::pin(self.read(number)).await?.map(|held| held.contents.kind));
        };
        self.pager.step().await?;
        match self.transaction().summarize(&digest, &found).await? {
            Some(summary) => Ok(Some(Tag::decode(summary.generation).ok_or(DAMAGED)?.kind)),
            None => self.note_absent(number).await.map(|()| None),
        }
    }

    /// Gives a key another value or none, even if the old is damaged. Returns whether it had one.
    pub(super) async fn replace(&self, db: u8, key: &[u8], new: Option<Held>) -> Result<bool> {
        self.require(Mode::Exclusive)?;
        new.iter().try_for_each(|_| check_name(key))?;
        let number = self.slot(db, key)?;
        let tag = self.with(number, |slot| slot.found.generation().and_then(Tag::decode));
        // Only the root tells which pages go with it.
        let existed = match tag.is_some_and(|tag| tag.has_pages) {
            true => Box::pin(self.read(number)).await.map(|held| held.is_some()),
            false => self.peek(number).await.map(|kind| kind.is_some()),
        };
        let existed = match existed {
            Err(Error::Abort(Abort::Storage(engine::Error::Damaged))) => true,
            existed => existed?,
        };
        self.with(number, |slot| {
            let exists = new.as_ref().is_some_and(|held| held.contents.exists());
            slot.is_replaced = slot.is_changed() || existed || exists;
            slot.is_new = new.is_some() && !existed;
            slot.state = State::Known(new);
        });
        Ok(existed)
    }
}
