//! Passwords, and keeping the two protocols apart.

use drumlin::aerospike::wire::ResultCode;

use super::client::Client;
use crate::common::{Node, ONE_FILE, REDIS, Server};
use crate::connection::{Command, Connection};

const NO_AUTH: &str = "-NOAUTH Authentication required.";
const WRONG: &str = "-WRONGPASS invalid username-password pair or user is disabled.";

#[test]
fn nothing_runs_before_the_password_is_given() {
    let server = Server::start_redis("auto", "requirepass = 'hunter2'");
    let mut client = Client::of(&server);
    for (request, reply) in [
        ("SET a 1", NO_AUTH),
        ("AUTH hunter", WRONG),
        ("AUTH root hunter2", WRONG),
        ("HELLO 3 AUTH default hunter", WRONG),
        ("SUBSCRIBE a", NO_AUTH),
        ("AUTH hunter2", "OK"),
        ("GET a", "nil"),
        ("RESET", "RESET"),
        ("GET a", NO_AUTH),
    ] {
        assert_eq!(client.run(request), reply, "{request}");
    }
    assert!(client.run("HELLO 3").to_string().starts_with("-NOAUTH"));
    assert!(client.run("HELLO 3 AUTH default hunter2").to_string().contains("proto, 3"));
    client.write(b"RESET\r\nGET a\r\n");
    assert_eq!([client.read(), client.read()], ["RESET", NO_AUTH]);
}

#[test]
fn large_requests_are_taken_only_after_the_password() {
    let server = Server::start_redis("auto", "requirepass = 'hunter2'");
    for (header, what) in [("*11\r\n", "multibulk"), ("*1\r\n$16385\r\n", "bulk")] {
        let mut client = Client::of(&server);
        client.write(header.as_bytes());
        assert_eq!(client.read(), &*format!("-ERR Protocol error: unauthenticated {what} length"));
    }
    let mut client = Client::of(&server);
    client.write(
        format!("AUTH hunter2\r\n*11\r\n$3\r\nDEL\r\n{}", "$1\r\na\r\n".repeat(10)).as_bytes(),
    );
    assert_eq!([client.read(), client.read()], ["OK", "0"]);
}

#[test]
fn a_password_can_change_and_is_never_shown() {
    let settings = |password| format!("requirepass = '{password}'\nslowlog-log-slower-than = 0");
    let server = Server::start_redis("auto", &settings("hunter1"));
    let mut client = Client::of(&server);
    assert_eq!(client.run("AUTH hunter1"), "OK");
    let mut shown = server.reload_with(&format!("{REDIS}{}", settings("hunter2"))).unwrap();
    assert!(shown.contains("requirepass"), "{shown}");
    assert_eq!([client.run("AUTH hunter1"), client.run("AUTH hunter2")], [WRONG, "OK"]);
    assert_eq!(client.run("CONFIG SET requirepass hunter3"), "OK");
    assert!(Client::of(&server).run("HELLO 2 AUTH default hunter3").to_string().contains("proto"));

    shown += &format!("{} {}", client.run("SLOWLOG GET -1"), client.run("CONFIG GET *"));
    assert!(shown.contains("[AUTH, (redacted)]"), "{shown}");
    shown += &String::from_utf8_lossy(&server.node.check_config().stdout);
    shown += &server.process.start_log;
    shown += &server.process.stop().1;
    assert!(!shown.contains("hunter"), "{shown}");
}

#[test]
fn aerospike_clients_neither_see_nor_reach_a_redis_namespace() {
    let server = Server::start_redis("auto", "[namespace.other]\nfiles = 'o'\nfilesize = '1GiB'");
    let mut connection = Connection::open(&server);
    assert_eq!(connection.info("namespaces"), "other");
    assert_eq!(connection.info("namespace/test"), "type=unknown");
    let put = Command::put("key", b"value");
    assert_eq!(connection.result_of(&put), ResultCode::NAMESPACE_NOT_FOUND);
    assert_eq!(connection.result_of(&put.in_namespace("other")), ResultCode::OK);
}

#[test]
fn a_namespace_changes_protocol_only_by_being_emptied() {
    let node = Node::new("auto", &format!("{ONE_FILE}{REDIS}"));
    let process = node.start();
    node.configure("", ONE_FILE);
    assert!(process.reload().unwrap_err().contains("redis: removed"));
    process.stop();
    let refusal = node.try_start(&[]).err().unwrap();
    assert!(refusal.contains("its records are those of Redis clients"), "{refusal}");
    let format = node.command("format").args(["--force", "--namespace", "test"]).output().unwrap();
    assert!(format.status.success(), "{format:?}");
    assert_eq!(Connection::to(node.start().address).info("namespaces"), "test");
}
