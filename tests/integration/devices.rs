//! Whose a device is: formatting, and refusing the wrong ones.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::process::Command as Program;

use crate::common::{IO_PATHS, Node};
use crate::connection::{Command, Connection};

const FILE_BYTES: u64 = 64 << 20;

fn files(names: &[&str]) -> String {
    format!("files = {names:?}\nfilesize = '64MiB'\n")
}

fn store_a_record(node: &Node) {
    let process = node.start();
    Connection::to(process.address).run(&Command::put("key", b"value"));
}

fn assert_has_the_record(node: &Node) {
    let process = node.start();
    assert_eq!(Connection::to(process.address).run(&Command::get("key")).values, [b"value"]);
}

/// Both `serve` and `check-config` must refuse, with all these words.
#[track_caller]
fn assert_refused(node: &Node, words: &[&str]) {
    let checked = node.check_config();
    assert!(!checked.status.success());
    for message in [node.try_start(&[]).err().unwrap(), String::from_utf8(checked.stderr).unwrap()]
    {
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    }
}

fn format(node: &Node, options: &[&str]) -> bool {
    node.command("format").args(options).output().unwrap().status.success()
}

#[test]
fn other_data_anywhere_in_a_file_is_formatted_over_only_by_force() {
    for offset in [0, 1080, 37_000_001, FILE_BYTES - 1] {
        let node = Node::new("auto", &files(&["new.dat", "theirs.dat"]));
        let theirs = File::create(node.path("theirs.dat")).unwrap();
        theirs.set_len(FILE_BYTES).unwrap();
        theirs.write_all_at(b"x", offset).unwrap();
        let before = fs::read(node.path("theirs.dat")).unwrap();

        let log = node.try_start(&[]).err().unwrap();
        assert!(log.contains("theirs.dat") && log.contains(&format!("byte {offset})")), "{log}");
        assert!(!format(&node, &[]));
        assert!(fs::read(node.path("theirs.dat")).unwrap() == before);
        assert!(!node.path("new.dat").exists());

        assert!(format(&node, &["--force"]));
        store_a_record(&node);
    }
}

#[test]
fn a_small_file_of_text_is_not_taken_for_blank() {
    let node = Node::new("auto", &files(&["notes.txt"]));
    fs::write(node.path("notes.txt"), "do not lose this").unwrap();
    assert_refused(&node, &["notes.txt", "format --force"]);
}

#[test]
fn records_are_erased_only_by_force_and_only_in_the_namespace_named() {
    let two = format!("{}[namespace.other]\n{}", files(&["a.dat"]), files(&["b.dat"]));
    let node = Node::new("auto", &two);
    store_a_record(&node);
    assert!(!format(&node, &["--namespace", "test"]));
    assert!(!format(&node, &["--force"]));
    assert!(format(&node, &["--force", "--namespace", "other"]));
    assert_has_the_record(&node);
    assert!(format(&node, &["--force", "--namespace", "test"]));
    assert!(node.start().start_log.contains(r#""namespace":"test","records":0"#));
}

#[test]
fn a_missing_swapped_foreign_or_stale_device_is_named() {
    let both = format!("{}[namespace.other]\n{}", files(&["a.dat", "b.dat"]), files(&["c.dat"]));
    let (node, stranger) = (Node::new("auto", &both), Node::new("auto", &both));
    store_a_record(&stranger);
    store_a_record(&node);
    fs::copy(node.path("b.dat"), node.path("old.dat")).unwrap();
    assert_has_the_record(&node);

    fs::rename(node.path("b.dat"), node.path("real.dat")).unwrap();
    assert_refused(&node, &["b.dat", "missing or blank"]);
    assert!(!node.path("b.dat").exists());
    for (impostor, cause) in [
        (stranger.path("b.dat"), "another node"),
        (node.path("c.dat"), "belongs to namespace \"other\""),
        (node.path("old.dat"), "old copy"),
        (node.path("a.dat"), "copy of"),
    ] {
        fs::copy(impostor, node.path("b.dat")).unwrap();
        assert_refused(&node, &["b.dat", cause]);
    }
    node.configure("", &files(&["a.dat"]));
    assert_refused(&node, &["no longer listed", "b.dat"]);
    node.configure("", &files(&["a.dat", "real.dat"]).replace("64MiB", "128MiB"));
    assert_refused(&node, &["a.dat", "filesize"]);

    // Their names and order do not matter, and the devices alone are enough.
    node.configure("", &files(&["real.dat", "a.dat"]));
    fs::remove_dir_all(node.path("work")).unwrap();
    assert_has_the_record(&node);
}

#[test]
fn a_lone_file_that_has_vanished_is_not_silently_made_anew() {
    let node = Node::new("auto", &files(&["a.dat"]));
    store_a_record(&node);
    fs::remove_file(node.path("a.dat")).unwrap();
    assert_refused(&node, &["a.dat", "missing or blank"]);
    assert!(format(&node, &[]));
    store_a_record(&node);
}

#[test]
fn a_file_in_use_by_another_node_is_refused() {
    let owner = Node::new("auto", &files(&["a.dat"]));
    let _running = owner.start();
    let rival = Node::new("auto", &files(&[owner.path("a.dat").to_str().unwrap()]));
    let log = rival.try_start(&[]).err().unwrap();
    assert!(log.contains("a.dat") && log.contains("in use"), "{log}");
}

#[test]
fn records_spread_over_128_files_which_take_space_only_as_they_fill() {
    let names: Vec<_> = (0..128).map(|number| format!("{number}.dat")).collect();
    let node = Node::new("auto", &files(&names.iter().map(String::as_str).collect::<Vec<_>>()));
    let value = |key: u8| vec![key; 5 << 20];
    let process = node.start();
    let mut connection = Connection::to(process.address);
    (0..6).for_each(|key| _ = connection.run(&Command::put(&key.to_string(), &value(key))));
    process.kill();
    let taken = names.iter().map(|name| fs::metadata(node.path(name)).unwrap().blocks() * 512);
    let used: Vec<_> = taken.filter(|bytes| *bytes > 1 << 20).collect();
    assert!(
        (6..=13).contains(&used.len()) && used.iter().all(|bytes| *bytes < 9 << 20),
        "{used:?}"
    );

    let process = node.start();
    let mut connection = Connection::to(process.address);
    for key in 0..6 {
        assert!(connection.run(&Command::get(&key.to_string())).values == [value(key)]);
    }
}

/// A loop device over a file of this test's, detached when dropped.
struct LoopDevice(String);

impl LoopDevice {
    fn attach(backing: &Path, sector_bytes: &str) -> Self {
        File::create(backing).unwrap().set_len(2 * FILE_BYTES).unwrap();
        let mut losetup = Program::new("losetup");
        let output = losetup.args(["--find", "--show", "--sector-size", sector_bytes]).arg(backing);
        let output = output.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Self(String::from_utf8(output.stdout).unwrap().trim().to_owned())
    }
}

impl Drop for LoopDevice {
    fn drop(&mut self) {
        Program::new("losetup").args(["--detach", &self.0]).status().unwrap();
    }
}

#[test]
#[ignore = "needs root, for loop devices"]
fn a_raw_device_is_held_exclusively_and_a_file_system_on_it_is_respected() {
    for (io, sector_bytes) in IO_PATHS.into_iter().flat_map(|io| [(io, "512"), (io, "4096")]) {
        let node = Node::new(io, "");
        let device = LoopDevice::attach(&node.path("backing"), sector_bytes);
        node.configure("", &format!("devices = ['{}']", device.0));
        let make_file_system = || Program::new("mkfs.ext4").args(["-qF", &device.0]).output();

        store_a_record(&node);
        let process = node.start();
        assert!(!make_file_system().unwrap().status.success());
        assert_eq!(Connection::to(process.address).run(&Command::get("key")).values, [b"value"]);
        process.stop();

        assert!(make_file_system().unwrap().status.success());
        fs::remove_dir_all(node.path("work")).unwrap();
        assert_refused(&node, &[&device.0, "format --force"]);
        assert!(format(&node, &["--force"]));
        store_a_record(&node);
        assert_has_the_record(&node);
        let probe = Program::new("blkid").args(["--probe", &device.0]).output().unwrap();
        assert_eq!(probe.stdout, b"", "no signature of the file system is left");
    }
}
