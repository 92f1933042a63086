//! A small Aerospike client: one request at a time, sent straight to its key's master, never retried.

mod client;
mod cluster;
mod command;
mod connection;
mod node;

pub use client::Client;
pub use cluster::Cluster;
