//! A node over its life: filling up, restarting, changing devices, and being inspected.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use drumlin::aerospike::wire::ResultCode;

use crate::common::{IO_PATHS, Node, Process, drumlin};
use crate::connection::{Command, Connection};

const VALUE_BYTES: usize = 100_000;

fn files(names: &[&str], settings: &str) -> String {
    format!("files = {names:?}\nfilesize = '128MiB'\n{settings}\n")
}

fn value(key: u32) -> Vec<u8> {
    format!("value {key:03} ").repeat(VALUE_BYTES / 10).into_bytes()
}

fn put(process: &Process, keys: impl IntoIterator<Item = u32>) {
    let mut connection = Connection::to(process.address);
    keys.into_iter()
        .for_each(|key| _ = connection.run(&Command::put(&key.to_string(), &value(key))));
}

fn delete(process: &Process, keys: impl IntoIterator<Item = u32>) {
    let mut connection = Connection::to(process.address);
    keys.into_iter().for_each(|key| _ = connection.run(&Command::delete(&key.to_string())));
}

#[track_caller]
fn assert_holds_exactly(process: &Process, keys: Range<u32>) {
    let mut connection = Connection::to(process.address);
    assert_eq!(connection.figures("namespace/test")["objects"], keys.len() as u64);
    for key in keys {
        assert!(connection.run(&Command::get(&key.to_string())).values == [value(key)]);
    }
}

#[test]
fn a_small_file_is_overwritten_for_ever_and_recovers_from_being_full() {
    for io in IO_PATHS {
        let node = Node::new(io, &files(&["a.dat"], "stop-writes-used-pct = 100"));
        let (process, mut rng) = (node.start(), fastrand::Rng::with_seed(1));
        put(&process, (0..800).chain((0..2000).map(|_| rng.u32(..800))));
        let mut connection = Connection::to(process.address);
        let mut result_of_put =
            |key: u32| connection.result_of(&Command::put(&key.to_string(), &value(key)));
        let stored = (800..).find(|key| result_of_put(*key) != ResultCode::OK).unwrap();
        assert_eq!(result_of_put(stored), ResultCode::SERVER_FULL);
        assert!(stored > 900, "{stored}");
        process.kill();

        let process = node.start();
        delete(&process, 0..200);
        put(&process, stored..stored + 150);
        assert_holds_exactly(&process, 200..stored + 150);
    }
}

#[test]
fn a_restart_uses_the_snapshot_and_gives_the_same_data_without_it() {
    const SCAN: &str = "reading the whole log";
    let node = Node::new("auto", &files(&["a.dat"], ""));
    let process = node.start();
    put(&process, 0..100);
    Connection::to(process.address).wait_for("index_snapshots", |count| count > 0);
    delete(&process, 0..10);
    put(&process, 100..110);
    process.kill();
    let snapshot = node.path("work/index/test.snapshot");
    let spoilers: [(&str, &dyn Fn()); 4] = [
        ("", &|| {}),
        ("there is none", &|| fs::remove_file(&snapshot).unwrap()),
        ("damaged", &|| {
            File::options().write(true).open(&snapshot).unwrap().write_all_at(b"rot", 7).unwrap()
        }),
        ("damaged", &|| fs::write(&snapshot, "").unwrap()),
    ];
    for (cause, spoil) in spoilers {
        spoil();
        let process = node.start();
        let log = &process.start_log;
        assert!(log.contains(SCAN) != cause.is_empty() && log.contains(cause), "{log}");
        assert_holds_exactly(&process, 10..110);
        process.stop();
    }
}

#[test]
fn records_expire_and_are_evicted_through_the_protocol() {
    let node = Node::new("auto", &files(&["a.dat"], "default-ttl = '1s'"));
    let process = node.start();
    put(&process, 0..20);
    let mut connection = Connection::to(process.address);
    connection.wait_for("expired_objects", |count| count == 20);
    assert_holds_exactly(&process, 0..0);

    node.configure("", &files(&["a.dat"], "eviction = 'allkeys-lru'\nstop-writes-used-pct = 20"));
    process.reload().unwrap();
    put(&process, 0..600);
    let figures = connection.figures("namespace/test");
    assert!(figures["evicted_objects"] > 300 && figures["objects"] > 200, "{figures:?}");
}

#[test]
fn a_record_that_is_read_again_comes_from_memory_until_it_is_replaced() {
    let node = Node::new("auto", &files(&["a.dat"], ""));
    let process = node.start();
    put(&process, 0..50);
    let mut connection = Connection::to(process.address);
    assert_holds_exactly(&process, 0..50);
    assert!(connection.figures("namespace/test")["cache_used_bytes"] < 2 * VALUE_BYTES as u64);
    assert_holds_exactly(&process, 0..50);
    assert!(connection.figures("namespace/test")["cache_used_bytes"] > 45 * VALUE_BYTES as u64);
    connection.run(&Command::put("0", b"new"));
    assert_eq!(connection.run(&Command::get("0")).values, [b"new"]);
}

#[test]
fn devices_are_added_drained_and_reused_without_a_restart() {
    let node = Node::new("auto", &files(&["a.dat"], ""));
    let process = node.start();
    put(&process, 0..900);
    node.configure("", &files(&["a.dat", "b.dat"], ""));
    assert!(process.reload().unwrap().contains("add "));
    put(&process, 900..1500);
    node.configure("", &files(&["b.dat"], ""));
    assert!(process.reload().unwrap_err().contains("would not fit"));

    // A slow drain, cut short by a crash, goes on after it.
    delete(&process, 0..800);
    node.configure("", &files(&["b.dat"], "defrag-rate = '1MiB'"));
    assert!(process.reload().unwrap().contains("remove "));
    process.kill();
    node.configure("", &files(&["b.dat"], ""));
    let process = node.start();
    Connection::to(process.address).wait_for("devices_draining", |count| count == 0);
    assert_holds_exactly(&process, 800..1500);
    process.stop();

    // What is drained counts as blank, and a start adds devices as a reload does.
    fs::rename(node.path("a.dat"), node.path("c.dat")).unwrap();
    node.configure("", &files(&["b.dat", "c.dat"], ""));
    let process = node.start();
    put(&process, 1500..2200);
    assert_holds_exactly(&process, 800..2200);
}

#[test]
fn a_device_with_other_data_is_added_only_once_it_alone_is_forced() {
    let node = Node::new("auto", &files(&["a.dat"], ""));
    let process = node.start();
    put(&process, 0..5);
    fs::write(node.path("theirs.dat"), "do not lose this").unwrap();
    node.configure("", &files(&["a.dat", "theirs.dat"], "default-ttl = '1h'"));
    assert!(process.reload().unwrap_err().contains("format --force --device"));
    assert_eq!(Connection::to(process.address).figures("namespace/test")["default-ttl"], 0);
    assert_eq!(fs::read(node.path("theirs.dat")).unwrap(), b"do not lose this");

    let force =
        |name| node.command("format").args(["--force", "--device"]).arg(node.path(name)).output();
    assert!(force("theirs.dat").unwrap().status.success());
    process.reload().unwrap();
    process.stop();
    assert!(
        !force("a.dat").unwrap().status.success()
            && !force("drumlin.toml").unwrap().status.success()
    );
    assert_holds_exactly(&node.start(), 0..5);
}

#[test]
fn a_lost_device_leaves_other_namespaces_serving() {
    let other = format!("[namespace.other]\n{}", files(&["b.dat"], ""));
    let node = Node::new("auto", &files(&["a.dat"], &other));
    let process = node.start();
    put(&process, 0..1);
    File::options().write(true).open(node.path("a.dat")).unwrap().set_len(0).unwrap();
    let mut connection = Connection::to(process.address);
    assert_eq!(connection.result_of(&Command::get("0")), ResultCode::SERVER_ERROR);
    connection.run(&Command::put("0", b"v").in_namespace("other"));
    assert_eq!(connection.run(&Command::get("0").in_namespace("other")).values, [b"v"]);
}

#[test]
fn inspect_shows_fill_and_damage_and_writes_nothing() {
    let node = Node::new("auto", &files(&["a.dat"], "defrag-lwm-pct = 0"));
    let inspect = || {
        let output = node.command("inspect").output().unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    };
    assert_eq!(inspect(), (true, "namespace test: nothing is stored\n".to_owned()));
    let process = node.start();
    put(&process, 0..200);
    delete(&process, (0..200).step_by(2));
    assert!(matches!(inspect(), (false, report) if report.contains("stop it first")));
    process.kill();

    let before = fs::read(node.path("a.dat")).unwrap();
    let (is_sound, report) = inspect();
    assert!(
        is_sound && report.contains("test: 100 records") && report.contains("no damage"),
        "{report}"
    );
    let live = report.lines().find(|line| line.trim_start().starts_with("live ")).unwrap();
    assert!(live.contains(" 9.") && live.contains("MiB"), "{report}");
    assert!(fs::read(node.path("a.dat")).unwrap() == before);

    let at = before.windows(10).position(|bytes| bytes == b"value 007 ").unwrap();
    File::options()
        .write(true)
        .open(node.path("a.dat"))
        .unwrap()
        .write_all_at(b"?", at as u64)
        .unwrap();
    let (is_sound, report) = inspect();
    assert!(
        !is_sound && report.contains(&format!("a.dat at byte {}", at / 4096 * 4096)),
        "{report}"
    );
    assert!(report.contains("test: 99 records"), "{report}");
}

#[test]
fn confirming_a_time_that_is_not_in_doubt_changes_nothing() {
    let node = Node::new("auto", &files(&["a.dat"], ""));
    let process = node.start();
    let output = drumlin().args(["confirm-time", "--admin", &process.admin.to_string()]).output();
    assert_eq!(output.unwrap().stdout, b"nothing changed\n");
}
