//! Tests that run the `drumlin` binary.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as the test does")]

mod bench;
mod check_config;
mod cluster;
mod common;
mod compression;
mod connection;
mod crashes;
mod devices;
mod install;
mod lifecycle;
mod maintenance;
mod memory;
mod protocol;
mod rate_limits;
mod redis;
mod reload;
