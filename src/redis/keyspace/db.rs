//! What commands do with the keys of one database.

use std::rc::Rc;

use super::slot::Held;
use super::{Keyspace, Mode};
use crate::redis::error::{Error, Result};
use crate::redis::notify::Class;
use crate::redis::value::{Contents, Kind, Text, Type, Value};

/// What becomes of a key's expiry time when it is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ttl {
    Keep,
    Never,
    /// In Unix milliseconds.
    At(u64),
}

/// How a value is stored.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// Roughly the device space of the key and its value.
    pub bytes: u64,
    pub is_paged: bool,
}

/// One database, within a transaction.
#[derive(Clone, Copy)]
pub struct Db<'a> {
    pub(super) keyspace: &'a Keyspace<'a>,
    pub(super) number: u8,
}

impl<'a> Db<'a> {
    pub(super) fn new(keyspace: &'a Keyspace<'a>, number: u8) -> Self {
        Self { keyspace, number }
    }

    pub fn number(self) -> u8 {
        self.number
    }

    pub fn now_ms(self) -> u64 {
        self.keyspace.now_ms()
    }

    /// How often it has been flushed or swapped.
    pub fn epoch(self) -> u64 {
        self.keyspace.spaces().epoch(self.number)
    }

    /// A key's value, which must be of this type.
    pub async fn get<T: Type<'a>>(self, key: &[u8]) -> Result<Option<T>> {
        match self.read(key).await? {
            Some(held) if held.contents.kind != T::KIND => Err(Error::WRONG_TYPE),
            held => Ok(held.map(|held| T::new(self.open(held.contents)))),
        }
    }

    pub async fn get_or_create<T: Type<'a>>(self, key: &[u8]) -> Result<T> {
        match self.get(key).await? {
            Some(value) => Ok(value),
            None => Box::pin(self.create(key)).await,
        }
    }

    /// Replaces a key by an empty value that does not expire.
    pub async fn create<T: Type<'a>>(self, key: &[u8]) -> Result<T> {
        self.install(key, T::KIND, None).await.map(T::new)
    }

    /// The type of a key's value, nearly always without a read.
    pub async fn kind(self, key: &[u8]) -> Result<Option<Kind>> {
        let kind = self.keyspace.peek(self.keyspace.slot(self.number, key)?).await?;
        self.count_lookup(key, kind.is_some());
        Ok(kind)
    }

    /// Replaces a key by a string.
    pub async fn set(self, key: &[u8], value: &[u8], ttl: Ttl) -> Result<()> {
        let expires_ms = match ttl {
            Ttl::Keep => Box::pin(self.expiry(key)).await?.flatten(),
            Ttl::Never => None,
            Ttl::At(ms) => Some(ms),
        };
        Text::new(self.install(key, Kind::String, expires_ms).await?).write(0, value).await
    }

    /// A key's expiry time, if it exists.
    pub async fn expiry(self, key: &[u8]) -> Result<Option<Option<u64>>> {
        Ok(self.read(key).await?.map(|held| held.expires_ms))
    }

    /// Returns whether the key exists.
    pub async fn set_expiry(self, key: &[u8], expires_ms: Option<u64>) -> Result<bool> {
        let Some(held) = self.read(key).await? else { return Ok(false) };
        self.keyspace.replace(self.number, key, Some(Held { expires_ms, ..held })).await
    }

    /// Returns whether the key existed.
    pub async fn delete(self, key: &[u8]) -> Result<bool> {
        self.keyspace.replace(self.number, key, None).await
    }

    /// Moves a value without copying its pages. Returns whether there was one.
    pub async fn rename(self, from: &[u8], to_db: Self, to: &[u8]) -> Result<bool> {
        let Some(held) = self.read(from).await? else { return Ok(false) };
        self.delete(from).await?;
        to_db.delete(to).await?;
        self.keyspace.replace(to_db.number, to, Some(held)).await?;
        to_db.announce_if_new(to);
        Ok(true)
    }

    /// Returns whether there was a value to copy.
    pub async fn copy(self, from: &[u8], to_db: Self, to: &[u8]) -> Result<bool> {
        let Some(Held { contents, expires_ms }) = self.read(from).await? else { return Ok(false) };
        to_db.delete(to).await?;
        let copy = to_db.install(to, contents.kind, expires_ms).await?;
        copy.copy_from(&self.open(contents)).await.map(|()| true)
    }

    /// Reads keys concurrently, ahead of their use.
    pub async fn prefetch(self, keys: &[&[u8]]) -> Result<()> {
        let slots = keys.iter().map(|key| self.keyspace.slot(self.number, key));
        let mut slots = slots.collect::<Result<Vec<_>>>()?;
        slots.sort_unstable();
        slots.dedup();
        self.keyspace.fetch(&slots).await;
        Ok(())
    }

    pub async fn footprint(self, key: &[u8]) -> Result<Option<Footprint>> {
        Ok(self.read(key).await?.map(|Held { contents, .. }| Footprint {
            bytes: contents.stored_bytes() + key.len() as u64,
            is_paged: contents.collection().is_some(),
        }))
    }

    /// Announces an event, on commit.
    pub fn notify(self, class: Class, event: &'static str, key: &[u8]) {
        self.announce_if_new(key);
        self.keyspace.announce(class, event, self.number, key);
    }

    fn announce_if_new(self, key: &[u8]) {
        let keyspace = self.keyspace;
        if keyspace.service.settings.notifies(Class::NEW)
            && let Some(slot) =
                keyspace.slots.borrow_mut().get_mut(&keyspace.name(self.number, key))
            && std::mem::take(&mut slot.is_new)
        {
            keyspace.announce(Class::NEW, "new", self.number, key);
        }
    }

    /// Like [`notify`](Self::notify), and then `del` if that emptied the collection.
    pub fn notify_removal(self, class: Class, event: &'static str, key: &[u8]) {
        let keyspace = self.keyspace;
        self.notify(class, event, key);
        if keyspace.service.settings.notifies(Class::GENERIC)
            && let Some(slot) = keyspace.slots.borrow().get(&keyspace.name(self.number, key))
            && slot.held().is_none()
        {
            keyspace.announce(Class::GENERIC, "del", self.number, key);
        }
    }

    async fn read(self, key: &[u8]) -> Result<Option<Held>> {
        let keyspace = self.keyspace;
        if !keyspace.is_reading.get() {
            keyspace.require(Mode::Exclusive)?;
        }
        let held = keyspace.read(keyspace.slot(self.number, key)?).await?;
        self.count_lookup(key, held.is_some());
        Ok(held)
    }

    fn count_lookup(self, key: &[u8], is_hit: bool) {
        let Keyspace { is_reading, tallies, .. } = self.keyspace;
        if is_reading.get() {
            if is_hit { &tallies.hits } else { &tallies.misses }.update(|count| count + 1);
            if !is_hit {
                self.keyspace.announce(Class::KEY_MISS, "keymiss", self.number, key);
            }
        }
    }

    async fn install(self, key: &[u8], kind: Kind, expires_ms: Option<u64>) -> Result<Value<'a>> {
        let owner = self.keyspace.with(self.keyspace.slot(self.number, key)?, |slot| slot.digest);
        let contents = Rc::new(Contents::empty(kind, owner));
        let held = Held { contents: Rc::clone(&contents), expires_ms };
        self.keyspace.replace(self.number, key, Some(held)).await?;
        Ok(self.open(contents))
    }

    fn open(self, contents: Rc<Contents>) -> Value<'a> {
        Value { contents, pager: &self.keyspace.pager }
    }
}
