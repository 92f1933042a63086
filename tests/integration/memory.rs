//! `storage = "memory"`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use drumlin::aerospike::wire::ResultCode;

use crate::common::{IO_PATHS, Node, Process, Server};
use crate::connection::{Command, Connection};

const IN_MEMORY: &str = "storage = 'memory'\ndata-size = '256MiB'\n";

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = entries.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

/// The RAM that its one memory namespace has taken.
fn taken_mib(process: &Process) -> u64 {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", process.id())).unwrap();
    let is_memfd = |path: &_| {
        fs::read_link(path).is_ok_and(|target| target.to_string_lossy().contains("memfd:"))
    };
    let memfd = descriptors.map(|entry| entry.unwrap().path()).find(is_memfd).unwrap();
    (fs::metadata(memfd).unwrap().blocks() * 512) >> 20
}

#[test]
fn it_takes_memory_as_it_fills_and_refuses_growth_when_full() {
    let value = |number: usize| vec![number as u8; 300_001 + number];
    for io in IO_PATHS {
        let node = Node::new(io, IN_MEMORY);
        let process = node.start();
        let mut connection = Connection::to(process.address);
        assert!(connection.info("namespace/test").contains("storage-engine=memory"));
        assert!(taken_mib(&process) < 64);

        let put = |n: usize| connection.result_of(&Command::put(&n.to_string(), &value(n)));
        let results: Vec<_> = (0..1000).map(put).collect();
        let stored = results.iter().take_while(|&&result| result == ResultCode::OK).count();
        assert_eq!(results[stored], ResultCode::SERVER_FULL);
        assert!(stored > 500, "{stored}");
        assert!((128..=256).contains(&taken_mib(&process)));
        for number in 0..stored {
            assert!(connection.run(&Command::get(&number.to_string())).values == [value(number)]);
        }
        connection.run(&Command::delete("0"));
    }
}

#[test]
fn it_is_empty_at_each_start_and_leaves_only_the_nodes_name() {
    let node = Node::new("auto", IN_MEMORY);
    let mut names = Vec::new();
    for _ in 0..2 {
        let process = node.start();
        let mut connection = Connection::to(process.address);
        assert_eq!(connection.result_of(&Command::get("k")), ResultCode::NOT_FOUND);
        connection.run(&Command::put("k", b"v"));
        names.push(connection.info("node"));
        assert!(process.stop().0.success());
    }
    assert_eq!(names[0], names[1]);
    assert_eq!(names_in(&node.path("")), ["drumlin.toml", "work"]);
    assert_eq!(names_in(&node.path("work")), ["node.toml"]);
    assert!(!fs::read_to_string(node.path("work/node.toml")).unwrap().contains("test"));

    assert!(node.check_config().status.success());
    let format = node.command("format").output().unwrap();
    assert!(String::from_utf8(format.stderr).unwrap().contains("is in memory"));
}

#[test]
fn a_reload_adds_one_but_cannot_resize_it_or_move_it_to_a_device() {
    let server = Server::start("auto", "");
    let reload = |settings: &str| server.reload_with(&format!("[namespace.cache]\n{settings}"));
    reload(IN_MEMORY).unwrap();
    let mut connection = Connection::open(&server);
    connection.run(&Command::put("k", b"v").in_namespace("cache"));

    let resized = reload(&IN_MEMORY.replace("256", "128")).unwrap_err();
    assert!(resized.contains("[namespace.cache] data-size"), "{resized}");
    let moved = reload("files = ['cache.dat']\nfilesize = '256MiB'").unwrap_err();
    assert!(moved.contains("[namespace.cache] storage: memory -> files"), "{moved}");
    assert_eq!(connection.run(&Command::get("k").in_namespace("cache")).values, [b"v"]);
}
