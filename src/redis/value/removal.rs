//! Removing a range of entries from a tree, and giving back the pages that frees.

use std::ops::Range;
use std::rc::Rc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::contents::Contents;
use super::node::Node;
use super::pages::ROOT;
use super::reader::NODES_AT_ONCE;
use super::tree::NODE_BYTES;
use super::{Order, Value};
use crate::redis::error::Result;

/// When no more than one entry in this many is kept, copying those costs less than a tombstone for
/// each page of the others.
const FEW_KEPT_ONE_IN: u64 = 16;
const MANY_PAGES: u64 = 64;

impl Value<'_> {
    pub(super) async fn remove(&self, range: Range<u64>) -> Result<()> {
        assert!(range.end <= self.len(), "commands keep within a collection");
        if range.is_empty() {
            return Ok(());
        }
        self.begin_change().await?;
        let (length, kept) = (self.len(), self.len() - (range.end - range.start));
        if kept == 0 || (kept <= length / FEW_KEPT_ONE_IN && self.is_worth_rebuilding()) {
            let old = self.take();
            for kept in [0..range.start, range.end..length] {
                Box::pin(self.append_from(&old, kept)).await?;
            }
            return Ok(());
        }
        // A queue's ends empty by themselves, so merging there would only cost reads.
        let is_at_an_end = range.start == 0 || range.end == length;
        self.remove_below(ROOT, range, is_at_an_end).await?;
        self.contents.length.set(kept);
        while let Some(only) = only_child(&self.node(ROOT)) {
            let node = self.load(only).await?;
            self.free(only, node.size() as u64);
            self.edit(ROOT, |root| *root = Rc::unwrap_or_clone(node));
        }
        Ok(())
    }

    /// A copy needs room before the old pages give any, and a kept run could be most of it.
    pub(super) fn is_worth_rebuilding(&self) -> bool {
        let (pages, store) = (self.contents.pages.borrow(), self.pager.transaction.store());
        let (space, copy_bytes) = (store.space(), pages.stored_bytes() / 2);
        pages.count() > MANY_PAGES
            && pages.runs == 0
            && space.used + copy_bytes < space.limit
            && !store.is_short_of_room()
    }

    /// Leaves it empty, and returns what it was. The old pages go with their anchor.
    pub(super) fn take(&self) -> Self {
        let (contents, old) = (&self.contents, Contents::empty(self.kind(), self.contents.owner));
        old.body.swap(&contents.body);
        old.pages.swap(&contents.pages);
        old.length.swap(&contents.length);
        old.salt.set(contents.salt.get());
        Self { contents: Rc::new(old), pager: self.pager }
    }

    /// Appends a range of another tree's entries.
    pub(super) async fn append_from(&self, source: &Self, range: Range<u64>) -> Result<()> {
        let mut entries = source.read(range, Order::Forward);
        while let Some((key, value)) = entries.next().await? {
            self.insert(self.len(), key, value).await?;
        }
        Ok(())
    }

    /// Removes some, and not all, of the entries at and below a node.
    async fn remove_below(&self, page: u64, range: Range<u64>, is_at_an_end: bool) -> Result<()> {
        let node = self.load(page).await?;
        if node.is_leaf() {
            let slots = range.start as usize..range.end as usize;
            self.forget_values(&node, slots.clone());
            drop(node);
            self.edit(page, |leaf| leaf.remove(slots));
            return Ok(());
        }
        let ((first, start), (last, end)) =
            (node.slot_of(range.start), node.slot_of(range.end - 1));
        let (mut emptied, mut shortened) = (first..last + 1, Vec::new());
        for slot in [first, last].into_iter().take(1 + usize::from(last > first)) {
            let child = node.child(slot);
            let part = if slot == first { start } else { 0 }..if slot == last {
                end + 1
            } else {
                child.total
            };
            if part != (0..child.total) {
                shortened.push((slot, child.total - (part.end - part.start)));
                emptied = if slot == first { slot + 1..emptied.end } else { emptied.start..slot };
                Box::pin(self.remove_below(child.page, part, is_at_an_end)).await?;
            }
        }
        if !emptied.is_empty() {
            Box::pin(self.discard(&node, emptied.clone())).await?;
        }
        drop(node);
        self.edit(page, |branch| {
            shortened.iter().for_each(|(slot, total)| branch.set_total(*slot, *total));
            branch.remove(emptied.clone());
        });
        if !is_at_an_end || self.node(page).count() == 2 {
            for &(slot, _) in shortened.iter().rev() {
                let slot = if slot == first { slot } else { emptied.start };
                Box::pin(self.merge_if_small(page, slot)).await?;
            }
        }
        Ok(())
    }

    /// Frees all the pages below some slots of a branch.
    async fn discard(&self, branch: &Node, slots: Range<usize>) -> Result<()> {
        let pages = slots.map(|slot| branch.child(slot).page);
        let reads =
            stream::iter(pages).map(async |page| self.peek(page).await.map(|it| (page, it)));
        let mut reads = reads.buffer_unordered(NODES_AT_ONCE);
        while let Some((page, node)) = reads.try_next().await? {
            self.pager.step().await?;
            match node.is_leaf() {
                true => self.forget_values(&node, 0..node.count()),
                false => Box::pin(self.discard(&node, 0..node.count())).await?,
            }
            self.free(page, node.size() as u64);
        }
        Ok(())
    }

    fn forget_values(&self, leaf: &Node, slots: Range<usize>) {
        if self.contents.pages.borrow().runs > 0 {
            slots.for_each(|slot| self.forget(leaf.entry(slot).1));
        }
    }

    /// Joins a child that is under a quarter full with a neighbour, if they fit in one node.
    async fn merge_if_small(&self, parent: u64, slot: usize) -> Result<()> {
        let branch = self.node(parent);
        let is_small = |node: &Node| node.size() < NODE_BYTES / 4 || only_child(node).is_some();
        if !is_small(&*self.load(branch.child(slot).page).await?) {
            return Ok(());
        }
        for right in [slot, slot + 1].into_iter().filter(|it| (1..branch.count()).contains(it)) {
            let (left_child, right_child) = (branch.child(right - 1), branch.child(right));
            let upper = self.load(right_child.page).await?;
            let (lower_bytes, separator) =
                (self.load(left_child.page).await?.size(), branch.key(right));
            if lower_bytes + upper.size() + separator.len() > NODE_BYTES {
                continue;
            }
            self.edit(left_child.page, |lower| match lower.is_leaf() {
                true => lower.extend(&upper, 0),
                false => {
                    lower.insert_child(lower.count(), separator, upper.child(0));
                    lower.extend(&upper, 1);
                }
            });
            self.free(right_child.page, upper.size() as u64);
            self.edit(parent, |parent| {
                parent.set_total(right - 1, left_child.total + right_child.total);
                parent.remove(right..right + 1);
            });
            break;
        }
        Ok(())
    }
}

fn only_child(node: &Node) -> Option<u64> {
    (!node.is_leaf() && node.count() == 1).then(|| node.child(0).page)
}
