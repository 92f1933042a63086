//! A fixed set of Aerospike records, to write and to look for.

use std::ops::Range;

use drumlin::aerospike::wire::ResultCode;

use super::harness::{Cluster, eventually};
use crate::connection::{Command, Connection};

pub const KEYS: Range<usize> = 0..300;

fn key(number: usize) -> String {
    format!("key {number}")
}

impl Cluster {
    /// Gives the keys this value through one node, trying again while the cluster recovers.
    #[track_caller]
    pub fn write(&self, number: usize, keys: Range<usize>, value: &str) {
        let mut connection = Connection::to(self.aerospike(number));
        for key in keys.map(key) {
            eventually(|| match connection.result_of(&Command::put(&key, value.as_bytes())) {
                ResultCode::OK => Ok(()),
                code => Err(format!("{key}: {code:?}")),
            });
        }
    }

    pub fn delete(&self, number: usize, keys: Range<usize>) {
        let mut connection = Connection::to(self.aerospike(number));
        keys.for_each(|it| _ = connection.run(&Command::delete(&key(it))));
    }

    /// Asserts the keys' value through one node. It waits out errors, but not a wrong answer.
    #[track_caller]
    pub fn expect(&self, number: usize, keys: Range<usize>, value: Option<&str>) {
        let mut connection = Connection::to(self.aerospike(number));
        for key in keys.map(key) {
            let found = eventually(|| {
                let reply = connection.try_run(&Command::get(&key)).unwrap();
                match reply.header.result {
                    ResultCode::OK => Ok(Some(String::from_utf8(reply.values.concat()).unwrap())),
                    ResultCode::NOT_FOUND => Ok(None),
                    code => Err(format!("{key}: {code:?}")),
                }
            });
            assert_eq!(found.as_deref(), value, "{key}, through node {number}");
        }
    }

    /// Waits until the running nodes hold this many records between them, of all copies.
    #[track_caller]
    pub fn expect_copies(&self, count: usize) {
        let held = |it| Connection::to(self.aerospike(it)).figures("namespace/test")["objects"];
        eventually(|| {
            let held: Vec<_> = self.running().map(held).collect();
            let is_right = held.iter().sum::<u64>() == count as u64;
            is_right.then_some(()).ok_or_else(|| format!("{held:?} is not {count} in all"))
        });
    }
}
