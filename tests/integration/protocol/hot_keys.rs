//! Many writers on one key.

use drumlin::aerospike::wire::ResultCode;

use super::on_both_paths;
use crate::common::Server;
use crate::connection::{Command, Connection, add_one};

const WRITERS: usize = 128;
const ROUNDS: usize = 20;

/// Has every writer add to one key at once, checks the count, and gives the number refused.
fn stampede(server: &Server) -> usize {
    let mut reader = Connection::open(server);
    let mut writers: Vec<_> = (0..WRITERS).map(|_| Connection::open(server)).collect();
    let add = Command::operate("hot", &[add_one("n")]);
    reader.run(&add);
    let mut refused = 0;
    for _ in 0..ROUNDS {
        writers.iter_mut().for_each(|writer| writer.send(&add.encode()));
        // A read is never refused as hot.
        reader.run(&Command::get("hot"));
        for writer in &mut writers {
            match writer.reply().header.result {
                ResultCode::KEY_BUSY => refused += 1,
                result => assert_eq!(result, ResultCode::OK),
            }
        }
    }
    let applied = (1 + WRITERS * ROUNDS - refused) as i64;
    assert_eq!(reader.run(&Command::get("hot")).values, [applied.to_be_bytes()]);
    let figures = reader.figures("namespace/test");
    assert_eq!(figures["fail_key_busy"], refused as u64);
    assert_eq!(figures["client_write_error"], refused as u64);
    refused
}

#[test]
fn writes_over_the_pending_limit_get_error_14_and_are_not_applied() {
    on_both_paths("transaction-pending-limit = 2", |server| assert!(stampede(server) > 0));
}

#[test]
fn with_no_limit_every_write_counts() {
    on_both_paths("transaction-pending-limit = 0", |server| assert_eq!(stampede(server), 0));
}
