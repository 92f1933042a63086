//! The Aerospike protocol, through the official clients and through bare sockets.

mod bad_input;
mod commands;
mod damage;
mod hot_keys;
mod info;
mod limits;
mod python_client;
mod rust_client;

use crate::common::{IO_PATHS, Server};

/// Runs `test` on a fresh node for each I/O path. `settings` are added to `[namespace.test]`.
fn on_both_paths(settings: &str, test: impl Fn(&Server)) {
    IO_PATHS.iter().for_each(|io| test(&Server::start(io, settings)));
}
