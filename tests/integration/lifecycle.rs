//! Starting, choosing an I/O path, and stopping.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::thread;

use drumlin::aerospike::wire::ResultCode;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::common::{IO_PATHS, Node, ONE_FILE, Process};
use crate::connection::{Command, Connection};

/// Starts a node for which these system calls fail, as they do in a container.
fn start_denying(node: &Node, calls: &[i64], errno: i32) -> Result<Process, String> {
    let rules: BTreeMap<_, _> = calls.iter().map(|call| (*call, Vec::new())).collect();
    let (refuse, machine) = (SeccompAction::Errno(errno as u32), std::env::consts::ARCH.try_into());
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, machine.unwrap());
    let program: BpfProgram = filter.unwrap().try_into().unwrap();
    // The filter binds only this thread and the child that it starts.
    let start = || {
        seccompiler::apply_filter(&program).unwrap();
        node.try_start(&[])
    };
    thread::scope(|scope| scope.spawn(start).join().unwrap())
}

fn assert_round_trip(process: &Process) {
    let mut connection = Connection::to(process.address);
    connection.run(&Command::put("key", b"value"));
    assert_eq!(connection.run(&Command::get("key")).values, [b"value"]);
}

#[test]
fn without_io_uring_it_falls_back_and_says_why_once() {
    let node = Node::new("auto", ONE_FILE);
    for (calls, errno) in [
        (&[libc::SYS_io_uring_setup][..], libc::EPERM),
        (&[libc::SYS_io_uring_setup], libc::ENOMEM),
        (&[libc::SYS_io_uring_register], libc::EINVAL),
        (&[libc::SYS_io_uring_setup, libc::SYS_io_setup], libc::ENOSYS),
    ] {
        let process = start_denying(&node, calls, errno).unwrap();
        let log = &process.start_log;
        assert_eq!(log.matches("io_uring is not available").count(), 1, "{log}");
        assert!(log.contains(r#""io":"portable""#), "{log}");
        assert_round_trip(&process);
    }
}

#[test]
fn asked_for_io_uring_it_does_not_fall_back() {
    let node = Node::new("io-uring", ONE_FILE);
    let log = start_denying(&node, &[libc::SYS_io_uring_setup], libc::EPERM).err().unwrap();
    assert!(log.contains("io_uring is not available: Operation not permitted"), "{log}");
}

#[test]
fn a_file_system_without_direct_io_is_used_through_the_page_cache() {
    let folder = tempfile::TempDir::new_in("/dev/shm").unwrap();
    let storage = format!("files = ['{}/test.dat']\nfilesize = '64MiB'", folder.path().display());
    for io in IO_PATHS {
        std::fs::remove_file(folder.path().join("test.dat")).ok();
        let process = Node::new(io, &storage).start();
        assert!(process.start_log.contains("will not survive a reboot"), "{}", process.start_log);
        assert_round_trip(&process);
    }
}

#[test]
fn sigterm_flushes_buffered_writes_and_is_not_held_up_by_clients() {
    for io in IO_PATHS {
        let settings = format!("{ONE_FILE}durability = 'buffered'\nflush-max-ms = 10000");
        let node = Node::new(io, &settings);
        let process = node.start();
        assert_eq!(process.health(), 200);
        let (mut idle, mut stalled) =
            (Connection::to(process.address), Connection::to(process.address));
        idle.run(&Command::put("key", b"buffered"));
        stalled.send(&Command::get("key").encode()[..20]);
        let (status, log) = process.stop();
        assert!(status.success() && !log.contains("WARN"), "{log}");
        idle.expect_close();
        let process = node.start();
        assert_eq!(Connection::to(process.address).run(&Command::get("key")).values, [b"buffered"]);
    }
}

#[test]
fn a_client_that_never_reads_is_pushed_back_and_delays_a_stop_only_briefly() {
    for io in IO_PATHS {
        let node = Node::new(io, ONE_FILE);
        let process = node.start();
        Connection::to(process.address).run(&Command::put("key", &[1; 100_000]));
        let mut deaf = TcpStream::connect(process.address).unwrap();
        deaf.set_write_timeout(Some(std::time::Duration::from_millis(300))).unwrap();
        let requests = Command::get("key").encode().repeat(1000);
        let refusal = (0..2000).find_map(|_| deaf.write_all(&requests).err());
        assert_eq!(refusal.map(|error| error.kind()), Some(ErrorKind::WouldBlock));
        assert_round_trip(&process);
        assert!(process.stop().0.success());
    }
}

#[test]
fn connections_past_the_limit_are_closed_and_the_rest_are_served() {
    let node = Node::new("auto", ONE_FILE);
    node.configure("proto-fd-max = 2", ONE_FILE);
    let process = node.start();
    let mut seated = [(); 2].map(|()| Connection::to(process.address));
    Connection::to(process.address).expect_close();
    for connection in &mut seated {
        assert_eq!(connection.result_of(&Command::get("key")), ResultCode::NOT_FOUND);
    }
}

#[test]
fn a_node_keeps_its_name_and_shares_its_work_directory_with_no_other() {
    let node = Node::new("auto", ONE_FILE);
    let process = node.start();
    let name = Connection::to(process.address).info("node");
    let log = node.try_start(&[]).err().unwrap();
    assert!(log.contains("in use by a running node"), "{log}");
    assert!(node.check_config().status.success());
    process.kill();
    let process = node.start();
    assert_eq!(Connection::to(process.address).info("node"), name);
}
