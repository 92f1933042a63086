//! The engine and storage on simulated drives and simulated time.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod faults;
mod machine;
mod model;
mod power_cuts;
mod transactions;
