//! Turning what a transaction did into one commit, and telling those who listen.

use foldhash::HashMap;

use super::slot::Slot;
use super::spaces::table_digest;
use super::{Keyspace, Name, database_of, set_of};
use crate::engine::Tickets;
use crate::record::{CollectionId, Header};
use crate::redis::error::Result;
use crate::redis::notify::{self, Class};
use crate::redis::value::{Kind, Value, page_record};

/// For subscribers.
pub enum Message {
    Event { class: Class, event: &'static str, key: Name },
    Published { channel: Box<[u8]>, text: Box<[u8]>, is_sharded: bool },
}

/// For each collection, the expiry time of its anchor before and after, if it has one.
type Anchors = HashMap<CollectionId, [Option<Option<u64>>; 2]>;

impl Keyspace<'_> {
    /// Commits, and shows `changed` each key that was written, with its database and what it
    /// holds now. Returns the databases that were flushed or swapped. The keys stay locked.
    pub async fn commit(
        &self,
        mut changed: impl FnMut(u8, &[u8], Option<Kind>),
    ) -> Result<Vec<u8>> {
        let (table, transaction) = (self.table.get(), self.transaction());
        self.write_slots();
        let old_table = self.closure.as_ref().map(|_| self.spaces().table());
        let is_remapped = old_table.is_some_and(|old| old != table);
        if is_remapped {
            let digest = table_digest();
            transaction.put(page_record(digest, None, &[&table]), &transaction.find(&digest));
        }
        transaction.commit(self.pager.intent.get()).await?;

        for (name, slot) in self.slots.borrow().iter().filter(|(_, slot)| slot.is_changed()) {
            self.tallies.changes.update(|count| count + 1);
            if let Some(db) = database_of(&table, name.number()) {
                changed(db, name.key(), slot.held().map(|held| held.contents.kind));
            }
        }
        if let Some(closure) = self.closure.as_ref().filter(|_| is_remapped) {
            Box::pin(self.make_certain()).await?;
            closure.switch(table, &self.taken.borrow());
        }
        if !self.messages.borrow().is_empty() {
            self.send_messages();
        }
        let old = old_table.iter().flatten();
        Ok((0..).zip(old.zip(table)).filter(|(_, (old, new))| *old != new).map(|it| it.0).collect())
    }

    /// Returns the flushes that must succeed before anyone hears its replies.
    pub fn unlock(&self) -> Tickets {
        let (here, all) = (&self.tallies, &self.service.shared.tallies);
        for (count, counter) in [
            (&here.hits, &all.hits),
            (&here.misses, &all.misses),
            (&here.expired, &all.expired),
            (&here.changes, &all.changes),
        ] {
            if count.get() > 0 {
                counter.add(self.transaction().worker(), count.get());
            }
        }
        self.transaction().unlock()
    }

    fn write_slots(&self) {
        let (mut anchors, transaction) = (None, self.transaction());
        for (name, slot) in self.slots.borrow().iter() {
            if slot.is_changed() || slot.is_reaped {
                self.write_slot(name, slot, &mut anchors);
            }
        }
        for (collection, [before, after]) in anchors.into_iter().flatten() {
            let digest = collection.anchor();
            match after {
                _ if before == after => {}
                Some(ms) => {
                    transaction.put(page_record(digest, ms, &[]), &transaction.find(&digest))
                }
                None => transaction.delete(digest, &transaction.find(&digest)),
            }
        }
    }

    fn write_slot(&self, name: &Name, slot: &Slot, anchors: &mut Option<Anchors>) {
        let mut note_anchor = |collection, when: usize, expires_ms| {
            anchors.get_or_insert_default().entry(collection).or_default()[when] = Some(expires_ms);
        };
        slot.stored_anchor.into_iter().for_each(|(id, expires_ms)| note_anchor(id, 0, expires_ms));
        let Some(held) = slot.held() else {
            return self.transaction().delete(slot.digest, &slot.found);
        };
        if let Some(collection) = held.contents.collection() {
            note_anchor(collection, 1, held.expires_ms);
            Value { contents: held.contents.clone(), pager: &self.pager }.write_pages();
        }
        let header = Header {
            digest: slot.digest,
            generation: 0,
            updated_ms: self.now_ms(),
            expires_ms: held.expires_ms,
            set: &set_of(name.number()),
        };
        self.transaction().put(held.contents.encode(header, name.key()), &slot.found);
    }

    /// Queues them while the keys are still locked, so that a key's events keep their order.
    fn send_messages(&self) {
        let (service, tickets) = (self.service, self.transaction().tickets());
        for message in self.messages.take() {
            match message {
                Message::Event { class, event, key } => {
                    notify::announce(service, class, event, key.number(), key.key(), &tickets);
                }
                Message::Published { channel, text, is_sharded } => {
                    service.pubsub.publish(&channel, &text, is_sharded, &tickets);
                }
            }
        }
    }

    /// Waits until neither a crash nor a failover can undo the commit.
    async fn make_certain(&self) -> Result<()> {
        let tickets = self.transaction().tickets();
        self.transaction().publish().await?;
        for ticket in &tickets {
            ticket.outcome().await.inspect_err(|_| self.spaces().doubt())?;
        }
        Ok(())
    }
}
