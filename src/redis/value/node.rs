//! A node of a collection's tree: packed entries, edited in place.

use std::ops::Range;

use smallvec::SmallVec;

use crate::record::varint;

/// The bytes of each of the two numbers that describe a child.
const NUMBER_BYTES: usize = 5;
const NUMBER_BITS: usize = 8 * NUMBER_BYTES;
/// A node below this size gives the ends of its entries in two bytes each, and others in four.
const NARROW_BYTES: usize = 1 << 16;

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
        let both = u128::from(self.page) | u128::from(self.total) << NUMBER_BITS;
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

    /// Trusts the entries, since the record's checksum has been verified.
    pub fn decode(stored: &[u8]) -> Option<Self> {
        match stored.len() {
            ..NARROW_BYTES => Self::decode_with(stored, |end| u16::from_le_bytes(end).into()),
            _ => Self::decode_with(stored, u32::from_le_bytes),
        }
    }

    fn decode_with<const N: usize>(stored: &[u8], end: impl Fn([u8; N]) -> u32) -> Option<Self> {
        let (bytes, ends) = stored.split_at_checked(end(*stored.last_chunk()?) as usize)?;
        let (ends, []) = ends.as_chunks() else { return None };
        let mut bounds = Vec::with_capacity(ends.len() + 2);
        bounds.push(1);
        bounds.extend(ends.iter().map(|it| end(*it)));
        bounds.is_sorted().then(|| Self { bytes: bytes.to_vec(), bounds })
    }

    /// Its stored form: its height and entries, and then where each entry ends.
    pub fn encode(&self) -> (&[u8], Vec<u8>) {
        let ends = self.bounds[1..].iter();
        let ends = match self.size() {
            ..NARROW_BYTES => ends.flat_map(|end| (*end as u16).to_le_bytes()).collect(),
            _ => ends.flat_map(|end| end.to_le_bytes()).collect(),
        };
        (&self.bytes, ends)
    }

    /// The length of its stored form, counting two bytes for each end.
    pub fn size(&self) -> usize {
        self.bytes.len() + 2 * self.count()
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
        if self.is_leaf() { slot as u64 } else { self.totals().take(slot).sum() }
    }

    /// That of each child.
    fn totals(&self) -> impl Iterator<Item = u64> {
        self.bounds[1..].iter().map(|end| self.word_before(*end as usize) >> (64 - NUMBER_BITS))
    }

    fn word_before(&self, end: usize) -> u64 {
        self.bytes[..end].last_chunk().map_or(0, |word| u64::from_le_bytes(*word))
    }

    pub fn entry(&self, slot: usize) -> (&[u8], Stored<'_>) {
        let (key, is_run, mut value) = self.parts(slot);
        if !is_run {
            return (key, Stored::Here(value));
        }
        let [first_page, bytes] = [(); 2].map(|()| varint::take(&mut value).unwrap_or(0));
        (key, Stored::Apart(Run { first_page, bytes }))
    }

    pub fn key(&self, slot: usize) -> &[u8] {
        self.parts(slot).0
    }

    #[inline]
    fn parts(&self, slot: usize) -> (&[u8], bool, &[u8]) {
        let mut entry = &self.bytes[self.start(slot)..self.start(slot + 1)];
        let length = varint::take(&mut entry).unwrap_or(0) as usize;
        let (key, value) = entry.split_at_checked(length >> 1).unwrap_or_default();
        (key, length & 1 == 1, value)
    }

    pub fn child(&self, slot: usize) -> Child {
        let end = self.start(slot + 1);
        let page = self.word_before(end - 2) & ((1 << NUMBER_BITS) - 1);
        Child { page, total: self.word_before(end) >> (64 - NUMBER_BITS) }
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
        for (slot, total) in self.totals().take(self.count() - 1).enumerate() {
            match position.checked_sub(total) {
                Some(rest) => position = rest,
                None => return (slot, position),
            }
        }
        (self.count() - 1, position)
    }

    /// The slot of the child that would have a key.
    pub fn slot_for(&self, key: &[u8]) -> usize {
        self.partition_point(1, |separator| separator <= key) - 1
    }

    /// The first slot from `first` on whose key fails a test that the keys before it pass.
    pub fn partition_point(&self, first: usize, is_before: impl Fn(&[u8]) -> bool) -> usize {
        first_failing(first..self.count(), |slot| is_before(self.key(slot)))
    }

    pub fn insert(&mut self, slot: usize, key: &[u8], value: Stored<'_>) {
        let (start, end) = (self.start(slot), self.bytes.len());
        varint::put(&mut self.bytes, (key.len() as u64) << 1 | u64::from(value.run().is_some()));
        self.bytes.extend_from_slice(key);
        match value {
            Stored::Here(bytes) => self.bytes.extend_from_slice(bytes),
            Stored::Apart(run) => {
                [run.first_page, run.bytes].iter().for_each(|it| varint::put(&mut self.bytes, *it));
            }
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

    /// How many of its first entries have at most this [`size`](Self::size).
    pub fn count_within(&self, size: usize) -> usize {
        first_failing(0..self.count(), |slot| self.start(slot + 1) + 2 * (slot + 1) <= size)
    }

    fn start(&self, slot: usize) -> usize {
        self.bounds[slot] as usize
    }

    fn child_bytes(&self, slot: usize) -> Range<usize> {
        self.start(slot + 1) - 2 * NUMBER_BYTES..self.start(slot + 1)
    }
}

/// A binary search among slots.
fn first_failing(mut slots: Range<usize>, passes: impl Fn(usize) -> bool) -> usize {
    while !slots.is_empty() {
        let middle = slots.start.midpoint(slots.end);
        slots = if passes(middle) { middle + 1..slots.end } else { slots.start..middle };
    }
    slots.start
}
