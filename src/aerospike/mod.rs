//! The Aerospike protocol.

pub mod wire;
