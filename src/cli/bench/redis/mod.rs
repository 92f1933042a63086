//! A small RESP2 client: a pipeline at a time to one server, never retried.

mod client;
mod command;
mod connection;

pub use client::{Client, Server};
