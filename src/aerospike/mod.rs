//! The Aerospike protocol.
