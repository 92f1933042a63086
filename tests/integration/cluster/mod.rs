//! Several real nodes as one store.

mod aerospike;
mod faults;
mod harness;
mod records;
mod redis;
mod relay;
