//! The Redis protocol, through a real server's port.

mod access;
mod bad_input;
mod blocking;
pub mod client;
mod clients;
mod collections;
mod pubsub;
mod settings;
