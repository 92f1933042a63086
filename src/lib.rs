//! Drumlin, an SSD key-value server.
//!
//! Imports point down this list only: `cli`, `server`, `admin`, `aerospike` and `redis`, `cluster`,
//! `engine`, `storage`, then `io`, `record` and `config`. `docs/architecture.md` follows a request
//! through them.

pub mod admin;
pub mod aerospike;
pub mod cli;
pub mod cluster;
pub mod config;
pub mod engine;
pub mod io;
pub mod record;
pub mod redis;
pub mod server;
pub mod storage;
