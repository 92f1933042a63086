//! Finding an entry by its name: a hash's field, or a set's member.
//!
//! A small collection is searched from end to end. A larger one is *indexed*: each name follows a
//! salted hash of itself, which orders the tree and serves as the cursor of a scan.

use std::ops::Range;

use smallvec::SmallVec;

use super::node::{Node, Stored};
use super::pages::ROOT;
use super::tree::{INLINE_BYTES, Place};
use super::{Kind, Value};
use crate::redis::error::Result;

/// An entry's key.
pub type Key = SmallVec<[u8; 64]>;
/// How many names a command should prefetch at a time.
pub const NAMES_AT_ONCE: usize = 32;
const HASH_BYTES: usize = 8;
/// Cursors are below this. Keys that start at or above it are for other purposes.
const CURSORS: u64 = 1 << 63;

impl Value<'_> {
    pub(super) fn is_indexed(&self) -> bool {
        self.contents.salt.get().is_some()
    }

    /// Whether its entries can be split between leaves.
    pub(super) fn is_ordered(&self) -> bool {
        self.kind() == Kind::List || self.is_indexed()
    }

    /// How many bytes of a key come before the name.
    pub(super) fn name_offset(&self) -> usize {
        if self.is_indexed() { HASH_BYTES } else { 0 }
    }

    /// The key of the entry with this name.
    pub(super) fn key_of(&self, name: &[u8]) -> Key {
        let mut key = Key::new();
        if let Some(salt) = self.contents.salt.get() {
            let hash = siphasher::sip::SipHasher13::new_with_keys(salt, 0).hash(name);
            key.extend_from_slice(&(hash % CURSORS).to_be_bytes());
        }
        key.extend_from_slice(name);
        key
    }

    /// The entry with this key, or else the position where it would go.
    pub(super) async fn find(&self, key: &[u8]) -> Result<Result<Place, u64>> {
        if self.is_indexed() {
            return self.seek(key).await;
        }
        self.find_in_root(|other| other == key).await
    }

    /// Searches a collection that is not indexed.
    pub(super) async fn find_in_root(
        &self,
        test: impl Fn(&[u8]) -> bool,
    ) -> Result<Result<Place, u64>> {
        self.pager.step().await?;
        let leaf = self.node(ROOT);
        let slot = (0..leaf.count()).find(|slot| test(leaf.key(*slot)));
        Ok(slot.map(|slot| Place { position: slot as u64, leaf, slot }).ok_or(self.len()))
    }

    /// Whether reading ahead for so many names can save any waiting.
    pub(super) fn is_worth_prefetching(&self, names: usize) -> bool {
        names > 1 && !self.node(ROOT).is_leaf()
    }

    /// Reads the pages of up to [`NAMES_AT_ONCE`] names together, ahead of their use.
    pub async fn prefetch(&self, names: impl ExactSizeIterator<Item = &[u8]>) -> Result<()> {
        if !self.is_worth_prefetching(names.len()) {
            return Ok(());
        }
        Box::pin(self.load_paths(&Vec::from_iter(names.map(|name| self.key_of(name))))).await
    }

    /// If it has outgrown a linear search, takes its one leaf away, for the caller to add the
    /// entries again under indexed keys. Their runs stay.
    pub(super) fn start_index(&self) -> Option<Node> {
        if self.is_indexed() || self.contents.root_bytes() <= INLINE_BYTES {
            return None;
        }
        // One for the whole store, so that combining two sets goes through both in order.
        self.contents.salt.set(Some(self.pager.transaction.store().id().0 as u64));
        self.contents.length.set(0);
        Some(self.edit(ROOT, |leaf| std::mem::replace(leaf, Node::new(0))))
    }

    /// Indexes a hash or a set that has outgrown a linear search.
    pub(super) async fn index_if_large(&self) -> Result<()> {
        let Some(leaf) = self.start_index() else { return Ok(()) };
        for (name, value) in (0..leaf.count()).map(|slot| leaf.entry(slot)) {
            Box::pin(self.insert_in_order(&self.key_of(name), value)).await?;
        }
        Ok(())
    }

    /// Adds an entry whose key no other has.
    pub(super) async fn insert_in_order(&self, key: &[u8], value: Stored<'_>) -> Result<()> {
        let (Ok(position) | Err(position)) = self.search(key).await?;
        self.insert_stored(position, key, value).await
    }

    /// Removes the entry with this name. Returns whether there was one.
    pub(super) async fn remove_named(&self, name: &[u8]) -> Result<bool> {
        let found = self.find(&self.key_of(name)).await?.map(|place| place.position);
        let Ok(position) = found else { return Ok(false) };
        self.remove(position..position + 1).await.map(|()| true)
    }

    /// The positions of about `count` names from `cursor` on, among the first `names` entries,
    /// and the cursor after them. A name that stays throughout a scan is met at least once.
    pub(super) async fn scan(
        &self,
        cursor: u64,
        count: u64,
        names: u64,
    ) -> Result<(Range<u64>, u64)> {
        if !self.is_indexed() {
            return Ok((0..names, 0));
        }
        let position_of = async |hash: u64| {
            let found = self.search(&hash.min(CURSORS).to_be_bytes()).await;
            found.map(|(Ok(position) | Err(position))| position)
        };
        let start = position_of(cursor).await?;
        let last = start.saturating_add(count.max(1) - 1);
        if last >= names - 1 {
            return Ok((start..names, 0));
        }
        // Names that share a hash go in one step.
        let last = self.locate(last).await?;
        let next = last.entry().0.first_chunk().map_or(0, |hash| u64::from_be_bytes(*hash)) + 1;
        Ok((start..position_of(next).await?, next % CURSORS))
    }
}
