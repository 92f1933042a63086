//! Tests that run the `drumlin` binary.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as the test does")]

mod bench;
mod check_config;
#[expect(dead_code, reason = "the protocol's tests use only part of it")]
mod common;
mod protocol;
