//! Taking a transaction's locks, and reading its keys all at once.

use futures_util::future::join_all;
use indexmap::map::Entry;
use smallvec::SmallVec;

use super::slot::{Slot, State};
use super::{HashSlot, Keyspace, Mode, Plan};
use crate::engine::{Lock, PREFETCHED_KEYS, Ticket, WhenHot};
use crate::redis::error::Result;
use crate::redis::value::Tag;

const READS_AT_ONCE: usize = 128;
/// Reading ahead stops once a transaction holds this much.
const PREFETCH_BYTES: usize = 64 << 20;

/// A key that a command names.
pub struct Declared<'k> {
    pub db: u8,
    pub key: &'k [u8],
    /// The command will most likely read its value.
    pub is_read: bool,
}

type Numbers = SmallVec<[usize; 16]>;

impl<'a> Keyspace<'a> {
    /// Locks as `plan` says. Whatever it commits survives only if the flushes `after` do.
    pub async fn begin(
        &mut self,
        plan: &Plan,
        keys: &[Declared<'_>],
        after: &[Ticket],
    ) -> Result<()> {
        after.iter().for_each(|ticket| self.transaction().follow(ticket));
        if self.is_compound && self.service.is_spread() {
            self.hash_slot.set(keys.first().map(|it| HashSlot::of(it.key)));
        }
        if self.mode == Mode::Unlocked {
            let to_read = self.look_up_unlocked(keys)?;
            if to_read.len() > 1 {
                Box::pin(self.fetch(&to_read)).await;
            }
            return Ok(());
        }
        match self.mode {
            Mode::Whole => self.closure = Some(Box::pin(self.spaces().close()).await),
            _ => self.pass = Some(self.spaces().pass(self.transaction().worker()).await),
        }
        self.read_table();
        if let ([key], []) = (keys, &plan.keys[..]) {
            let name = self.name(key.db, key.key);
            let (digest, lock) = (name.digest(), self.lock());
            self.pager.transaction.lock([digest].into_iter(), lock, WhenHot::Wait).await?;
            let slot = Slot::new(digest, self.transaction().find(&digest));
            self.slots.get_mut().insert(name, slot);
            return Ok(());
        }
        Box::pin(self.lock_many(plan, keys)).await
    }

    /// Looks the keys up in order, so that each is at least as new as the one before.
    fn look_up_unlocked(&mut self, keys: &[Declared<'_>]) -> Result<Numbers> {
        if keys.is_empty() {
            return Ok(Numbers::new());
        }
        let version = self.spaces().version();
        self.read_table();
        let (to_read, is_consistent) = self.declare(keys);
        let may_expire = self.transaction().store().has_expiring_records();
        let needs_lock = |slot: &Slot| match slot.found.generation().and_then(Tag::decode) {
            _ if keys.len() > 1 && slot.found.ticket().is_some() => true,
            Some(tag) => tag.has_pages,
            // A writer that saw the key in time may be renewing it.
            None => may_expire,
        };
        let is_table_sure = version.is_some() && version == self.spaces().version();
        if !is_table_sure || !is_consistent || self.slots.get_mut().values().any(needs_lock) {
            self.require(Mode::Shared)?;
        }
        Ok(to_read)
    }

    /// Reads before locking, so that a hot key is not held while a cold one is read.
    async fn lock_many(&mut self, plan: &Plan, keys: &[Declared<'_>]) -> Result<()> {
        let (to_read, _) = self.declare(keys);
        for (name, digest) in plan.keys.iter().map(|name| (name, name.digest())) {
            let slot = || Slot::new(digest, self.pager.transaction.find(&digest));
            self.slots.get_mut().entry(name.clone()).or_insert_with(slot);
        }
        self.fetch(&to_read).await;

        let mut digests: Vec<_> = self.slots.get_mut().values().map(|slot| slot.digest).collect();
        digests.sort_unstable();
        let lock = self.lock();
        self.pager.transaction.lock(digests.into_iter(), lock, WhenHot::Wait).await?;
        let transaction = &self.pager.transaction;
        for slot in self.slots.get_mut().values_mut() {
            let earlier = std::mem::replace(&mut slot.found, transaction.find(&slot.digest));
            if !transaction.store().is_same_value(&earlier, &slot.found) {
                slot.state = State::Unread;
            }
        }
        self.fetch(&to_read).await;
        Ok(())
    }

    /// Gives each key a slot. Returns the numbers of those whose values are wanted, and whether
    /// each key that comes again was still the same.
    fn declare(&mut self, keys: &[Declared<'_>]) -> (Numbers, bool) {
        self.slots.get_mut().reserve(keys.len());
        let (mut to_read, mut is_consistent) = (Numbers::new(), true);
        for keys in keys.chunks(PREFETCHED_KEYS) {
            let names = keys.iter().map(|key| self.name(key.db, key.key));
            let mut names: SmallVec<[_; 1]> = names.map(|name| (name.digest(), name)).collect();
            self.transaction().store().prefetch(names.iter().map(|(digest, _)| *digest));
            for (key, (digest, name)) in keys.iter().zip(names.drain(..)) {
                let (transaction, slots) = (&self.pager.transaction, self.slots.get_mut());
                match slots.entry(name) {
                    Entry::Vacant(entry) => {
                        to_read.extend(key.is_read.then_some(entry.index()));
                        entry.insert(Slot::new(digest, transaction.find(&digest)));
                    }
                    Entry::Occupied(entry) if self.mode == Mode::Unlocked => {
                        let again = transaction.find(&digest);
                        is_consistent &=
                            transaction.store().is_same_value(&entry.get().found, &again);
                    }
                    Entry::Occupied(_) => {}
                }
            }
        }
        (to_read, is_consistent)
    }

    /// Reads the records of some slots concurrently. A failure is left for the command to meet.
    pub(super) async fn fetch(&self, numbers: &[usize]) {
        let read = async |&number: &usize| {
            let (digest, found) = self.with(number, |slot| (slot.digest, slot.found.clone()));
            if let Ok(Some(loaded)) = self.transaction().load(&digest, &found).await {
                self.pager.hold(found.bytes());
                self.with(number, |slot| slot.state = State::Fetched(loaded));
            }
        };
        let is_unread = |number: &&usize| {
            self.with(**number, |it| matches!(it.state, State::Unread) && it.found.bytes() > 0)
        };
        for numbers in numbers.chunks(READS_AT_ONCE) {
            let unread = numbers.iter().filter(is_unread);
            let count = unread.clone().count();
            if count > 0 && self.pager.held_bytes() < PREFETCH_BYTES {
                let _room = self.transaction().worker().disk.make_room(count).await;
                join_all(unread.map(read)).await;
            }
        }
    }

    pub(super) fn lock(&self) -> Lock {
        if self.mode == Mode::Shared { Lock::Shared } else { Lock::Exclusive }
    }
}
