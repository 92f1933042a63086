use super::bins::Bin;
use super::*;

const HEADER: Header<'static> = Header {
    digest: Digest([7; 20]),
    generation: 0x0102,
    updated_ms: 0x0a0b_0c0d_0e0f,
    expires_ms: Some(300),
    set: b"s",
};

fn sample() -> OwnedRecord {
    let mut writer = RecordWriter::new(&HEADER, Some(b"\x03key"), 0);
    writer.start_bin(b"v", 4, 2);
    writer.extend(b"hi");
    writer.finish().unwrap()
}

#[test]
fn the_checksum_is_crc32c() {
    assert_eq!(checksum(b"123456789"), 0xe306_9283);
}

#[test]
fn bytes_are_those_of_the_format_document() {
    let expected: &[&[u8]] = &[
        &[51, 0, 0, 6],
        &[7; 20],
        &[2, 1, 0x0f, 0x0e, 0x0d, 0x0c, 0x0b, 0x0a],
        b"\x01s\xac\x02\x04\x03key",
        b"\x01v\x04\x02hi",
    ];
    assert_eq!(sample().bytes()[4..], expected.concat());
}

#[test]
fn a_record_reads_back_whatever_follows_it() {
    let bytes = [sample().bytes(), b"the next record"].concat();
    let record = Record::parse(&bytes).unwrap();
    assert_eq!((record.header, record.key), (HEADER, Some(&b"\x03key"[..])));
    let bins: Vec<_> = bins::iter(record.value).collect();
    assert_eq!(bins, [Ok(Bin { name: b"v", particle: 4, data: b"hi" })]);
    assert!(!record.is_tombstone());
    for first_sequence in [None, Some(u64::MAX - 1)] {
        let tombstone = RecordWriter::tombstone(HEADER.digest, first_sequence);
        assert!(tombstone.record().is_tombstone());
        assert_eq!(tombstone.record().first_sequence(), first_sequence);
    }
}

#[test]
fn every_flipped_bit_and_every_cut_is_caught() {
    let good = sample();
    for bit in 0..good.bytes().len() * 8 {
        let mut bytes = good.bytes().to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(Record::parse(&bytes).is_err(), "bit {bit}");
        assert!(Record::parse(&good.bytes()[..bit / 8]).is_err(), "cut at {}", bit / 8);
    }
}

#[test]
fn the_size_limit_is_exact() {
    let header = Header { expires_ms: None, set: b"", ..HEADER };
    for (extra, fits) in [(0, true), (1, false)] {
        let mut writer = RecordWriter::new(&header, None, 0);
        writer.extend(&vec![0; MAX_RECORD_BYTES - at::SET + extra]);
        assert_eq!(writer.finish().is_ok(), fits);
    }
}
