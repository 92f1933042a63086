//! What concerns all the keys of a database: counting, listing and flushing them.

use std::ops::Range;

use futures_util::{StreamExt, stream};

use super::slot::Slot;
use super::{Db, Mode, Name, set_of};
use crate::engine::{Error, Listed};
use crate::record::{Digest, PARTITIONS};
use crate::redis::error::{Abort, Result};
use crate::redis::value::{Kind, Tag};

/// A cursor is a partition, and then this many of the bits that order its index.
const ORDER_BITS: u32 = 51;
const END: u64 = (PARTITIONS as u64) << ORDER_BITS;
const MOST_KEYS: usize = 100_000;
/// A step of a scan may come back empty after passing this many entries of other databases.
const MOST_ENTRIES: usize = 256 << 10;
const SLICE_ENTRIES: usize = 1024;
const READS_AT_ONCE: usize = 64;
/// A random key is one of this many that follow a random cursor, which evens out their gaps.
const RANDOM_AMONG: usize = 8;

fn cursor_of(digest: &Digest) -> u64 {
    let order = u64::from_be_bytes(*digest.0[2..].first_chunk().expect("it is longer"));
    (digest.partition() as u64) << ORDER_BITS | order >> (u64::BITS - ORDER_BITS)
}

fn digest_at(cursor: u64) -> Digest {
    let mut digest = Digest::from_prefix((cursor >> ORDER_BITS) as u32);
    digest.0[2..10].copy_from_slice(&(cursor << (u64::BITS - ORDER_BITS)).to_be_bytes());
    digest
}

impl Db<'_> {
    /// How many keys it has. As in Redis, that includes any that expired a moment ago.
    pub async fn size(self) -> Result<u64> {
        let mut size = self.indexed_keys().await?;
        self.visit_overlay(0..END, |_, slot| {
            size += u64::from(slot.held().is_some());
            size = size.saturating_sub(u64::from(slot.found.generation().is_some()));
        });
        Ok(size)
    }

    /// How many of its keys the index has, once that shows every earlier commit.
    async fn indexed_keys(self) -> Result<u64> {
        let keyspace = self.keyspace;
        keyspace.require(if keyspace.is_compound { Mode::Whole } else { Mode::Shared })?;
        let store = keyspace.transaction().store();
        if !keyspace.is_index_complete.replace(true) {
            // What fails to be flushed is rightly left out.
            let _ = store.flush_accepted().await;
        }
        Ok(store.set_usage(&set_of(self.space())).objects)
    }

    /// About `count` keys from `cursor` on, and the next cursor, which is 0 at the end.
    pub async fn scan(
        self,
        cursor: u64,
        count: usize,
        kind: Option<Kind>,
    ) -> Result<(Vec<Vec<u8>>, u64)> {
        if (self.indexed_keys().await? == 0 && self.keyspace.slots.borrow().is_empty())
            || cursor >= END
        {
            return Ok((Vec::new(), 0));
        }
        let (mut digests, cursors) = self.list(cursor, count.clamp(1, MOST_KEYS), kind).await?;
        let (mut keys, mut overlaid) = (Vec::new(), foldhash::HashSet::default());
        self.visit_overlay(cursors.clone(), |name, slot| {
            let is_wanted =
                slot.held().is_some_and(|it| kind.is_none_or(|k| k == it.contents.kind));
            overlaid.insert(slot.digest);
            if is_wanted {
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
        Ok((keys, cursors.end % END))
    }

    /// The digests that the index has from `start` on, and the cursors that they cover.
    async fn list(
        self,
        start: u64,
        count: usize,
        kind: Option<Kind>,
    ) -> Result<(Vec<Digest>, Range<u64>)> {
        let (store, set) = (self.keyspace.transaction().store(), set_of(self.space()));
        let is_wanted = |listed: &Listed<'_>| {
            let tag = || Tag::decode(listed.summary.generation);
            listed.summary.set == set && kind.is_none_or(|k| tag().is_some_and(|it| it.kind == k))
        };
        let (mut digests, mut from, mut passed) = (Vec::new(), digest_at(start), 0);
        let limit = (4 * count).min(SLICE_ENTRIES);
        loop {
            let before = passed;
            let next = store.list(from, limit, |listed| {
                digests.extend(is_wanted(&listed).then_some(listed.digest));
                passed += 1;
            });
            let following = (from.partition() as u64 + 1) << ORDER_BITS;
            let end = digests.get(count).or(next.as_ref()).map_or(following, cursor_of);
            if end == END || (end > start && (digests.len() >= count || passed >= MOST_ENTRIES)) {
                digests.retain(|digest| cursor_of(digest) < end);
                return Ok((digests, start..end));
            }
            if digests.len() > count {
                // So many keys share the first cursor that they must go in one step.
                return Box::pin(self.list(start, 2 * count, kind)).await;
            }
            from = next.unwrap_or_else(|| digest_at(following));
            if before / (16 * SLICE_ENTRIES) != passed / (16 * SLICE_ENTRIES) {
                self.keyspace.give_way().await;
            }
        }
    }

    pub async fn random_key(self) -> Result<Option<Vec<u8>>> {
        let start = fastrand::u64(..END);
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

    /// Empties it, by making it another space.
    pub async fn flush(self) -> Result<()> {
        let keyspace = self.keyspace;
        keyspace.require(Mode::Whole)?;
        let mut has_keys = self.indexed_keys().await? > 0;
        self.visit_overlay(0..END, |_, slot| has_keys |= slot.held().is_some());
        if !has_keys {
            return Ok(());
        }
        let (mut table, mut taken) = (keyspace.table.get(), keyspace.taken.borrow_mut());
        let spare = keyspace.spaces().spare.borrow();
        let Some(&space) = spare.empty.iter().find(|space| !taken.contains(space)) else {
            let text = "ERR too many flushed databases are still being emptied; try again later";
            return Err(Abort::Refused(text.into()).into());
        };
        taken.push(space);
        table[usize::from(self.number)] = space;
        keyspace.table.set(table);
        Ok(())
    }

    /// Shows `visit` the keys that this transaction has written, which the index does not show.
    fn visit_overlay(self, cursors: Range<u64>, mut visit: impl FnMut(&Name, &Slot)) {
        let (slots, mut ordered) =
            (self.keyspace.slots.borrow(), self.keyspace.ordered.borrow_mut());
        for (number, (name, slot)) in (ordered.len()..).zip(&slots[ordered.len()..]) {
            ordered.insert((name.number(), cursor_of(&slot.digest), number));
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
