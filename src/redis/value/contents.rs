//! A key's value as one transaction has it, and the root record that it is stored as.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::Kind;
use super::node::Node;
use super::pages::{Pages, record_of};
use crate::engine::Loaded;
use crate::record::{CollectionId, Digest, Header, OwnedRecord, varint};

/// What the index tells of a value without a read. A root has it where others have a generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    pub kind: Kind,
    pub has_pages: bool,
    /// A hash, set or sorted set that has outgrown linear search.
    is_indexed: bool,
}

const KINDS: [Kind; 5] = [Kind::String, Kind::List, Kind::Hash, Kind::Set, Kind::SortedSet];
const HAS_PAGES: u16 = 16;
const IS_INDEXED: u16 = 32;

impl Tag {
    pub fn decode(generation: u16) -> Option<Self> {
        let kind = *KINDS.get(usize::from(generation & !(HAS_PAGES | IS_INDEXED)))?;
        let has = |flag| generation & flag != 0;
        Some(Self { kind, has_pages: has(HAS_PAGES), is_indexed: has(IS_INDEXED) })
    }

    fn encode(self) -> u16 {
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        self.kind as u16 | flag(HAS_PAGES, self.has_pages) | flag(IS_INDEXED, self.is_indexed)
    }
}

/// The part of a value that is in its root.
pub enum Body {
    /// A short string that has not been changed, left where it was read to.
    Loaded(Loaded),
    Short(Vec<u8>),
    /// The length of a string that is a run of pages from page 1.
    Long(u64),
    Tree(Rc<Node>),
}

pub struct Contents {
    pub kind: Kind,
    /// Its pages go in this key's partition.
    pub(super) owner: Digest,
    pub(super) body: RefCell<Body>,
    pub(super) pages: RefCell<Pages>,
    /// The entries of a tree.
    pub(super) length: Cell<u64>,
    /// Orders the members of an indexed collection. Random, so that users cannot pick collisions.
    pub(super) salt: Cell<Option<u64>>,
    /// How many times it has been changed.
    pub(super) changes: Cell<u64>,
}

impl Contents {
    pub fn empty(kind: Kind, owner: Digest) -> Self {
        match kind {
            Kind::String => Self::new(kind, owner, Body::Short(Vec::new())),
            _ => Self::new(kind, owner, Body::Tree(Rc::new(Node::new(0)))),
        }
    }

    pub(super) fn new(kind: Kind, owner: Digest, body: Body) -> Self {
        let length = Cell::new(if let Body::Tree(root) = &body { root.total() } else { 0 });
        let (pages, salt, changes) = Default::default();
        Self { kind, owner, body: RefCell::new(body), pages, length, salt, changes }
    }

    /// `None` if the record is not a root.
    pub fn decode(loaded: Loaded) -> Option<Self> {
        let record = loaded.record();
        let (tag, owner) = (Tag::decode(record.header.generation)?, record.header.digest);
        let mut rest = record.value;
        let pages = if tag.has_pages { Pages::decode(&mut rest)? } else { Pages::default() };
        let salt = if tag.is_indexed { Some(varint::take(&mut rest)?) } else { None };
        let body = match tag.kind {
            Kind::String if tag.has_pages => Body::Long(varint::take(&mut rest)?),
            Kind::String => Body::Loaded(loaded),
            _ => Body::Tree(Rc::new(Node::decode(rest)?)),
        };
        Some(Self { pages: pages.into(), salt: salt.into(), ..Self::new(tag.kind, owner, body) })
    }

    /// Its root, with the digest, times and set of `header`.
    pub fn encode(&self, header: Header<'_>, key: &[u8]) -> OwnedRecord {
        let (pages, body, mut front) = (self.pages.borrow(), self.body.borrow(), Vec::new());
        let (has_pages, is_indexed) = (pages.collection().is_some(), self.salt.get().is_some());
        pages.encode(&mut front);
        self.salt.get().into_iter().for_each(|salt| varint::put(&mut front, salt));
        let mut ends = Vec::new();
        let rest = match &*body {
            Body::Loaded(loaded) => loaded.value(),
            Body::Short(bytes) => bytes,
            Body::Tree(root) => {
                let entries;
                (entries, ends) = root.encode();
                entries
            }
            Body::Long(length) => {
                varint::put(&mut front, *length);
                &[]
            }
        };
        let generation = Tag { kind: self.kind, has_pages, is_indexed }.encode();
        let header = Header { generation, ..header };
        record_of(&header, Some(key), &[&front, rest, &ends])
    }

    /// The pages that it owns, if any.
    pub fn collection(&self) -> Option<CollectionId> {
        self.pages.borrow().collection()
    }

    /// An empty collection is no value at all.
    pub fn exists(&self) -> bool {
        self.kind == Kind::String || self.length.get() > 0
    }

    /// Goes up with each change.
    pub fn changes(&self) -> u64 {
        self.changes.get()
    }

    /// Roughly what it takes on a device, without its key.
    pub fn stored_bytes(&self) -> u64 {
        self.root_bytes() as u64 + self.pages.borrow().stored_bytes()
    }

    pub fn root_bytes(&self) -> usize {
        match &*self.body.borrow() {
            Body::Loaded(loaded) => loaded.value().len(),
            Body::Short(bytes) => bytes.len(),
            Body::Long(_) => 0,
            Body::Tree(root) => root.size(),
        }
    }
}
