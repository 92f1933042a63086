//! The stated limits can be reached, and not passed.

use drumlin::aerospike::wire::{Flags, ResultCode, op};
use drumlin::record::MAX_RECORD_BYTES;

use super::on_both_paths;
use crate::common::{IO_PATHS, Server};
use crate::connection::{Command, Connection, blob, read};

#[test]
fn a_record_can_be_8_mib() {
    // The header, the set `s` and the bin `v` take 45 bytes.
    let mut value = vec![0; MAX_RECORD_BYTES - 45];
    fastrand::Rng::with_seed(1).fill(&mut value);
    for io in IO_PATHS {
        let server = Server::start(io, "");
        let mut connection = Connection::open(&server);
        connection.run(&Command::put("large", &value));
        let grow = Command::operate("large", &[blob(op::APPEND, "v", b"!")]);
        assert_eq!(connection.result_of(&grow), ResultCode::TOO_BIG);
        let read_often = Command::new(Flags::READ, "large", &vec![read("v"); 10_000]);
        assert_eq!(connection.result_of(&read_often), ResultCode::TOO_BIG);

        let server = server.crash_and_restart();
        assert!(Connection::open(&server).run(&Command::get("large")).values == [&value[..]]);
    }
}

#[test]
fn max_record_size_is_obeyed() {
    on_both_paths("max-record-size = \"4KiB\"", |server| {
        let mut connection = Connection::open(server);
        connection.run(&Command::put("k", &[1; 4000]));
        assert_eq!(connection.result_of(&Command::put("k", &[2; 4096])), ResultCode::TOO_BIG);
        assert_eq!(connection.run(&Command::get("k")).values, [[1; 4000]]);
    });
}

#[test]
fn a_namespace_holds_1023_sets() {
    let names: Vec<_> = (0..1023).map(|number| format!("{number:063}")).collect();
    for io in IO_PATHS {
        let server = Server::start(io, "");
        let mut connection = Connection::open(&server);
        for name in &names {
            connection.run(&Command::put(name, name.as_bytes()).with_set(name.as_bytes()));
        }
        let server = server.crash_and_restart();
        let mut connection = Connection::open(&server);
        for name in &names {
            let reply = connection.run(&Command::get(name).with_set(name.as_bytes()));
            assert_eq!(reply.values, [name.as_bytes()]);
        }
        let one_more = Command::put("k", b"v").with_set(b"one more");
        assert_eq!(connection.result_of(&one_more), ResultCode::PARAMETER);
        assert_eq!(connection.info("sets/test").matches(":objects=1:").count(), 1023);
        assert!(connection.info_reply(&b"sets\n".repeat(256)).starts_with("ERROR:13:"));
    }
}

#[test]
fn a_record_holds_32767_bins() {
    let names: Vec<_> = (0..32_767).map(|number| number.to_string()).collect();
    let writes: Vec<_> = names.iter().map(|name| blob(op::WRITE, name, name.as_bytes())).collect();
    let reads: Vec<_> = names.iter().rev().map(|name| read(name)).collect();
    on_both_paths("", |server| {
        let mut connection = Connection::open(server);
        connection.run(&Command::operate("wide", &writes));
        connection.run(&Command::operate("wide", &writes));
        assert_eq!(connection.result_of(&Command::put("wide", b"")), ResultCode::PARAMETER);
        let reply = connection.run(&Command::new(Flags::READ, "wide", &reads));
        assert!(reply.values.iter().eq(names.iter().rev().map(String::as_bytes)));
    });
}

/// Moving the value for each prepend would copy 240 GB, and outlast the connection's patience.
#[test]
fn many_prepends_to_a_large_bin_copy_it_once() {
    let value = vec![b'v'; 4 << 20];
    let prepends = vec![blob(op::PREPEND, "v", b"p"); 60_000];
    on_both_paths("", |server| {
        let mut connection = Connection::open(server);
        connection.run(&Command::put("k", &value));
        connection.run(&Command::operate("k", &prepends));
        let expected = [&[b'p'; 60_000][..], &value].concat();
        assert!(connection.run(&Command::get("k")).values == [expected]);
    });
}
