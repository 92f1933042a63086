//! The Redis protocol, through a real server's port.

mod access;
mod bad_input;
mod bench;
mod blocking;
pub mod client;
mod clients;
mod collections;
pub mod differential;
mod pubsub;
mod real;
mod real_clients;
mod scripts;
mod settings;
mod strings;
mod transactions;
