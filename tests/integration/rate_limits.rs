//! `read-rate-limit` and `write-rate-limit`.

use std::thread;
use std::time::{Duration, Instant};

use aerospike::{Client, ClientPolicy, WritePolicy, as_bin, as_key};
use drumlin::aerospike::wire::ResultCode;
use futures_util::future::join_all;

use crate::common::{IO_PATHS, PATIENCE, Server};
use crate::connection::{Command, Connection};

const NEIGHBOUR: &str = "[namespace.neighbour]\nfiles = ['neighbour.dat']\nfilesize = '256MiB'\n";

/// Repeats a command that will not wait until one is refused, and returns how many ran before.
fn run_until_refused(connection: &mut Connection, command: Command) -> u64 {
    let (command, deadline) = (command.with_timeout_ms(1), Instant::now() + PATIENCE);
    let mut ran = 0;
    while connection.result_of(&command) != ResultCode::QUOTA_EXCEEDED {
        assert!(Instant::now() < deadline, "none was refused");
        ran += 1;
    }
    ran
}

#[test]
fn connections_share_a_limit_and_are_delayed_to_it() {
    for io in IO_PATHS {
        let server = Server::start(io, "read-rate-limit = 100");
        Connection::open(&server).run(&Command::put("k", b"v"));
        let started = Instant::now();
        thread::scope(|scope| {
            for mut connection in [(); 4].map(|()| Connection::open(&server)) {
                scope.spawn(move || {
                    connection.send(&Command::get("k").encode().repeat(15));
                    (0..15).for_each(|_| assert_eq!(connection.reply().values, [b"v"]));
                });
            }
        });
        // At most 11 of the 60 are a burst.
        assert!(started.elapsed() >= Duration::from_millis(490), "{:?}", started.elapsed());
        let figures = Connection::open(&server).figures("namespace/test");
        assert!(figures["rate_limit_read_delayed"] > 0);
        assert_eq!(figures["rate_limit_read_refused"] + figures["rate_limit_write_delayed"], 0);
    }
}

#[test]
fn a_refused_write_is_not_applied_and_holds_up_nothing_else() {
    let server = Server::start("auto", &format!("write-rate-limit = 1\n{NEIGHBOUR}"));
    let mut connection = Connection::open(&server);
    let applied = run_until_refused(&mut connection, Command::put("k", b"v"));
    assert_eq!(u64::from(connection.run(&Command::get("k")).header.generation), applied);
    run_until_refused(&mut connection, Command::delete("absent"));
    for _ in 0..20 {
        connection.run(&Command::get("k").with_timeout_ms(1));
        connection.run(&Command::put("k", b"v").in_namespace("neighbour").with_timeout_ms(1));
    }
    let figures = connection.figures("namespace/test");
    assert_eq!((figures["rate_limit_write_refused"], figures["client_write_error"]), (2, 1));
}

#[test]
fn a_reload_sets_and_lifts_a_limit_under_a_pipeline() {
    let server = Server::start("auto", "");
    let mut connection = Connection::open(&server);
    connection.run(&Command::put("k", b"v"));
    server.reload_with("read-rate-limit = 1").unwrap();
    run_until_refused(&mut connection, Command::get("k"));

    // These would take minutes, and the first reply must not wait for the rest.
    connection.send(&Command::get("k").encode().repeat(200));
    assert_eq!(connection.reply().values, [b"v"]);
    server.reload_with("").unwrap();
    let lifted = Instant::now();
    for _ in 1..200 {
        assert_eq!(connection.reply().values, [b"v"]);
        assert!(lifted.elapsed() < PATIENCE);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_official_client_takes_refusals_as_definite_and_keeps_using_the_node() {
    let server = Server::start("auto", &format!("write-rate-limit = 1\n{NEIGHBOUR}"));
    // Two errors that it held against the node would make the client shun it.
    let policy = ClientPolicy { max_error_rate: 1, ..ClientPolicy::default() };
    let client = Client::new(&policy, &server.address().to_string()).await.unwrap();
    let (key, bins, mut write) =
        (as_key!("test", "s", 1), [as_bin!("n", 1)], WritePolicy::default());
    write.base_policy.total_timeout = PATIENCE.as_millis() as u32;

    let outcomes = join_all((0..30).map(|_| client.put(&write, &key, &bins))).await;
    let errors: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    assert!(errors.len() > 2);
    for error in errors {
        assert_eq!(error.server_result_code(), Some(aerospike::ResultCode::QuotaExceeded));
        assert!(!error.in_doubt());
    }
    client.put(&write, &as_key!("neighbour", "s", 1), &bins).await.unwrap();
}
