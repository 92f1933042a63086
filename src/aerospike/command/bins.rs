//! A record's bins while a command works on them.
//!
//! Values stay where they are, in the stored record or in the request, until they are copied once
//! into the new record. So a command costs time in proportion to its size and the record's.

use std::collections::{HashMap, VecDeque};

use smallvec::SmallVec;

use super::require;
use crate::aerospike::value;
use crate::aerospike::wire::{Op, ResultCode, op, particle};
use crate::record::{self, Header, OwnedRecord, RecordWriter};

const MAX_BINS: usize = 32_767;
/// After this many searches, a hash table costs less than more of them.
const MAX_LINEAR_SEARCHES: usize = 16;

pub struct Bin<'a> {
    pub name: &'a [u8],
    /// Null for a bin that the command has removed.
    pub particle: u8,
    pub value: Value<'a>,
}

impl<'a> From<record::bins::Bin<'a>> for Bin<'a> {
    fn from(bin: record::bins::Bin<'a>) -> Self {
        Self { name: bin.name, particle: bin.particle, value: Value::Whole(bin.data) }
    }
}

impl<'a> Bin<'a> {
    fn exists(&self) -> bool {
        self.particle != particle::NULL
    }

    /// Applies an add, an append or a prepend.
    fn combine(&mut self, op: &Op<'a>) -> Result<(), ResultCode> {
        require(self.particle == op.particle, ResultCode::BIN_TYPE)?;
        if op.kind == op::ADD {
            let (stored, sent) = (self.value.number(), op.data.try_into().ok());
            let sum = stored.zip(sent).and_then(|(stored, sent)| add(op.particle, stored, sent));
            self.value = Value::Number(sum.ok_or(ResultCode::BIN_TYPE)?);
        } else {
            require(value::is_byte_string(op.particle), ResultCode::BIN_TYPE)?;
            self.value.join(op.data, op.kind == op::PREPEND);
        }
        Ok(())
    }
}

fn add(kind: u8, a: [u8; 8], b: [u8; 8]) -> Option<[u8; 8]> {
    match kind {
        particle::INTEGER => {
            Some(i64::from_be_bytes(a).wrapping_add(i64::from_be_bytes(b)).to_be_bytes())
        }
        particle::FLOAT => Some((f64::from_be_bytes(a) + f64::from_be_bytes(b)).to_be_bytes()),
        _ => None,
    }
}

pub enum Value<'a> {
    Whole(&'a [u8]),
    Number([u8; 8]),
    Pieces(VecDeque<&'a [u8]>),
}

impl<'a> Value<'a> {
    pub fn len(&self) -> usize {
        let mut length = 0;
        self.for_each_piece(|piece| length += piece.len());
        length
    }

    pub fn for_each_piece(&self, mut visit: impl FnMut(&[u8])) {
        match self {
            Self::Whole(bytes) => visit(bytes),
            Self::Number(bytes) => visit(bytes),
            Self::Pieces(pieces) => pieces.iter().for_each(|piece| visit(piece)),
        }
    }

    fn number(&self) -> Option<[u8; 8]> {
        match *self {
            Self::Whole(bytes) => bytes.try_into().ok(),
            Self::Number(bytes) => Some(bytes),
            Self::Pieces(_) => None,
        }
    }

    fn join(&mut self, piece: &'a [u8], in_front: bool) {
        if let Self::Whole(bytes) = *self {
            *self = Self::Pieces([bytes].into());
        }
        // Without empty pieces, the limit on a reply's size also limits the work of reading them.
        if let Self::Pieces(pieces) = self
            && !piece.is_empty()
        {
            if in_front { pieces.push_front(piece) } else { pieces.push_back(piece) }
        }
    }
}

#[derive(Default)]
pub struct Bins<'a> {
    bins: SmallVec<[Bin<'a>; 8]>,
    searches: usize,
    positions: Option<HashMap<&'a [u8], usize>>,
}

impl<'a> Bins<'a> {
    /// Starts from the value of a stored record.
    pub fn load(&mut self, value: &'a [u8]) -> Result<(), ResultCode> {
        for bin in record::bins::iter(value) {
            self.push(bin?.into());
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Bin<'a>> {
        self.bins.iter().filter(|bin| bin.exists())
    }

    pub fn get(&mut self, name: &[u8]) -> Option<&Bin<'a>> {
        self.position(name).map(|at| &self.bins[at]).filter(|bin| bin.exists())
    }

    /// Applies a write, an add, an append or a prepend. Any of them creates a bin that is absent.
    pub fn apply(&mut self, op: &Op<'a>) -> Result<(), ResultCode> {
        let sent = Bin { name: op.name, particle: op.particle, value: Value::Whole(op.data) };
        match self.position(op.name).map(|at| &mut self.bins[at]) {
            Some(bin) if op.kind != op::WRITE && bin.exists() => bin.combine(op)?,
            Some(bin) => *bin = sent,
            None => self.push(sent),
        }
        Ok(())
    }

    /// The record that holds these bins, or `None` if there are none.
    pub fn encode(
        &self,
        header: &Header<'_>,
        key: Option<&[u8]>,
    ) -> Result<Option<OwnedRecord>, ResultCode> {
        let (count, bytes) = self.iter().fold((0, 0), |(count, bytes), bin| {
            (count + 1, bytes + record::bins::MAX_OVERHEAD_BYTES + bin.name.len() + bin.value.len())
        });
        if count == 0 {
            return Ok(None);
        }
        require(count <= MAX_BINS, ResultCode::PARAMETER)?;
        let mut writer = RecordWriter::new(header, key, bytes);
        for bin in self.iter() {
            writer.start_bin(bin.name, bin.particle, bin.value.len());
            bin.value.for_each_piece(|piece| writer.extend(piece));
        }
        Ok(Some(writer.finish()?))
    }

    fn push(&mut self, bin: Bin<'a>) {
        if let Some(positions) = &mut self.positions {
            positions.insert(bin.name, self.bins.len());
        }
        self.bins.push(bin);
    }

    fn position(&mut self, name: &[u8]) -> Option<usize> {
        self.searches += 1;
        if self.searches <= MAX_LINEAR_SEARCHES {
            return self.bins.iter().position(|bin| bin.name == name);
        }
        let index = || self.bins.iter().map(|bin| bin.name).zip(0..).collect();
        self.positions.get_or_insert_with(index).get(name).copied()
    }
}
