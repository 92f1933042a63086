//! Tests that run the `drumlin` binary.

mod check_config;
