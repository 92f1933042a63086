//! Runs the tests in `tests/python/aerospike` with the official Python client.

use super::on_both_paths;
use crate::install::{pytest, run};

#[test]
fn the_official_python_client_works() {
    on_both_paths("", |server| {
        run(pytest("aerospike").env("DRUMLIN_PORT", server.address().port().to_string()));
    });
}
