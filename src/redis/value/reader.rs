//! Going through a range of a tree's entries, reading its leaves ahead.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use futures_util::future::try_join_all;

use super::node::{Node, Stored};
use super::pages::ROOT;
use super::{Order, Value};
use crate::redis::error::Result;

/// The most nodes that one command reads at a time.
pub const NODES_AT_ONCE: usize = 32;

pub struct Reader<'a> {
    value: Value<'a>,
    order: Order,
    /// The positions whose leaves have not been read.
    unread: Range<u64>,
    leaf: Rc<Node>,
    /// What is left of `leaf`.
    slots: Range<usize>,
    ahead: VecDeque<(Rc<Node>, Range<usize>)>,
    /// How many leaves to read next. It starts small, for callers that stop early.
    reach: usize,
    long_value: Vec<u8>,
}

impl<'a> Value<'a> {
    pub(super) fn read(&self, range: Range<u64>, order: Order) -> Reader<'a> {
        assert!(range.is_empty() || range.end <= self.len(), "commands keep within a collection");
        let leaf = self.node(ROOT);
        let (unread, slots) = match leaf.is_leaf() {
            true => (0..0, range.start as usize..range.end as usize),
            false => (range, 0..0),
        };
        let (ahead, long_value) = Default::default();
        Reader { value: self.clone(), order, unread, leaf, slots, ahead, reach: 4, long_value }
    }
}

impl Reader<'_> {
    /// The next key and value.
    pub async fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        let Some(slot) = self.advance().await? else { return Ok(None) };
        Ok(Some(match self.leaf.entry(slot) {
            (key, Stored::Here(value)) => (key, value),
            (key, apart) => {
                Box::pin(self.value.read_into(apart, &mut self.long_value)).await?;
                (key, &self.long_value)
            }
        }))
    }

    /// The next key, without reading its value.
    pub async fn next_key(&mut self) -> Result<Option<&[u8]>> {
        Ok(self.advance().await?.map(|slot| self.leaf.key(slot)))
    }

    async fn advance(&mut self) -> Result<Option<usize>> {
        self.value.pager.step().await?;
        if self.slots.is_empty() {
            if self.ahead.is_empty() && !self.unread.is_empty() {
                Box::pin(self.read_ahead()).await?;
            }
            let Some(next) = self.ahead.pop_front() else { return Ok(None) };
            (self.leaf, self.slots) = next;
        }
        Ok(if self.order == Order::Forward { self.slots.next() } else { self.slots.next_back() })
    }

    /// Reads the next few leaves that have one parent.
    async fn read_ahead(&mut self) -> Result<()> {
        let (value, is_forward) = (&self.value, self.order == Order::Forward);
        let mut position = if is_forward { self.unread.start } else { self.unread.end - 1 };
        let mut branch = value.node(ROOT);
        let mut slot;
        value.begin_step().await?;
        loop {
            (slot, position) = branch.slot_of(position);
            if branch.height() == 1 {
                break;
            }
            branch = value.load(branch.child(slot).page).await?;
        }
        let mut wanted = Vec::new();
        // Of the first leaf, only the part from `position` on, or up to it.
        let mut edge = Some(position);
        while wanted.len() < self.reach && !self.unread.is_empty() && slot < branch.count() {
            let (child, left) = (branch.child(slot), self.unread.end - self.unread.start);
            let part = if is_forward {
                let start = edge.take().unwrap_or(0);
                start..child.total.min(start + left)
            } else {
                let end = edge.take().map_or(child.total, |last| last + 1);
                end.saturating_sub(left)..end
            };
            match is_forward {
                true => self.unread.start += part.end - part.start,
                false => self.unread.end -= part.end - part.start,
            }
            wanted.push((child.page, part.start as usize..part.end as usize));
            slot = if is_forward { slot + 1 } else { slot.wrapping_sub(1) };
        }
        // A lone leaf is often changed next. Keeping many would only take memory.
        let is_lone = wanted.len() == 1;
        let read = async |(page, slots)| {
            let leaf = if is_lone { value.load(page).await } else { value.peek(page).await };
            leaf.map(|leaf| (leaf, slots))
        };
        self.ahead = try_join_all(wanted.into_iter().map(read)).await?.into();
        self.reach = NODES_AT_ONCE.min(self.reach * 4);
        Ok(())
    }
}
