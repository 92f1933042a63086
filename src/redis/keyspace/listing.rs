//! Counting and listing the keys of a database.

use std::ops::Range;

use futures_util::{StreamExt, stream};

use super::slot::Slot;
use super::{Cursor, Db, HashSlot, Mode, Name, set_of};
use crate::engine::{Error, Listed};
use crate::record::Digest;
use crate::redis::error::Result;
use crate::redis::value::{Kind, Tag};

const MOST_KEYS: usize = 100_000;
/// A step of a scan may come back empty after passing this many entries of other databases.
const MOST_ENTRIES: usize = 256 << 10;
const SLICE_ENTRIES: usize = 1024;
const READS_AT_ONCE: usize = 64;
/// A random key is one of this many that follow a random cursor, which evens out their gaps.
const RANDOM_AMONG: usize = 8;

impl Db<'_> {
    /// How many keys it has. As in Redis, that includes any that expired a moment ago.
    pub async fn size(self) -> Result<u64> {
        let mut size = self.indexed_keys().await?;
        self.visit_overlay(Cursor::START..Cursor::END, |_, slot| {
            size += u64::from(slot.held().is_some());
            size = size.saturating_sub(u64::from(slot.found.generation().is_some()));
        });
        Ok(size)
    }

    /// Waits until the index shows every earlier commit.
    async fn await_index(self) -> Result<()> {
        let keyspace = self.keyspace;
        keyspace.require(if keyspace.is_compound { Mode::Whole } else { Mode::Shared })?;
        if !keyspace.is_index_complete.replace(true) {
            // What fails to be flushed is rightly left out.
            let _ = keyspace.transaction().store().flush_accepted().await;
        }
        Ok(())
    }

    /// How many of its keys the index has, once that shows every earlier commit.
    pub(super) async fn indexed_keys(self) -> Result<u64> {
        self.await_index().await?;
        let store = self.keyspace.transaction().store();
        let count = match self.keyspace.scope()? {
            Some(scope) => scope.iter().map(|it| store.keys_in(usize::from(*it)).objects).sum(),
            None => store.set_usage(&set_of(self.space())).objects,
        };
        self.keyspace.confirm_scope().map(|()| count)
    }

    /// About `count` keys from `cursor` on, and the next cursor, which is 0 at the end.
    pub async fn scan(
        self,
        cursor: u64,
        count: usize,
        kind: Option<Kind>,
    ) -> Result<(Vec<Vec<u8>>, u64)> {
        self.await_index().await?;
        let start = self.first_in_scope(Cursor(cursor))?;
        let is_unused = self.keyspace.slots.borrow().is_empty()
            && self.keyspace.transaction().store().set_usage(&set_of(self.space())).objects == 0;
        if start >= Cursor::END || (is_unused && self.indexed_keys().await? == 0) {
            return Ok((Vec::new(), 0));
        }
        let (digests, end) = self.list(start, count.clamp(1, MOST_KEYS), kind).await?;
        let is_wanted = |_: &Digest, found| kind.is_none_or(|kind| kind == found);
        Ok((self.names(digests, start..end, is_wanted).await?, end.for_client()))
    }

    /// The names of listed keys, and of the wanted ones that this transaction has written there.
    async fn names(
        self,
        mut digests: Vec<Digest>,
        cursors: Range<Cursor>,
        is_wanted: impl Fn(&Digest, Kind) -> bool,
    ) -> Result<Vec<Vec<u8>>> {
        let (mut keys, mut overlaid) = (Vec::new(), foldhash::HashSet::default());
        self.visit_overlay(cursors, |name, slot| {
            overlaid.insert(slot.digest);
            if slot.held().is_some_and(|it| is_wanted(&slot.digest, it.contents.kind)) {
                keys.push(name.key().to_vec());
            }
        });
        digests.retain(|digest| !overlaid.contains(digest));

        let (pager, transaction) = (&self.keyspace.pager, self.keyspace.transaction());
        let read = async |digest| transaction.load(&digest, &transaction.find(&digest)).await;
        let (mut reads, mut bytes) = (stream::iter(digests).map(read).buffered(READS_AT_ONCE), 0);
        while let Some(loaded) = reads.next().await {
            // The name of a damaged key is lost with it, and must not hold up every scan.
            let loaded =
                loaded.or_else(|it| if it == Error::Damaged { Ok(None) } else { Err(it) })?;
            if let Some(key) = loaded.as_ref().and_then(|loaded| loaded.record().key) {
                bytes += key.len();
                pager.hold(key.len());
                keys.push(key.to_vec());
            }
            pager.step().await?;
        }
        pager.release(bytes);
        // Now, so that a long listing is not undone by a partition that it has passed.
        transaction.confirm()?;
        Ok(keys)
    }

    /// The digests that the index has from `start` on, and where they end.
    async fn list(
        self,
        start: Cursor,
        count: usize,
        kind: Option<Kind>,
    ) -> Result<(Vec<Digest>, Cursor)> {
        let (transaction, set) = (self.keyspace.transaction(), set_of(self.space()));
        let is_wanted = |listed: &Listed<'_>| {
            let tag = || Tag::decode(listed.summary.generation);
            listed.summary.set == set && kind.is_none_or(|k| tag().is_some_and(|it| it.kind == k))
        };
        let (mut digests, mut from, mut passed) = (Vec::new(), start.digest(), 0);
        let limit = (4 * count).min(SLICE_ENTRIES);
        loop {
            let before = passed;
            let next = transaction.store().list(from, limit, |listed| {
                digests.extend(is_wanted(&listed).then_some(listed.digest));
                passed += 1;
            });
            transaction.confirm_listing(from.partition())?;
            let following = self.first_in_scope(Cursor::start_of(from.partition() + 1))?;
            let end = digests.get(count).or(next.as_ref()).map_or(following, Cursor::of);
            let is_enough = digests.len() >= count || passed >= MOST_ENTRIES;
            if end == Cursor::END || (end > start && is_enough) {
                digests.retain(|digest| Cursor::of(digest) < end);
                return Ok((digests, end));
            }
            if digests.len() > count {
                // So many keys share the first cursor that they must go in one step.
                return Box::pin(self.list(start, 2 * count, kind)).await;
            }
            from = next.unwrap_or_else(|| following.digest());
            if before / (16 * SLICE_ENTRIES) != passed / (16 * SLICE_ENTRIES) {
                self.keyspace.give_way().await;
            }
        }
    }

    fn first_in_scope(self, cursor: Cursor) -> Result<Cursor> {
        let Some(scope) = self.keyspace.scope()? else { return Ok(cursor) };
        let next = scope.get(scope.partition_point(|it| usize::from(*it) < cursor.partition()));
        Ok(next.map_or(Cursor::END, |it| cursor.max(Cursor::start_of(usize::from(*it)))))
    }

    pub async fn random_key(self) -> Result<Option<Vec<u8>>> {
        let start = fastrand::u64(..Cursor::END.0);
        let (mut keys, mut cursor, mut has_wrapped) = (Vec::new(), start, false);
        while keys.len() < RANDOM_AMONG && !(has_wrapped && (cursor == 0 || cursor >= start)) {
            has_wrapped |= cursor == 0;
            let found;
            (found, cursor) = self.scan(cursor, RANDOM_AMONG, None).await?;
            keys.extend(found);
        }
        keys.sort_unstable();
        keys.dedup();
        Ok(fastrand::choice(keys))
    }

    /// How many keys a slot has; 0 if another node is its master.
    pub async fn count_in(self, slot: HashSlot) -> Result<u64> {
        let mut count = 0;
        self.visit_slot(slot, |_| count += 1).await?;
        self.visit_overlay(cursors_of(slot), |_, key| {
            if HashSlot::marked_on(&key.digest) == slot {
                count += u64::from(key.held().is_some());
                count = count.saturating_sub(u64::from(key.found.generation().is_some()));
            }
        });
        Ok(count)
    }

    /// At `most` so many of a slot's keys; none if another node is its master.
    pub async fn keys_in(self, slot: HashSlot, most: usize) -> Result<Vec<Vec<u8>>> {
        let mut digests = Vec::new();
        self.visit_slot(slot, |digest| digests.extend((digests.len() < most).then_some(digest)))
            .await?;
        let is_wanted = |digest: &Digest, _| HashSlot::marked_on(digest) == slot;
        let mut keys = self.names(digests, cursors_of(slot), is_wanted).await?;
        keys.truncate(most);
        Ok(keys)
    }

    async fn visit_slot(self, slot: HashSlot, mut visit: impl FnMut(Digest)) -> Result<()> {
        self.await_index().await?;
        let (transaction, set) = (self.keyspace.transaction(), set_of(self.space()));
        let is_mine = self.keyspace.service.placement().is_mine(slot.partition());
        let mut next = is_mine.then(|| cursors_of(slot).start.digest());
        while let Some(from) = next {
            next = transaction.store().list(
                from,
                SLICE_ENTRIES,
                |Listed { digest, summary, .. }| {
                    if summary.set == set && HashSlot::marked_on(&digest) == slot {
                        visit(digest);
                    }
                },
            );
            transaction.confirm_listing(slot.partition())?;
            if next.is_some() {
                self.keyspace.give_way().await;
            }
        }
        Ok(())
    }

    /// Shows `visit` the keys that this transaction has written, which the index does not show.
    pub(super) fn visit_overlay(self, cursors: Range<Cursor>, mut visit: impl FnMut(&Name, &Slot)) {
        let (slots, mut ordered) =
            (self.keyspace.slots.borrow(), self.keyspace.ordered.borrow_mut());
        for (number, (name, slot)) in (ordered.len()..).zip(&slots[ordered.len()..]) {
            ordered.insert((name.number(), Cursor::of(&slot.digest), number));
        }
        let range = (self.space(), cursors.start, 0)..(self.space(), cursors.end, 0);
        for (name, slot) in ordered.range(range).filter_map(|it| slots.get_index(it.2)) {
            if slot.is_changed() || slot.is_reaped {
                visit(name, slot);
            }
        }
    }

    fn space(self) -> u8 {
        self.keyspace.table.get()[usize::from(self.number)]
    }
}

/// Those of the partition that has a slot.
fn cursors_of(slot: HashSlot) -> Range<Cursor> {
    Cursor::start_of(slot.partition())..Cursor::start_of(slot.partition() + 1)
}
