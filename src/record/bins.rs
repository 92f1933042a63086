//! A record's value as a run of named, typed bins.

use super::{Malformed, RecordWriter, varint};

/// The most bytes that a bin takes beyond its name and data.
pub const MAX_OVERHEAD_BYTES: usize = 6;

/// One named value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bin<'a> {
    /// Its name.
    pub name: &'a [u8],
    /// Its Aerospike particle type.
    pub particle: u8,
    /// Its bytes, as the Aerospike protocol carries them.
    pub data: &'a [u8],
}

/// The bins of a record's value, in the order they were written.
pub fn iter(mut value: &[u8]) -> impl Iterator<Item = Result<Bin<'_>, Malformed>> {
    std::iter::from_fn(move || {
        (!value.is_empty()).then(|| take(&mut value).ok_or(Malformed).inspect_err(|_| value = &[]))
    })
}

fn take<'a>(input: &mut &'a [u8]) -> Option<Bin<'a>> {
    let name = varint::take_bytes(input)?;
    let particle = *input.split_off_first()?;
    Some(Bin { name, particle, data: varint::take_bytes(input)? })
}

impl RecordWriter {
    /// Starts a bin, whose `data_bytes` of data the caller adds next with [`extend`](Self::extend).
    pub fn start_bin(&mut self, name: &[u8], particle: u8, data_bytes: usize) {
        self.extend_varint(name.len() as u64);
        self.extend(name);
        self.extend(&[particle]);
        self.extend_varint(data_bytes as u64);
    }
}
