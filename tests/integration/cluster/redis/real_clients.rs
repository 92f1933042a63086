//! Real Redis clients in each mode, which end by killing a node.

use std::process::Command;

use super::*;
use crate::install::{PROJECT, node, pytest, run};

/// Gives the tests a node that stays, and the standalone namespace's master to kill.
fn with_a_cluster(tests: &mut Command) {
    let modes = [STANDALONE, CLUSTER, PROXY];
    let cluster = three_nodes(&modes);
    let (victim, seed) = (cluster.master(), cluster.others(cluster.master())[0]);
    for mode in modes {
        tests
            .env(format!("DRUMLIN_{}", mode.to_uppercase()), cluster.redis(seed, mode).to_string());
    }
    run(tests.env("DRUMLIN_VICTIM", cluster.process(victim).id().to_string()));
}

#[test]
fn redis_py_works_in_each_mode() {
    with_a_cluster(&mut pytest("redis_cluster"));
}

#[test]
fn ioredis_works_in_each_mode() {
    let tests = format!("{PROJECT}/tests/node/cluster.test.js");
    // After a failure, a client may go on reconnecting for ever.
    with_a_cluster(node().args(["--test", "--test-force-exit", &tests]));
}
