//! The handshake and the statistics.

use drumlin::aerospike::wire::{self, Flags, ResultCode};

use super::on_both_paths;
use crate::common::Server;
use crate::connection::{Command, Connection};

#[test]
fn the_handshake_gives_what_each_client_asks_in_its_order() {
    on_both_paths("", |server| {
        let mut connection = Connection::open(server);
        let (address, node) = (server.address(), connection.info("node"));
        assert!(u64::from_str_radix(&node, 16).is_ok(), "{node}");
        assert!(connection.info("features").split(';').any(|feature| feature == "pscans"));
        assert!(connection.info("version").starts_with("Drumlin "));
        let expected = [
            ("build", "8.1.0.3"),
            ("partitions", "4096"),
            ("partition-generation", "0"),
            ("peers-clear-std", &format!("0,{},[]", address.port())),
            ("service-clear-std", &address.to_string()),
            ("replicas", &format!("test:0,1,{}8=", "/".repeat(682))),
            ("rack-ids", "test:0"),
            ("racks:", &format!("ns=test:rack_0={node}")),
            ("user-agent-set:value=YQ==", "ok"),
            ("namespaces", "test"),
            ("namespace/other", "type=unknown"),
        ];
        let request = expected.map(|(command, _)| command).join("\n");
        let reply = connection.info_reply(request.as_bytes());
        assert_eq!(wire::info::answers(&reply).collect::<Vec<_>>(), expected);
    });
}

#[test]
fn a_node_keeps_its_name() {
    let server = Server::start("auto", "");
    let name = Connection::open(&server).info("node");
    assert_eq!(Connection::open(&server.crash_and_restart()).info("node"), name);
}

#[test]
fn statistics_count_what_happened() {
    on_both_paths("", |server| {
        let mut connection = Connection::open(server);
        for key in ["a", "b", "c"] {
            connection.run(&Command::put(key, &[0; 1000]));
        }
        let create = Command::put("a", b"").with_flags(Flags::CREATE_ONLY);
        assert_eq!(connection.result_of(&create), ResultCode::EXISTS);
        for expected in [ResultCode::OK, ResultCode::NOT_FOUND, ResultCode::NOT_FOUND] {
            assert_eq!(connection.result_of(&Command::get("c")), expected);
            assert_eq!(connection.result_of(&Command::delete("c")), expected);
        }

        let figures = connection.figures("namespace/test");
        for (name, expected) in [
            ("objects", 2),
            ("client_write_success", 3),
            ("client_write_error", 1),
            ("client_read_success", 1),
            ("client_read_not_found", 2),
            ("client_delete_success", 1),
            ("client_delete_not_found", 2),
        ] {
            assert_eq!(figures[name], expected, "{name}");
        }
        assert!((2000..3000).contains(&figures["data_used_bytes"]), "{figures:?}");
        assert_eq!(connection.figures("sets/test/s")["objects"], 2);
        let node = connection.figures("statistics");
        assert_eq!((node["objects"], node["client_connections"]), (2, 1));
    });
}

#[test]
fn a_users_text_cannot_forge_an_answer() {
    on_both_paths("", |server| {
        let mut connection = Connection::open(server);
        connection.run(&Command::put("k", b"v").with_set(b"\xc3\xa9;ns=x:%\n\xff"));
        let escaped = "é%3Bns%3Dx%3A%25%0A%FF";
        let sets = connection.info("sets");
        assert!(sets.starts_with(&format!("ns=test:set={escaped}:objects=1:")), "{sets}");
        assert_eq!(connection.figures(&format!("sets/test/{escaped}"))["objects"], 1);
        assert!(connection.info_reply(b"truncate\tok\n").starts_with("truncate%09ok\tERROR:16:"));
    });
}
