use super::frame::Kind;
use super::*;

const HEADER: Header = Header {
    flags: Flags::WRITE.union(Flags::CREATE_OR_REPLACE),
    result: ResultCode::OK,
    generation: 7,
    ttl: ttl::UNCHANGED,
    timeout_ms: 1000,
};
const OP: Op = Op { kind: op::WRITE, name: b"v", particle: particle::STRING, data: b"hi" };

fn put() -> Vec<u8> {
    let mut out = Vec::new();
    let mut writer = MessageWriter::new(&mut out, &HEADER);
    writer.field(field::NAMESPACE, b"test");
    writer.op(OP);
    writer.finish();
    out
}

#[test]
fn a_message_has_the_bytes_that_clients_send() {
    let expected: &[&[u8]] = &[
        &[2, 3, 0, 0, 0, 0, 0, 42],
        &[22, 0, 1, 16, 0, 0, 0, 0, 0, 7, 255, 255, 255, 254, 0, 0, 3, 232, 0, 1, 0, 1],
        b"\0\0\0\x05\0test",
        b"\0\0\0\x07\x02\x03\0\x01vhi",
    ];
    assert_eq!(put(), expected.concat());
}

#[test]
fn a_message_reads_back() {
    let bytes = put();
    let frame = frame::Header::parse(&bytes).unwrap().unwrap();
    assert_eq!((frame.kind, frame.frame_bytes()), (Kind::Message, bytes.len()));
    let message = Message::parse(frame.body(&bytes).unwrap()).unwrap();
    assert_eq!(message.header, HEADER);
    assert!(message.fields().eq([Field { kind: field::NAMESPACE, data: b"test" }]));
    assert!(message.ops().eq([OP]));
}

#[test]
fn a_message_cut_short_or_followed_by_more_is_malformed() {
    let body = &put()[frame::HEADER_BYTES..];
    for length in 0..body.len() {
        assert!(Message::parse(&body[..length]).is_err(), "cut at {length}");
    }
    assert!(Message::parse(&[body, &[0]].concat()).is_err());
}

#[test]
fn a_frame_needs_a_known_version_and_kind_and_a_possible_length() {
    assert_eq!(frame::Header::parse(&[2, 3, 0, 0, 0, 0, 0]), Ok(None));
    assert!(frame::Header::parse(&[2, 3, 0, 0, 8, 0, 0, 0]).is_ok());
    for bad in [[1, 3, 0, 0, 0, 0, 0, 0], [2, 5, 0, 0, 0, 0, 0, 0], [2, 3, 0, 0, 8, 0, 0, 1]] {
        assert_eq!(frame::Header::parse(&bad), Err(Malformed));
    }
}

#[test]
fn info_lines_round_trip() {
    let mut out = Vec::new();
    info::write_request(&mut out, &["node", "build"]);
    assert_eq!(out, b"\x02\x01\0\0\0\0\0\x0bnode\nbuild\n");
    assert!(info::commands(&out[frame::HEADER_BYTES..]).eq([&b"node"[..], b"build"]));
    assert!(info::answers("node\tA1\nempty\t\n").eq([("node", "A1"), ("empty", "")]));
}

#[test]
fn digests_are_those_of_the_official_client() {
    let text = aerospike::as_key!("test", "people", "ada");
    assert_eq!(digest(b"people", particle::STRING, b"ada").0, text.digest());
    let number = aerospike::as_key!("test", "", -5);
    assert_eq!(digest(b"", particle::INTEGER, &(-5i64).to_be_bytes()).0, number.digest());
}
