//! Bad bytes get an error or a closed connection, and harm nobody else.

use std::io::Write;

use drumlin::aerospike::MAX_MESSAGE_BYTES;
use drumlin::aerospike::wire::frame::{self, Kind};
use drumlin::aerospike::wire::{Flags, Op, ResultCode, field, op, particle};
use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::on_both_paths;
use crate::common::Server;
use crate::connection::{Command, Connection, add_one, blob, framed, read};

/// Runs `misbehave` while another client keeps a connection and a record.
fn beside_a_bystander(misbehave: impl Fn(&Server)) {
    on_both_paths("", |server| {
        let mut bystander = Connection::open(server);
        bystander.run(&Command::put("bystander", b"safe"));
        misbehave(server);
        assert_eq!(bystander.run(&Command::get("bystander")).values, [b"safe"]);
    });
}

fn compressed(claimed_bytes: usize, content: &[u8]) -> Vec<u8> {
    let size = (claimed_bytes as u64).to_be_bytes().to_vec();
    let mut encoder = ZlibEncoder::new(size, Compression::fast());
    encoder.write_all(content).unwrap();
    framed(Kind::Compressed, &encoder.finish().unwrap())
}

fn resident_bytes(server: &Server) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
    let kibibytes = status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap();
    kibibytes.parse::<usize>().unwrap() * 1024
}

fn frame_header(kind: Kind, body_bytes: usize) -> Vec<u8> {
    frame::Header { kind, body_bytes }.to_bytes().into()
}

#[test]
fn a_senseless_frame_closes_the_connection_after_earlier_replies() {
    beside_a_bystander(|server| {
        let too_long = frame_header(Kind::Message, frame::MAX_BODY_BYTES + 1);
        for garbage in [&b"GET / HTTP/1.1\r\n"[..], &[2, 9, 0, 0, 0, 0, 0, 0], &too_long] {
            let mut connection = Connection::open(server);
            let request = [&Command::get("absent").encode(), garbage].concat();
            assert_eq!(connection.result_of_bytes(&request), ResultCode::NOT_FOUND);
            connection.expect_close();
        }
    });
}

#[test]
fn a_message_cut_anywhere_is_not_applied() {
    beside_a_bystander(|server| {
        let put = Command::put("cut", b"value").encode();
        let mut connection = Connection::open(server);
        for length in frame::HEADER_BYTES..put.len() {
            let honest_frame = framed(Kind::Message, &put[frame::HEADER_BYTES..length]);
            assert_eq!(connection.result_of_bytes(&honest_frame), ResultCode::PARAMETER);
        }
        for length in 0..put.len() {
            let mut abandoned = Connection::open(server);
            abandoned.send(&put[..length]);
            abandoned.stop_sending();
            abandoned.expect_close();
        }
        assert_eq!(connection.result_of(&Command::get("cut")), ResultCode::NOT_FOUND);
    });
}

#[test]
fn an_oversized_request_is_skipped_and_refused() {
    beside_a_bystander(|server| {
        let mut connection = Connection::open(server);
        let huge = vec![b'x'; MAX_MESSAGE_BYTES];
        assert_eq!(connection.result_of(&Command::put("huge", &huge)), ResultCode::TOO_BIG);
        assert!(connection.info_reply(&huge).starts_with("ERROR:13:"));
        assert!(connection.info_reply(&b"statistics\n".repeat(257)).starts_with("ERROR:13:"));
        assert_eq!(connection.result_of(&Command::get("huge")), ResultCode::NOT_FOUND);
    });
}

#[test]
fn a_frame_costs_memory_only_as_it_arrives() {
    beside_a_bystander(|server| {
        let before = resident_bytes(server);
        let _waiting: Vec<_> = (0..64)
            .map(|_| {
                // The reply to the get shows that the server has seen the header behind it.
                let mut connection = Connection::open(server);
                let promise = frame_header(Kind::Message, MAX_MESSAGE_BYTES);
                let request = [Command::get("absent").encode(), promise].concat();
                assert_eq!(connection.result_of_bytes(&request), ResultCode::NOT_FOUND);
                connection
            })
            .collect();
        let largest = framed(Kind::Message, &vec![0; frame::MAX_BODY_BYTES]);
        assert_eq!(Connection::open(server).result_of_bytes(&largest), ResultCode::TOO_BIG);
        let growth = resident_bytes(server).saturating_sub(before);
        assert!(growth < 48 << 20, "grew by {growth} bytes");
    });
}

#[test]
fn a_compressed_frame_must_be_what_it_claims() {
    let put = Command::put("zipped", b"value").encode();
    let good = compressed(put.len(), &put);
    let mut bad_checksum = good.clone();
    *bad_checksum.last_mut().unwrap() ^= 1;
    let lies = [
        framed(Kind::Compressed, b""),
        framed(Kind::Compressed, &good[frame::HEADER_BYTES..good.len() - 5]),
        bad_checksum,
        compressed(put.len() + 1, &put),
        compressed(put.len(), &put[..put.len() - 1]),
        compressed(put.len(), &[put.clone(), vec![0; 4 << 20]].concat()),
        compressed(good.len(), &good),
    ];
    let bomb = framed(Kind::Message, &vec![0; MAX_MESSAGE_BYTES + 1]);
    let bomb = compressed(bomb.len(), &bomb);
    beside_a_bystander(|server| {
        let mut connection = Connection::open(server);
        for (number, lie) in lies.iter().enumerate() {
            assert_eq!(connection.result_of_bytes(lie), ResultCode::PARAMETER, "case {number}");
        }
        assert_eq!(connection.result_of_bytes(&bomb), ResultCode::TOO_BIG);
        assert_eq!(connection.result_of(&Command::get("zipped")), ResultCode::NOT_FOUND);
        assert_eq!(connection.result_of_bytes(&good), ResultCode::OK);
        assert_eq!(connection.run(&Command::get("zipped")).values, [b"value"]);
    });
}

#[test]
fn a_well_formed_but_wrong_request_changes_nothing() {
    use ResultCode as Code;
    let write = blob(op::WRITE, "v", b"changed");
    let put = || Command::put("bystander", b"changed");
    let after_a_write = |op| Command::operate("bystander", &[write, op]);
    let typed = |particle, data| Op { particle, data, ..write };
    let cases = [
        (Command::new(Flags::empty(), "bystander", &[write]), Code::PARAMETER),
        (Command::new(Flags::READ | Flags::GET_ALL, "bystander", &[write]), Code::PARAMETER),
        (Command::new(Flags::READ, "bystander", &[]), Code::PARAMETER),
        (Command::new(Flags::WRITE, "bystander", &[]), Code::PARAMETER),
        (Command::new(Flags::WRITE, "bystander", &[read("v")]), Code::PARAMETER),
        (Command::get("bystander").with_ttl(101), Code::PARAMETER),
        (put().with_flags(Flags::DELETE), Code::PARAMETER),
        (put().with_flags(Flags::GET_ALL), Code::PARAMETER),
        (put().with_field(field::NAMESPACE, b"test"), Code::PARAMETER),
        (put().with_set(&[b's'; 64]), Code::PARAMETER),
        (put().with_field(field::KEY, b""), Code::UNSUPPORTED),
        (put().with_field(99, b""), Code::UNSUPPORTED),
        (put().with_flags(Flags::XDR), Code::UNSUPPORTED),
        (put().with_flags(Flags::from_bits_retain(1)), Code::UNSUPPORTED),
        (after_a_write(blob(99, "v", b"")), Code::UNSUPPORTED),
        (after_a_write(read("sixteen-letters!")), Code::BIN_NAME),
        (after_a_write(read("a\0b")), Code::BIN_NAME),
        (after_a_write(Op { kind: op::ADD, ..read("v") }), Code::PARAMETER),
        (after_a_write(typed(particle::INTEGER, b"short")), Code::PARAMETER),
        (after_a_write(typed(particle::LIST, b"\x92\x01")), Code::SERVER_ERROR),
        (
            Command::operate("bystander", &[read("v")]).with_flags(Flags::REPLACE_ONLY),
            Code::NOT_FOUND,
        ),
    ];
    beside_a_bystander(|server| {
        let mut connection = Connection::open(server);
        for (number, (command, code)) in cases.iter().enumerate() {
            assert_eq!(connection.result_of(command), *code, "case {number}");
        }
    });
}

#[test]
fn every_mutation_of_a_valid_message_gets_one_reply() {
    let typed = |particle, data| Op { particle, data, ..blob(op::WRITE, "t", b"") };
    let point = b"\0\0\0{\"type\":\"Point\",\"coordinates\":[1,2]}";
    let originals = [
        Command::get("victim").with_ttl(100),
        Command::delete("victim"),
        Command::new(Flags::READ, "victim", &[read("v"), read("n")]),
        Command::put("victim", b"value").with_field(field::KEY, b"\x03victim").with_ttl(500),
        Command::operate("victim", &[add_one("n"), blob(op::PREPEND, "v", b"p"), read("v")]),
        Command::operate("victim", &[typed(particle::MAP, b"\x82\x01\x91\xa2\x03a\x02\x80")]),
        Command::operate("victim", &[typed(particle::GEOJSON, point)]),
    ]
    .map(|command| command.encode());
    beside_a_bystander(|server| {
        let mut connection = Connection::open(server);
        let mut random = fastrand::Rng::with_seed(1);
        let mut accepted = 0;
        for _ in 0..5_000 {
            let mut body = random.choice(&originals).unwrap()[frame::HEADER_BYTES..].to_vec();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..body.len());
                match random.u8(..8) {
                    0 => body.insert(at, random.u8(..)),
                    1 => drop(body.remove(at)),
                    2 | 3 => body[at] = random.u8(..),
                    _ => body[at] ^= 1 << random.u8(..8),
                }
            }
            let result = connection.result_of_bytes(&framed(Kind::Message, &body));
            accepted += usize::from(result == ResultCode::OK);
        }
        assert!((100..4_000).contains(&accepted), "{accepted} mutations were accepted");
        assert_eq!(connection.info("status"), "ok");
    });
}
