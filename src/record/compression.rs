//! Compressing a record's value. Its header and key stay plain.

use std::cell::RefCell;

use lz4_flex::block::{self as lz4, CompressTable};
use zstd::bulk::{Compressor, Decompressor};

use super::{MAX_RECORD_BYTES, Malformed, OwnedRecord, Record, RecordWriter, at, flag, varint};

/// Shorter values hardly ever shrink, so they are not tried.
const MIN_VALUE_BYTES: usize = 64;
/// A record that shrinks by less than one part in this many is not worth decompressing.
const MIN_SAVING_PARTS: usize = 8;
/// The fastest ordinary level, since compression runs on the request path.
const ZSTD_LEVEL: i32 = 1;

thread_local! {
    static LZ4_TABLE: RefCell<CompressTable> = RefCell::default();
    static ZSTD_COMPRESSOR: RefCell<Compressor<'static>> =
        Compressor::new(ZSTD_LEVEL).expect("the level is valid").into();
    static ZSTD_DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// A way to compress a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    /// One LZ4 block.
    Lz4,
    /// One Zstandard frame.
    Zstd,
}

impl Codec {
    fn flag(self) -> u8 {
        match self {
            Self::Lz4 => flag::LZ4,
            Self::Zstd => flag::ZSTD,
        }
    }

    fn compress(self, plain: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Lz4 => LZ4_TABLE.with_borrow_mut(|table| {
                let mut packed = vec![0; lz4::get_maximum_output_size(plain.len())];
                let length = lz4::compress_into_with_table(plain, &mut packed, table).ok()?;
                packed.truncate(length);
                Some(packed)
            }),
            Self::Zstd => ZSTD_COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(plain).ok()),
        }
    }

    /// Allocates `length` bytes, whatever `packed` claims.
    fn decompress(self, packed: &[u8], length: usize) -> Option<Vec<u8>> {
        let plain = match self {
            Self::Lz4 => lz4::decompress(packed, length).ok(),
            Self::Zstd => ZSTD_DECOMPRESSOR.with_borrow_mut(|zstd| {
                let mut plain = Vec::with_capacity(length);
                zstd.decompress_to_buffer(packed, &mut plain).ok().map(|_| plain)
            }),
        };
        plain.filter(|plain| plain.len() == length)
    }
}

impl Record<'_> {
    /// This plain record with its value compressed, if that saves enough to matter.
    pub fn compressed(&self, codec: Codec) -> Option<OwnedRecord> {
        if self.value.len() < MIN_VALUE_BYTES {
            return None;
        }
        let (packed, front) = (codec.compress(self.value)?, self.before_value());
        let mut bytes = Vec::with_capacity(front.len() + varint::MAX_BYTES + packed.len());
        bytes.extend_from_slice(front);
        bytes[at::FLAGS] |= codec.flag();
        varint::put(&mut bytes, self.value.len() as u64);
        let plain_bytes = self.bytes().len();
        if bytes.len() + packed.len() > plain_bytes - plain_bytes / MIN_SAVING_PARTS {
            return None;
        }
        bytes.extend_from_slice(&packed);
        RecordWriter(bytes).finish().ok()
    }

    /// The original of this stored record's value, or `None` if it is not compressed.
    pub fn decompress_value(&self) -> Result<Option<Vec<u8>>, Malformed> {
        let codec = match self.bytes()[at::FLAGS] & (flag::LZ4 | flag::ZSTD) {
            0 => return Ok(None),
            flag::LZ4 => Codec::Lz4,
            flag::ZSTD => Codec::Zstd,
            _ => return Err(Malformed),
        };
        let (mut packed, room) =
            (self.value, MAX_RECORD_BYTES.saturating_sub(self.before_value().len()));
        let length = varint::take(&mut packed).filter(|&length| length <= room as u64);
        let plain = length.and_then(|length| codec.decompress(packed, length as usize));
        plain.map(Some).ok_or(Malformed)
    }

    fn before_value(&self) -> &[u8] {
        &self.bytes()[..self.bytes().len() - self.value.len()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Digest, Header};

    fn record(flags: u8, length: Option<u64>, value: &[u8]) -> OwnedRecord {
        let digest = Digest([7; 20]);
        let header =
            Header { digest, generation: 1, updated_ms: 2, expires_ms: Some(3), set: b"s" };
        let mut writer = RecordWriter::new(&header, Some(b"\x03key"), value.len());
        writer.0[at::FLAGS] |= flags;
        length.into_iter().for_each(|length| writer.extend_varint(length));
        writer.extend(value);
        writer.finish().unwrap()
    }

    #[test]
    fn only_the_value_changes_and_only_if_it_shrinks_enough() {
        let mut noisy = [0; 4000];
        fastrand::Rng::with_seed(1).fill(&mut noisy[..3700]);
        for codec in [Codec::Lz4, Codec::Zstd] {
            let plain = record(0, None, &[9; 4000]);
            let (plain, packed) = (plain.record(), plain.record().compressed(codec).unwrap());
            let packed = Record::parse(packed.bytes()).unwrap();
            assert_eq!((packed.header, packed.key), (plain.header, plain.key));
            assert_eq!(packed.decompress_value().unwrap().unwrap(), plain.value);
            assert!(record(0, None, &noisy).record().compressed(codec).is_none());
        }
    }

    #[test]
    fn a_wrong_length_or_stream_is_malformed() {
        for codec in [Codec::Lz4, Codec::Zstd] {
            let decompress = |flags, length: usize, stream: &[u8]| {
                record(flags, Some(length as u64), stream).record().decompress_value()
            };
            let (flag, stream) = (codec.flag(), codec.compress(&[9; 4000]).unwrap());
            for length in [0, 3999, 4001, usize::MAX] {
                assert_eq!(decompress(flag, length, &stream), Err(Malformed), "{length}");
            }
            for cut in 0..stream.len() {
                assert_eq!(decompress(flag, 4000, &stream[..cut]), Err(Malformed), "{cut}");
            }
            assert_eq!(decompress(flag::LZ4 | flag::ZSTD, 4000, &stream), Err(Malformed));
            let too_large = codec.compress(&vec![9; MAX_RECORD_BYTES]).unwrap();
            assert_eq!(decompress(flag, MAX_RECORD_BYTES, &too_large), Err(Malformed));
            assert_eq!(decompress(flag, 4000, &stream), Ok(Some(vec![9; 4000])));
        }
    }
}
