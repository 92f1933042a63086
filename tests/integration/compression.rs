//! `compression`, which clients can tell only from the space that it saves.

use std::fs;
use std::os::unix::fs::FileExt;

use drumlin::aerospike::wire::{Flags, ResultCode, field, op};
use drumlin::record::{MAX_RECORD_BYTES, Record, checksum};

use crate::common::{Node, Server};
use crate::connection::{Command, Connection, blob, read};

const CODECS: [&str; 2] = ["lz4", "zstd"];

fn text() -> Vec<u8> {
    (0..500)
        .flat_map(|n| format!("{{\"message\": {n}, \"state\": \"unread\"}}").into_bytes())
        .collect()
}

/// The device space that `command` adds.
fn growth(connection: &mut Connection, command: &Command) -> usize {
    let before = connection.figures("namespace/test")["data_used_bytes"];
    connection.run(command);
    (connection.figures("namespace/test")["data_used_bytes"] - before) as usize
}

#[test]
fn records_take_less_space_and_outlive_the_setting() {
    let (server, text) = (Server::start("auto", ""), text());
    let mut connection = Connection::open(&server);
    for codec in ["lz4", "zstd", "none"] {
        server.reload_with(&format!("compression = '{codec}'")).unwrap();
        let put = Command::put(codec, &text).with_ttl(1000).with_field(field::KEY, b"\x03k");
        let stored = growth(&mut connection, &put);
        assert_eq!(stored < text.len() / 4, codec != "none", "{codec}: {stored}");
    }
    for reader in ["none", "zstd", "lz4"] {
        server.reload_with(&format!("compression = '{reader}'")).unwrap();
        for key in ["none", "lz4", "zstd"] {
            assert!(connection.run(&Command::get(key)).values == [&text[..]], "{key}");
        }
    }
    let server = server.crash_and_restart();
    let mut connection = Connection::open(&server);
    for key in ["none", "lz4", "zstd"] {
        let reply =
            connection.run(&Command::operate(key, &[blob(op::APPEND, "v", b"!"), read("v")]));
        assert!(reply.values == [[&text[..], b"!"].concat()], "{key}");
        assert!(connection.run(&Command::get(key)).values == reply.values, "{key}");
    }
}

#[test]
fn size_limits_apply_before_compression() {
    // The header, the set `s` and the bin `v` take 45 bytes.
    let largest = vec![0; MAX_RECORD_BYTES - 45];
    for codec in CODECS {
        let server = Server::start("auto", &format!("compression = '{codec}'"));
        let mut connection = Connection::open(&server);
        assert!(growth(&mut connection, &Command::put("large", &largest)) < 64 << 10);
        let grow = Command::operate("large", &[blob(op::APPEND, "v", b"\0")]);
        assert_eq!(connection.result_of(&grow), ResultCode::TOO_BIG);

        server.reload_with(&format!("compression = '{codec}'\nmax-record-size = '4KiB'")).unwrap();
        connection.run(&Command::put("k", &[0; 4000]));
        assert_eq!(connection.result_of(&Command::put("k", &[0; 4096])), ResultCode::TOO_BIG);
        assert!(connection.run(&Command::get("large")).values == [&largest[..]]);
    }
}

#[test]
fn a_bad_stream_under_a_good_checksum_is_damage() {
    for codec in CODECS {
        let settings = format!("compression = '{codec}'\ncache-size = 0");
        let node =
            Node::new("auto", &format!("files = ['test.dat']\nfilesize = '64MiB'\n{settings}"));
        let (server, text) = (Server { process: node.start(), node }, text());
        let (mut connection, put) = (Connection::open(&server), Command::put("k", &text));
        connection.run(&put);

        // A record's digest starts at its ninth byte, and its checksum is its first four.
        let path = server.node.path("test.dat");
        let device = fs::read(&path).unwrap();
        let start = device.windows(20).position(|bytes| bytes == put.digest).unwrap() - 8;
        let record = Record::parse(&device[start..]).unwrap();
        let mut bytes = record.bytes().to_vec();
        bytes[record.bytes().len() - record.value.len()] ^= 1;
        let sum = checksum(&bytes[4..]);
        bytes[..4].copy_from_slice(&sum.to_le_bytes());
        let file = fs::File::options().write(true).open(path).unwrap();
        file.write_all_at(&bytes, start as u64).and_then(|()| file.sync_data()).unwrap();

        assert_eq!(connection.result_of(&Command::get("k")), ResultCode::SERVER_ERROR);
        server.process.await_log("cannot be decompressed");
        assert_eq!(connection.figures("namespace/test")["data_damaged_reads"], 1);
        connection.run(&put.with_flags(Flags::CREATE_OR_REPLACE));
        assert!(connection.run(&Command::get("k")).values == [text]);
    }
}
