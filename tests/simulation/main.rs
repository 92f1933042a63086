//! The engine and storage on simulated drives and simulated time.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod cleaning;
mod cluster;
mod damage;
mod devices;
mod eviction;
mod expiry;
mod faults;
mod machine;
mod power_cuts;
mod redis;
mod snapshots;
mod transactions;
