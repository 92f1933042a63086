//! Reading a value's pages, and buffering the changes to them until the commit.

use std::rc::Rc;

use foldhash::HashMap;

use super::Value;
use super::contents::Body;
use super::node::Node;
use super::pager::DAMAGED;
use crate::engine::Loaded;
use crate::record::{CollectionId, Digest, Header, OwnedRecord, PAGE_SET, RecordWriter, varint};
use crate::redis::error::Result;

/// Stands for the node in the root record. The real page 0 is the anchor.
pub const ROOT: u64 = 0;
/// How much of one value is kept at hand after being read.
const CLEAN_BYTES: usize = 1 << 20;
/// A new collection's pages are written ahead of its root once there are so many bytes of them.
const SPILL_BYTES: usize = 16 << 20;
/// Members may land all over an indexed one, and after a spill each then reads its leaf back.
const INDEXED_SPILL_BYTES: usize = 768 << 20;
/// What a page costs besides its contents, in memory and on a device.
const OVERHEAD_BYTES: usize = 64;

enum Change {
    Node(Rc<Node>),
    Piece(Vec<u8>),
    Removed,
}

impl Change {
    fn weight(&self) -> usize {
        OVERHEAD_BYTES
            + match self {
                Self::Node(node) => node.size(),
                Self::Piece(bytes) => bytes.len(),
                Self::Removed => 0,
            }
    }
}

#[derive(Default)]
pub struct Pages {
    id: Option<CollectionId>,
    /// The highest number that has been used. None is used twice.
    last: u64,
    count: u64,
    /// The bytes in nodes and the length of runs.
    pub(super) bytes: u64,
    /// How many values are runs.
    pub(super) runs: u64,
    /// No root on a device names it, so what is written under its id is seen by no one.
    is_new: bool,
    clean: HashMap<u64, Rc<Node>>,
    clean_bytes: usize,
    changed: HashMap<u64, Change>,
    changed_bytes: usize,
}

impl Pages {
    pub fn decode(input: &mut &[u8]) -> Option<Self> {
        let id = Some(CollectionId(input.split_off(..size_of::<CollectionId>())?.try_into().ok()?));
        let [last, count, bytes, runs] = [(); 4].map(|()| varint::take(input));
        Some(Self { id, last: last?, count: count?, bytes: bytes?, runs: runs?, ..Self::default() })
    }

    /// Writes nothing if there are no pages.
    pub fn encode(&self, out: &mut Vec<u8>) {
        if let Some(id) = self.collection() {
            out.extend_from_slice(&id.0);
            for number in [self.last, self.count, self.bytes, self.runs] {
                varint::put(out, number);
            }
        }
    }

    pub fn collection(&self) -> Option<CollectionId> {
        self.id.filter(|_| self.count > 0)
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn stored_bytes(&self) -> u64 {
        self.bytes + self.count * OVERHEAD_BYTES as u64
    }
}

/// A page that is part of a run.
pub enum Piece {
    Stored(Loaded),
    Changed(Vec<u8>),
}

impl Piece {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Stored(loaded) => loaded.value(),
            Self::Changed(bytes) => bytes,
        }
    }
}

/// A page or an anchor.
pub fn page_record(digest: Digest, expires_ms: Option<u64>, parts: &[&[u8]]) -> OwnedRecord {
    record_of(
        &Header { digest, generation: 0, updated_ms: 0, expires_ms, set: PAGE_SET },
        None,
        parts,
    )
}

/// A record whose value is `parts`, joined.
pub fn record_of(header: &Header<'_>, key: Option<&[u8]>, parts: &[&[u8]]) -> OwnedRecord {
    let mut writer = RecordWriter::new(header, key, parts.iter().map(|part| part.len()).sum());
    parts.iter().for_each(|part| writer.extend(part));
    writer.finish().expect("keys and members are limited so that a node fits")
}

impl Value<'_> {
    /// A node, kept at hand for [`node`](Self::node) and [`edit`](Self::edit) until the next
    /// [`begin_step`](Self::begin_step).
    pub(super) async fn load(&self, page: u64) -> Result<Rc<Node>> {
        if let Some(node) = self.at_hand(page) {
            return Ok(node);
        }
        let node = Box::pin(self.peek(page)).await?;
        let pages = &mut *self.contents.pages.borrow_mut();
        pages.clean.insert(page, Rc::clone(&node));
        pages.clean_bytes += node.size();
        self.pager.hold(node.size());
        Ok(node)
    }

    /// A node that is wanted only once.
    pub(super) async fn peek(&self, page: u64) -> Result<Rc<Node>> {
        match self.at_hand(page) {
            Some(node) => Ok(node),
            None => Node::decode(self.fetch(page).await?.value()).map(Rc::new).ok_or(DAMAGED),
        }
    }

    pub(super) async fn piece(&self, page: u64) -> Result<Piece> {
        if let Some(Change::Piece(bytes)) = self.contents.pages.borrow().changed.get(&page) {
            return Ok(Piece::Changed(bytes.clone()));
        }
        self.fetch(page).await.map(Piece::Stored)
    }

    async fn fetch(&self, page: u64) -> Result<Loaded> {
        let digest = self.contents.pages.borrow().id.ok_or(DAMAGED)?.page(page);
        let transaction = &self.pager.transaction;
        transaction.load(&digest, &transaction.find(&digest)).await?.ok_or(DAMAGED)
    }

    fn at_hand(&self, page: u64) -> Option<Rc<Node>> {
        if let (ROOT, Body::Tree(root)) = (page, &*self.contents.body.borrow()) {
            return Some(Rc::clone(root));
        }
        let pages = self.contents.pages.borrow();
        match pages.changed.get(&page) {
            Some(Change::Node(node)) => Some(Rc::clone(node)),
            _ => pages.clean.get(&page).cloned(),
        }
    }

    /// The root, or a node that has been loaded.
    pub(super) fn node(&self, page: u64) -> Rc<Node> {
        self.at_hand(page).expect("it was loaded")
    }

    /// Changes the root, or a node that has been loaded.
    pub(super) fn edit<T>(&self, page: u64, change: impl FnOnce(&mut Node) -> T) -> T {
        if let (ROOT, Body::Tree(root)) = (page, &mut *self.contents.body.borrow_mut()) {
            return change(Rc::make_mut(root));
        }
        let mut node = self.node(page);
        let old_bytes = node.size() as u64;
        // Dropping the other reference saves a copy.
        self.replace(page, None);
        let answer = change(Rc::make_mut(&mut node));
        self.resize(old_bytes, node.size() as u64);
        self.replace(page, Some(Change::Node(node)));
        answer
    }

    /// Numbers `count` new pages, and returns the first.
    pub(super) fn allocate(&self, count: u64) -> u64 {
        let pages = &mut *self.contents.pages.borrow_mut();
        if pages.id.is_none() {
            let id = CollectionId::beside(&self.contents.owner);
            self.pager.transaction.pin(id);
            (pages.id, pages.is_new) = (Some(id), true);
        }
        (pages.last, pages.count) = (pages.last + count, pages.count + count);
        pages.last - count + 1
    }

    pub(super) fn add_node(&self, node: Node) -> u64 {
        let page = self.allocate(1);
        self.resize(0, node.size() as u64);
        self.replace(page, Some(Change::Node(Rc::new(node))));
        page
    }

    pub(super) fn put_piece(&self, page: u64, bytes: Vec<u8>) {
        self.replace(page, Some(Change::Piece(bytes)));
    }

    pub(super) fn free(&self, page: u64, bytes: u64) {
        self.resize(bytes, 0);
        self.contents.pages.borrow_mut().count -= 1;
        self.replace(page, Some(Change::Removed));
    }

    pub(super) fn resize(&self, old_bytes: u64, new_bytes: u64) {
        let pages = &mut *self.contents.pages.borrow_mut();
        pages.bytes = (pages.bytes + new_bytes).saturating_sub(old_bytes);
    }

    fn replace(&self, page: u64, change: Option<Change>) {
        let pages = &mut *self.contents.pages.borrow_mut();
        pages.clean.remove(&page);
        let new_weight = change.as_ref().map_or(0, Change::weight);
        let old = match change {
            Some(change) => pages.changed.insert(page, change),
            None => pages.changed.remove(&page),
        };
        let old_weight = old.as_ref().map_or(0, Change::weight);
        pages.changed_bytes = pages.changed_bytes + new_weight - old_weight;
        self.pager.hold(new_weight);
        self.pager.release(old_weight);
    }

    /// Comes before each operation on a tree, and bounds the memory that the last ones left.
    pub(super) async fn begin_step(&self) -> Result<()> {
        let spilled = {
            let pages = &mut *self.contents.pages.borrow_mut();
            // A path of nodes with the longest keys must fit too.
            if pages.clean_bytes > CLEAN_BYTES && pages.clean.len() > 16 {
                pages.clean.clear();
                self.pager.release(std::mem::take(&mut pages.clean_bytes));
            }
            let most = if self.is_indexed() { INDEXED_SPILL_BYTES } else { SPILL_BYTES };
            pages.id.filter(|_| pages.is_new && pages.changed_bytes > most)
        };
        if let Some(id) = spilled {
            let transaction = &self.pager.transaction;
            self.write_pages();
            Box::pin(transaction.commit_ahead(id, self.pager.intent.get())).await?;
        }
        self.pager.step().await
    }

    /// Like [`begin_step`](Self::begin_step), before a change.
    pub(super) async fn begin_change(&self) -> Result<()> {
        self.contents.changes.set(self.contents.changes.get() + 1);
        self.begin_step().await
    }

    /// Adds the changed pages to the transaction's next commit.
    pub fn write_pages(&self) {
        let (pages, transaction) =
            (&mut *self.contents.pages.borrow_mut(), &self.pager.transaction);
        let Some(id) = pages.collection() else { return };
        self.pager.release(std::mem::take(&mut pages.changed_bytes));
        for (page, change) in pages.changed.drain() {
            let digest = id.page(page);
            let found = transaction.find(&digest);
            match change {
                Change::Node(node) => {
                    let (entries, ends) = node.encode();
                    transaction.put(page_record(digest, None, &[entries, &ends]), &found);
                }
                Change::Piece(bytes) => {
                    transaction.put(page_record(digest, None, &[&bytes]), &found)
                }
                Change::Removed => transaction.delete(digest, &found),
            }
        }
    }
}
