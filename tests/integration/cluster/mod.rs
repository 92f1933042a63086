//! Several real nodes as one store.

mod aerospike;
mod disks;
mod faults;
mod forming;
mod harness;
mod operator;
mod records;
mod redis;
mod relay;
