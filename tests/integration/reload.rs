//! Changing a running node's settings.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::{Duration, Instant};

use aerospike::{Bins, Client, ClientPolicy, ReadPolicy, WritePolicy, as_bin, as_key, as_val};
use drumlin::aerospike::wire::ResultCode;
use rustix::process::Signal;

use crate::common::{IO_PATHS, Node, ONE_FILE, PATIENCE, Server, reload};
use crate::connection::{Command, Connection};

fn namespace(name: &str) -> String {
    format!("[namespace.{name}]\nfiles = ['{name}.dat']\nfilesize = '256MiB'\n")
}

fn edit(node: &Node, from: &str, to: &str) {
    let text = fs::read_to_string(node.path("drumlin.toml")).unwrap();
    assert!(text.contains(from), "{from:?} is not in: {text}");
    fs::write(node.path("drumlin.toml"), text.replace(from, to)).unwrap();
}

#[track_caller]
fn assert_refused(outcome: Result<String, String>, causes: &[&str]) {
    let reason = outcome.unwrap_err();
    causes.iter().for_each(|cause| assert!(reason.contains(cause), "{cause:?} not in: {reason}"));
}

#[test]
fn limits_change_under_an_open_connection() {
    let server = Server::start("auto", "");
    let mut connection = Connection::open(&server);
    let large = Command::put("large", &[1; 2000]);
    assert_eq!(connection.run(&large).header.ttl, 0);
    assert_eq!(server.process.reload().unwrap(), "nothing changed\n");

    assert_eq!(
        server.reload_with("max-record-size = '1KiB'\ndefault-ttl = '1h'").unwrap(),
        "[namespace.test] default-ttl: \"never\" -> \"1h\"\n\
         [namespace.test] max-record-size: \"8MiB\" -> \"1KiB\"\n"
    );
    assert_eq!(connection.result_of(&large), ResultCode::TOO_BIG);
    assert_ne!(connection.run(&Command::put("small", b"v")).header.ttl, 0);
    assert_eq!(connection.run(&Command::get("large")).values, [[1; 2000]]);

    server.node.configure("proto-fd-max = 1", ONE_FILE);
    server.process.reload().unwrap();
    Connection::open(&server).expect_close();
    connection.run(&large);
}

#[test]
fn an_added_namespace_is_served_at_once_and_kept() {
    for io in IO_PATHS {
        let server = Server::start(io, "");
        let mut connection = Connection::open(&server);
        let put = Command::put("k", b"v").in_namespace("added");
        assert_eq!(connection.result_of(&put), ResultCode::NAMESPACE_NOT_FOUND);
        assert_eq!(server.reload_with(&namespace("added")).unwrap(), "[namespace.added] added\n");
        connection.run(&put);
        assert_eq!(connection.figures("namespace/added")["client_write_success"], 1);
        assert_eq!(connection.figures("namespace/test")["client_write_success"], 0);

        let server = server.crash_and_restart();
        let mut connection = Connection::open(&server);
        assert_eq!(connection.run(&Command::get("k").in_namespace("added")).values, [b"v"]);

        // A namespace that returns is recovered, and a clean stop flushes it.
        server.node.configure("", ONE_FILE);
        let server = server.crash_and_restart();
        let buffered = "durability = 'buffered'\nflush-max-ms = 60000";
        server.reload_with(&(namespace("added") + buffered)).unwrap();
        assert_eq!(Connection::open(&server).run(&put).header.generation, 2);
        assert!(server.process.stop().0.success());
        let process = server.node.start();
        let reply = Connection::to(process.address).run(&Command::get("k").in_namespace("added"));
        assert_eq!(reply.header.generation, 2);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connected_official_client_finds_an_added_namespace() {
    let server = Server::start("auto", "");
    let client =
        Client::new(&ClientPolicy::default(), &server.address().to_string()).await.unwrap();
    let (key, bins, write) = (as_key!("added", "s", 1), [as_bin!("n", 7)], WritePolicy::default());
    client.put(&write, &key, &bins).await.unwrap_err();

    server.reload_with(&namespace("added")).unwrap();
    let deadline = Instant::now() + PATIENCE;
    while let Err(error) = client.put(&write, &key, &bins).await {
        assert!(Instant::now() < deadline, "{error}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let record = client.get(&ReadPolicy::default(), &key, Bins::All).await.unwrap();
    assert_eq!(record.bins["n"], as_val!(7));
}

#[test]
fn sighup_reloads_and_logs_the_outcome() {
    let server = Server::start("auto", "");
    server.node.configure("", &format!("{ONE_FILE}default-ttl = 'soon'"));
    server.process.signal(Signal::HUP);
    assert!(server.process.await_log("refused").contains("drumlin.toml:13: `default-ttl`"));

    edit(&server.node, "'soon'", "60");
    server.process.signal(Signal::HUP);
    assert!(server.process.await_log("changes").contains("default-ttl"));
    assert_eq!(Connection::open(&server).figures("namespace/test")["default-ttl"], 60);
}

#[test]
fn an_unusable_new_device_holds_back_every_change() {
    let server = Server::start("auto", "");
    let mut connection = Connection::open(&server);
    let settings = format!("default-ttl = 60\n{}{}", namespace("good"), namespace("bad"));
    // At its start the data is seen at a glance. In the middle, only when formatting is due.
    for (offset, formats_the_other) in [(0, false), (100 << 20, true)] {
        let foreign = File::create(server.node.path("bad.dat")).unwrap();
        foreign.set_len(256 << 20).unwrap();
        foreign.write_all_at(b"someone's data", offset).unwrap();
        assert_refused(server.reload_with(&settings), &["namespace bad", "not Drumlin's"]);
        assert_eq!(connection.info("namespaces"), "test");
        assert_eq!(connection.figures("namespace/test")["default-ttl"], 0);
        assert_eq!(server.node.path("good.dat").exists(), formats_the_other);
    }
    fs::remove_file(server.node.path("bad.dat")).unwrap();
    assert_eq!(server.process.reload().unwrap().lines().count(), 3);
    assert_eq!(connection.info("namespaces"), "test;good;bad");
}

#[test]
fn changes_that_need_a_restart_are_refused_by_name() {
    let server = Server::start("auto", &namespace("other"));
    for (from, to, cause) in [
        ("'work'", "'elsewhere'", "[service] work-directory"),
        ("threads = 2", "threads = 3", "[service] threads: 2 -> 3"),
        ("'auto'", "'portable'", "[service] io"),
        ("'json'", "'text'", "[service] log-format"),
        ("aerospike = '127.0.0.1", "aerospike = '127.0.0.2", "[network] aerospike"),
        ("admin = '127.0.0.1", "admin = '127.0.0.2", "[network] admin"),
        ("'4GiB'", "'5GiB'", "[namespace.test] filesize"),
        ("'4GiB'", "'4GiB'\ndurability = 'buffered'", "[namespace.test] durability"),
        (&namespace("other"), "", "[namespace.other] removed"),
    ] {
        server.node.configure("", &format!("{ONE_FILE}default-ttl = 60\n{}", namespace("other")));
        edit(&server.node, from, to);
        assert_refused(server.process.reload(), &["only a restart", cause]);
    }
    assert_eq!(Connection::open(&server).figures("namespace/test")["default-ttl"], 0);
}

#[test]
fn a_device_may_be_respelled() {
    let server = Server::start("auto", "");
    std::os::unix::fs::symlink("test.dat", server.node.path("link.dat")).unwrap();
    edit(&server.node, "test.dat", "link.dat");
    assert_eq!(server.process.reload().unwrap(), "nothing changed\n");
    assert_eq!(Connection::open(&server).figures("namespace/test")["devices_draining"], 0);
}

#[test]
fn threads_on_the_command_line_are_not_a_change() {
    let node = Node::new("auto", ONE_FILE);
    let process = node.try_start(&["--threads", "1"]).unwrap();
    assert_eq!(process.reload().unwrap(), "nothing changed\n");
}

#[test]
fn a_slow_reload_holds_up_only_the_next() {
    let server = Server::start("auto", "");
    let admin = server.process.admin;
    // Reading a pipe keeps the reload waiting for exactly as long as the test likes.
    let (file, text) = (server.node.path("drumlin.toml"), server.node.path("next.toml"));
    server.node.configure("", &format!("{ONE_FILE}{}", namespace("added")));
    fs::rename(&file, &text).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, &file, rustix::fs::Mode::RWXU).unwrap();
    let first = thread::spawn(move || reload(admin));
    let mut pipe = File::options().write(true).open(&file).unwrap();
    fs::rename(&text, &file).unwrap();
    let second = thread::spawn(move || reload(admin));

    assert_eq!(server.process.health(), 200);
    Connection::open(&server).run(&Command::put("k", b"v"));
    std::io::copy(&mut File::open(&file).unwrap(), &mut pipe).unwrap();
    drop(pipe);
    assert_eq!(first.join().unwrap().unwrap(), "[namespace.added] added\n");
    assert_eq!(second.join().unwrap().unwrap(), "nothing changed\n");
}

#[test]
fn a_web_page_cannot_start_a_reload() {
    let server = Server::start("auto", "");
    server.node.configure("", &format!("{ONE_FILE}default-ttl = 60"));
    let send = |method, headers| {
        server.process.http_status(&format!("{method} /api/v1/reload HTTP/1.0\r\n{headers}\r\n"))
    };
    let default_ttl = || Connection::open(&server).figures("namespace/test")["default-ttl"];
    assert_eq!(send("GET", ""), 405);
    assert_eq!(send("POST", ""), 403);
    assert_eq!(send("POST", "Content-Type: text/plain; application/json\r\n"), 403);
    assert_eq!(send("POST", "Content-Type: application/json\r\nOrigin: null\r\n"), 403);
    assert_eq!(default_ttl(), 0);
    assert_eq!(send("POST", "Content-Type: application/json; charset=utf-8\r\n"), 200);
    assert_eq!(default_ttl(), 60);
}

#[test]
fn the_wrong_port_is_an_error() {
    let server = Server::start("auto", "");
    assert_refused(reload(server.address()), &["no answer from a node's admin port"]);
}
