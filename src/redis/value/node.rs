//! A node of a collection's tree: packed entries, edited in place.

use std::ops::Range;

use bytes::Buf;
use smallvec::SmallVec;

use crate::record::varint;

/// The bytes of each of the two numbers that describe a child.
const NUMBER_BYTES: usize = 5;

/// Consecutive pages that hold one long value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Run {
    pub first_page: u64,
    pub bytes: u64,
}

/// An entry's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored<'a> {
    Here(&'a [u8]),
    Apart(Run),
}

impl Stored<'_> {
    pub fn len(&self) -> u64 {
        match self {
            Self::Here(bytes) => bytes.len() as u64,
            Self::Apart(run) => run.bytes,
        }
    }

    pub fn run(&self) -> Option<Run> {
        match self {
            Self::Here(_) => None,
            Self::Apart(run) => Some(*run),
        }
    }
}

/// The value of a branch's entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Child {
    pub page: u64,
    /// The entries in the leaves below it.
    pub total: u64,
}

impl Child {
    fn encode(self) -> [u8; 2 * NUMBER_BYTES] {
        let both = u128::from(self.page) | u128::from(self.total) << (8 * NUMBER_BYTES);
        *both.to_le_bytes().first_chunk().expect("it is shorter")
    }
}

/// A leaf's entries are the collection's. A branch has one for each child, whose key is above all
/// those of the child before and at most the child's own. The key of its first means nothing.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its height, then the entries.
    bytes: Vec<u8>,
    /// Where each entry starts, and where the last ends.
    bounds: Vec<u32>,
}

impl Node {
    pub fn new(height: u8) -> Self {
        Self { bytes: vec![height], bounds: vec![1] }
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (&height, mut rest) = bytes.split_first()?;
        let mut bounds = Vec::with_capacity(16 + bytes.len() / 16);
        bounds.push(1);
        while !rest.is_empty() {
            let (_, value) = take_entry(&mut rest)?;
            if height > 0 && !matches!(value, Stored::Here(it) if it.len() == 2 * NUMBER_BYTES) {
                return None;
            }
            bounds.push((bytes.len() - rest.len()) as u32);
        }
        Some(Self { bytes: bytes.to_vec(), bounds })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// 0 for a leaf.
    pub fn height(&self) -> u8 {
        self.bytes[0]
    }

    pub fn is_leaf(&self) -> bool {
        self.height() == 0
    }

    /// Its own entries.
    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The entries in the leaves at and below it.
    pub fn total(&self) -> u64 {
        self.total_before(self.count())
    }

    /// The entries in the leaves at and below the slots before `slot`.
    pub fn total_before(&self, slot: usize) -> u64 {
        if self.is_leaf() { slot as u64 } else { (0..slot).map(|it| self.child(it).total).sum() }
    }

    pub fn entry(&self, slot: usize) -> (&[u8], Stored<'_>) {
        take_entry(&mut &self.bytes[self.start(slot)..]).expect("it was checked")
    }

    pub fn key(&self, slot: usize) -> &[u8] {
        varint::take_bytes(&mut &self.bytes[self.start(slot)..]).expect("it was checked")
    }

    pub fn child(&self, slot: usize) -> Child {
        let mut numbers = &self.bytes[self.child_bytes(slot)];
        Child { page: numbers.get_uint_le(NUMBER_BYTES), total: numbers.get_uint_le(NUMBER_BYTES) }
    }

    pub fn set_total(&mut self, slot: usize, total: u64) {
        let (place, child) = (self.child_bytes(slot), Child { total, ..self.child(slot) });
        self.bytes[place].copy_from_slice(&child.encode());
    }

    /// The slot that leads to the entry at `position`, and that entry's position within it.
    /// The end counts as part of the last.
    pub fn slot_of(&self, mut position: u64) -> (usize, u64) {
        if self.is_leaf() {
            return (position as usize, 0);
        }
        for slot in 0..self.count() - 1 {
            match position.checked_sub(self.child(slot).total) {
                Some(rest) => position = rest,
                None => return (slot, position),
            }
        }
        (self.count() - 1, position)
    }

    /// The first slot from `first` on whose key fails a test that the keys before it pass.
    pub fn partition_point(&self, first: usize, is_before: impl Fn(&[u8]) -> bool) -> usize {
        let key = |start: &u32| varint::take_bytes(&mut &self.bytes[*start as usize..]);
        let starts = &self.bounds[first..self.count()];
        first + starts.partition_point(|start| key(start).is_some_and(&is_before))
    }

    pub fn insert(&mut self, slot: usize, key: &[u8], value: Stored<'_>) {
        let (start, end) = (self.start(slot), self.bytes.len());
        varint::put(&mut self.bytes, key.len() as u64);
        self.bytes.extend_from_slice(key);
        varint::put(&mut self.bytes, value.len() << 1 | u64::from(value.run().is_some()));
        match value {
            Stored::Here(bytes) => self.bytes.extend_from_slice(bytes),
            Stored::Apart(run) => varint::put(&mut self.bytes, run.first_page),
        }
        let added = self.bytes.len() - end;
        self.bytes[start..].rotate_right(added);
        self.bounds.insert(slot, start as u32);
        self.bounds[slot + 1..].iter_mut().for_each(|bound| *bound += added as u32);
    }

    pub fn insert_child(&mut self, slot: usize, key: &[u8], child: Child) {
        self.insert(slot, key, Stored::Here(&child.encode()));
    }

    pub fn remove(&mut self, slots: Range<usize>) {
        let removed = self.bytes.drain(self.start(slots.start)..self.start(slots.end)).len();
        self.bounds.drain(slots.clone());
        self.bounds[slots.start..].iter_mut().for_each(|bound| *bound -= removed as u32);
    }

    pub fn replace(&mut self, slot: usize, value: Stored<'_>) {
        let key = SmallVec::<[u8; 64]>::from_slice(self.key(slot));
        self.remove(slot..slot + 1);
        self.insert(slot, &key, value);
    }

    /// Takes away the entries from `slot` on.
    pub fn split_off(&mut self, slot: usize) -> Self {
        let mut upper = Self::new(self.height());
        upper.extend(self, slot);
        self.remove(slot..self.count());
        upper
    }

    /// Appends the entries of `other` from `first` on.
    pub fn extend(&mut self, other: &Self, first: usize) {
        let (from, to) = (other.bounds[first], self.bytes.len() as u32);
        self.bounds.extend(other.bounds[first + 1..].iter().map(|bound| bound - from + to));
        self.bytes.extend_from_slice(&other.bytes[from as usize..]);
    }

    /// How many entries end within its first `bytes`.
    pub fn count_within(&self, bytes: usize) -> usize {
        self.bounds[1..].partition_point(|end| *end as usize <= bytes)
    }

    fn start(&self, slot: usize) -> usize {
        self.bounds[slot] as usize
    }

    fn child_bytes(&self, slot: usize) -> Range<usize> {
        self.start(slot + 1) - 2 * NUMBER_BYTES..self.start(slot + 1)
    }
}

fn take_entry<'a>(input: &mut &'a [u8]) -> Option<(&'a [u8], Stored<'a>)> {
    let (key, length) = (varint::take_bytes(input)?, varint::take(input)?);
    let value = match length & 1 {
        0 => Stored::Here(input.split_off(..usize::try_from(length >> 1).ok()?)?),
        _ => Stored::Apart(Run { first_page: varint::take(input)?, bytes: length >> 1 }),
    };
    Some((key, value))
}
