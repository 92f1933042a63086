//! Finding and adding entries in the B+ tree that every collection is.
//!
//! Branches count the entries below them, so an entry is found by position as well as by key.
//! A list's keys are all empty. A small collection is a tree of one leaf, in the root record.

use std::collections::BTreeSet;
use std::rc::Rc;

use futures_util::future::try_join_all;
use smallvec::SmallVec;

use super::Value;
use super::node::{Child, Node, Stored};
use super::pages::ROOT;
use crate::redis::error::Result;

/// A larger node is split.
pub const NODE_BYTES: usize = 4 << 10;
/// But a lone leaf only past this, since reading it whole then takes one device read.
pub const INLINE_BYTES: usize = 8 << 10;

/// The page and slot at each level, from the root to a leaf.
type Path = SmallVec<[(u64, usize); 4]>;

/// An entry that has been found. Holding it while its leaf changes costs a copy of the leaf.
pub struct Place {
    pub position: u64,
    pub leaf: Rc<Node>,
    pub slot: usize,
}

impl Place {
    pub fn entry(&self) -> (&[u8], Stored<'_>) {
        self.leaf.entry(self.slot)
    }
}

/// Where in its collection an entry went. A collection that grows at an end leaves full nodes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Growth {
    AtStart,
    Within,
    AtEnd,
}

impl Value<'_> {
    pub(super) fn len(&self) -> u64 {
        self.contents.length.get()
    }

    /// The position of the entry with this key, or else of where it would go.
    pub(super) async fn search(&self, key: &[u8]) -> Result<Result<u64, u64>> {
        Ok(self.seek(key).await?.map(|place| place.position))
    }

    /// The entry with this key, or else the position where it would go.
    pub(super) async fn seek(&self, key: &[u8]) -> Result<Result<Place, u64>> {
        self.begin_step().await?;
        let (mut node, mut position) = (self.node(ROOT), 0);
        while !node.is_leaf() {
            let slot = node.slot_for(key);
            position += node.total_before(slot);
            node = self.load(node.child(slot).page).await?;
        }
        let slot = node.partition_point(0, |other| other < key);
        position += slot as u64;
        Ok(if slot < node.count() && node.key(slot) == key {
            Ok(Place { position, leaf: node, slot })
        } else {
            Err(position)
        })
    }

    /// Reads the nodes on the way to some keys, a level at a time and each level at once.
    pub(super) async fn load_paths(&self, keys: &[impl AsRef<[u8]>]) -> Result<()> {
        self.begin_step().await?;
        let mut pages = vec![ROOT; keys.len()];
        for _ in 0..self.node(ROOT).height() {
            for (page, key) in pages.iter_mut().zip(keys) {
                let branch = self.node(*page);
                *page = branch.child(branch.slot_for(key.as_ref())).page;
            }
            let distinct = BTreeSet::from_iter(&pages);
            try_join_all(distinct.into_iter().map(|page| self.load(*page))).await?;
        }
        Ok(())
    }

    /// The entry at a position.
    pub(super) async fn locate(&self, position: u64) -> Result<Place> {
        assert!(position < self.len(), "commands keep within a collection");
        self.begin_step().await?;
        let &(page, slot) = self.descend(position, None).await?.last().expect("there is a root");
        Ok(Place { position, leaf: self.node(page), slot })
    }

    pub(super) async fn value_at(&self, place: Place) -> Result<Vec<u8>> {
        let mut value = Vec::new();
        self.read_into(place.entry().1, &mut value).await.map(|()| value)
    }

    /// Between two children, `new_key` decides which is to get a new entry.
    async fn descend(&self, mut position: u64, new_key: Option<&[u8]>) -> Result<Path> {
        let (mut path, mut page) = (Path::new(), ROOT);
        loop {
            let node = self.load(page).await?;
            let mut slot;
            (slot, position) = node.slot_of(position);
            if node.is_leaf() {
                path.push((page, slot));
                return Ok(path);
            }
            if position == 0 && slot > 0 && new_key.is_some_and(|key| key < node.key(slot)) {
                (slot, position) = (slot - 1, node.child(slot - 1).total);
            }
            path.push((page, slot));
            page = node.child(slot).page;
        }
    }

    /// Adds an entry at a position, which must keep the keys in order.
    pub(super) async fn insert(&self, position: u64, key: &[u8], value: &[u8]) -> Result<()> {
        self.insert_stored(position, key, self.store(value).await?).await
    }

    pub(super) async fn insert_stored(
        &self,
        position: u64,
        key: &[u8],
        value: Stored<'_>,
    ) -> Result<()> {
        assert!(position <= self.len(), "commands keep within a collection");
        self.begin_change().await?;
        let path = self.descend(position, Some(key)).await?;
        for &(page, slot) in &path {
            self.edit(page, |node| match node.is_leaf() {
                true => node.insert(slot, key, value),
                false => node.set_total(slot, node.child(slot).total + 1),
            });
        }
        let growth = match position {
            0 => Growth::AtStart,
            _ if position == self.len() => Growth::AtEnd,
            _ => Growth::Within,
        };
        self.contents.length.set(self.len() + 1);
        self.split_along(&path, growth);
        Ok(())
    }

    /// Gives the entry at a position another value.
    pub(super) async fn set(&self, position: u64, value: &[u8]) -> Result<()> {
        assert!(position < self.len(), "commands keep within a collection");
        self.begin_change().await?;
        let value = self.store(value).await?;
        let path = self.descend(position, None).await?;
        let &(page, slot) = path.last().expect("there is a root");
        self.forget(self.node(page).entry(slot).1);
        self.edit(page, |leaf| leaf.replace(slot, value));
        self.split_along(&path, Growth::Within);
        Ok(())
    }

    fn split_along(&self, path: &Path, growth: Growth) {
        for &(parent, slot) in path.iter().rev().skip(1) {
            self.split_child(parent, slot, growth);
        }
        // Members that are in no order stay in one leaf until they are indexed.
        while self.is_ordered() && is_overgrown(&self.node(ROOT), INLINE_BYTES) {
            let height = self.node(ROOT).height() + 1;
            let old = self.edit(ROOT, |root| std::mem::replace(root, Node::new(height)));
            let child = Child { total: old.total(), page: self.add_node(old) };
            self.edit(ROOT, |root| root.insert_child(0, &[], child));
            self.split_child(ROOT, 0, growth);
        }
    }

    /// Cuts a child into as many nodes as it takes.
    fn split_child(&self, parent: u64, slot: usize, growth: Growth) {
        let mut slots = slot..slot + 1;
        while !slots.is_empty() {
            let (slot, page) = (slots.start, self.node(parent).child(slots.start).page);
            if !is_overgrown(&self.node(page), NODE_BYTES) {
                slots.start += 1;
                continue;
            }
            let upper = self.edit(page, |node| node.split_off(split_point(node, growth)));
            let lower = self.node(page);
            let separator = match lower.is_leaf() {
                true => shortest_above(lower.key(lower.count() - 1), upper.key(0)).to_vec(),
                false => upper.key(0).to_vec(),
            };
            let child = Child { total: upper.total(), page: self.add_node(upper) };
            self.edit(parent, |parent| {
                parent.set_total(slot, lower.total());
                parent.insert_child(slot + 1, &separator, child);
            });
            slots.end += 1;
        }
    }
}

/// Each part of a split branch has two children at least, so that the tree stays shallow however
/// long its keys are.
fn fewest_entries(node: &Node) -> usize {
    if node.is_leaf() { 1 } else { 2 }
}

fn is_overgrown(node: &Node, leaf_bytes: usize) -> bool {
    node.size() > if node.is_leaf() { leaf_bytes } else { NODE_BYTES }
        && node.count() >= 2 * fewest_entries(node)
}

fn split_point(node: &Node, growth: Growth) -> usize {
    let slot = match growth {
        Growth::AtStart => node.count_within(node.size() - NODE_BYTES) + 1,
        Growth::Within => node.count_within(node.size() / 2),
        Growth::AtEnd => node.count_within(NODE_BYTES),
    };
    slot.clamp(fewest_entries(node), node.count() - fewest_entries(node))
}

/// The shortest start of `upper` that is above `lower`.
fn shortest_above<'k>(lower: &[u8], upper: &'k [u8]) -> &'k [u8] {
    let shared = lower.iter().zip(upper).take_while(|(a, b)| a == b).count();
    &upper[..upper.len().min(shared + 1)]
}
