//! A frame: the part of one flush that lies in one block.
//!
//! It is a header, a directory of its records, the records, and padding to a page. The directory
//! is what still names a damaged record and finds the next.

use std::ops::Range;

use bytes::{Buf, BufMut};
use crc_fast::{CrcAlgorithm, Digest as Checksum};

use crate::io::PAGE_BYTES;
use crate::record::{Digest, OwnedRecord, Record, checksum};
use crate::storage::index::ALIGNMENT;

const HEADER_BYTES: usize = 56;
/// A record's place in the directory: its digest's prefix and its length.
pub const LISTING_BYTES: usize = 8;

/// What a frame says of its batch and its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Of the block's present incarnation.
    pub stamp: u64,
    /// Orders the batch among all others of the store.
    pub sequence: u64,
    /// The batch before this one in its stream, which was durable before this was written; or 0.
    pub previous: u64,
    /// The store's clock when it was written.
    pub time_ms: u64,
    /// Where in the block the frame starts.
    pub offset: u32,
    /// How many frames the batch has.
    pub frames: u32,
}

/// The size of a frame, worked out as records are added.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    count: usize,
    record_bytes: usize,
}

impl Extent {
    #[must_use]
    pub fn with(self, record_bytes: usize) -> Self {
        let record_bytes = self.record_bytes + record_bytes.next_multiple_of(ALIGNMENT);
        Self { count: self.count + 1, record_bytes }
    }

    #[must_use]
    pub fn without(self, record_bytes: usize) -> Self {
        let record_bytes = self.record_bytes - record_bytes.next_multiple_of(ALIGNMENT);
        Self { count: self.count - 1, record_bytes }
    }

    fn directory_end(self) -> usize {
        HEADER_BYTES + self.count * LISTING_BYTES
    }

    /// Where each of the records starts in the frame, given their lengths.
    pub fn offsets(self) -> impl FnMut(usize) -> usize {
        let mut next = self.directory_end();
        move |record_bytes| {
            let start = next;
            next += record_bytes.next_multiple_of(ALIGNMENT);
            start
        }
    }

    pub fn unpadded(self) -> usize {
        self.directory_end() + self.record_bytes
    }

    /// The space that the frame takes. One with no records is not written.
    pub fn padded(self) -> usize {
        if self.count == 0 { 0 } else { self.unpadded().next_multiple_of(PAGE_BYTES) }
    }
}

/// Fills `out`, which is `extent.padded()` long, with a frame of the records that `extent` counts.
pub fn encode<'a>(
    header: &Header,
    extent: Extent,
    records: impl Iterator<Item = &'a OwnedRecord>,
    out: &mut [u8],
) {
    let (front, mut body) = out.split_at_mut(extent.directory_end());
    let mut directory = &mut front[HEADER_BYTES..];
    let mut sums = Checksum::new(CrcAlgorithm::Crc32Iscsi);
    for record in records.map(OwnedRecord::record) {
        let bytes = record.bytes();
        directory.put_u32_le(record.header.digest.prefix());
        directory.put_u32_le(bytes.len() as u32);
        sums.update(&record.checksum().to_le_bytes());
        body.put_slice(bytes);
        body.put_bytes(0, bytes.len().next_multiple_of(ALIGNMENT) - bytes.len());
    }
    assert_eq!(body.len(), extent.padded() - extent.unpadded(), "the extent counts these records");
    body.fill(0);

    let mut fields = &mut front[4..];
    fields.put_u32_le(extent.count as u32);
    fields.put_u64_le(header.stamp);
    fields.put_u64_le(header.sequence);
    fields.put_u64_le(header.previous);
    fields.put_u64_le(header.time_ms);
    fields.put_u32_le(header.offset);
    fields.put_u32_le(header.frames);
    fields.put_u32_le(extent.record_bytes as u32);
    fields.put_u32_le(sums.finalize() as u32);
    let (mut sum, summed) = front.split_at_mut(4);
    sum.put_u32_le(checksum(summed));
}

/// A frame whose header and directory are intact. Its records may not be.
pub struct Frame<'a> {
    pub header: Header,
    extent: Extent,
    sum_of_sums: u32,
    bytes: &'a [u8],
}

/// One place in a frame's directory.
pub enum Item<'a> {
    /// An intact record, and its offset in the block.
    Intact(Record<'a>, u32),
    /// A record of which only the digest's prefix is known.
    Lost(u32),
}

impl<'a> Frame<'a> {
    /// The frame that was written at `offset` of this incarnation of `block`, if there is one.
    fn parse(block: &'a [u8], offset: u32, stamp: u64) -> Option<Self> {
        let bytes = block.get(offset as usize..)?;
        let mut fields = bytes.get(..HEADER_BYTES)?;
        let (sum, count) = (fields.get_u32_le(), fields.get_u32_le() as usize);
        let header = Header {
            stamp: fields.get_u64_le(),
            sequence: fields.get_u64_le(),
            previous: fields.get_u64_le(),
            time_ms: fields.get_u64_le(),
            offset: fields.get_u32_le(),
            frames: fields.get_u32_le(),
        };
        let extent = Extent { count, record_bytes: fields.get_u32_le() as usize };
        let bytes = bytes.get(..extent.padded())?;
        let intact = (header.stamp, header.offset) == (stamp, offset)
            && checksum(bytes.get(4..extent.directory_end())?) == sum;
        intact.then(|| Self { header, extent, sum_of_sums: fields.get_u32_le(), bytes })
    }

    /// Where in the block the next frame would start.
    pub fn end(&self) -> u32 {
        self.header.offset + self.bytes.len() as u32
    }

    /// Checks the records, and returns an item for each one that the directory lists.
    pub fn items(&self) -> Vec<Item<'a>> {
        let mut sums = Checksum::new(CrcAlgorithm::Crc32Iscsi);
        let mut offset_of_next = self.extent.offsets();
        let item = |(prefix, length)| {
            let start = offset_of_next(length);
            let record = self.bytes.get(start..start + length).map(Record::parse);
            match record {
                Some(Ok(record))
                    if (record.header.digest.prefix(), record.bytes().len())
                        == (prefix, length) =>
                {
                    sums.update(&record.checksum().to_le_bytes());
                    Item::Intact(record, self.header.offset + start as u32)
                }
                _ => Item::Lost(prefix),
            }
        };
        let items: Vec<_> = self.listings().map(item).collect();
        if items.iter().all(Item::is_intact) && sums.finalize() as u32 != self.sum_of_sums {
            // Some record is an intact one left from an earlier write, and any of them might be.
            return self.listings().map(|(prefix, _)| Item::Lost(prefix)).collect();
        }
        items
    }

    fn listings(&self) -> impl Iterator<Item = (u32, usize)> {
        let directory = &self.bytes[HEADER_BYTES..self.extent.directory_end()];
        let listings = directory.chunks_exact(LISTING_BYTES);
        listings.map(|mut listing| (listing.get_u32_le(), listing.get_u32_le() as usize))
    }
}

impl Item<'_> {
    pub fn digest(&self) -> Option<Digest> {
        if let Self::Intact(record, _) = self { Some(record.header.digest) } else { None }
    }

    pub fn is_intact(&self) -> bool {
        matches!(self, Self::Intact(..))
    }
}

/// A stretch of a block.
pub enum Stretch<'a> {
    Frame(Frame<'a>),
    /// Bytes in which no frame starts.
    Gap(Range<u32>),
}

/// Cuts up the bytes of one incarnation of a block.
pub fn walk(block: &[u8], stamp: u64) -> impl Iterator<Item = Stretch<'_>> {
    let (mut next, end) = (0, block.len() as u32);
    std::iter::from_fn(move || {
        let start = Some(next).filter(|start| *start < end)?;
        match (start..end).step_by(PAGE_BYTES).find_map(|at| Frame::parse(block, at, stamp)) {
            Some(frame) if frame.header.offset == start => {
                next = frame.end();
                Some(Stretch::Frame(frame))
            }
            later => {
                next = later.map_or(end, |frame| frame.header.offset);
                Some(Stretch::Gap(start..next))
            }
        }
    })
}
