//! The Redis protocol, through a real server's port.

mod access;
mod bad_input;
pub mod client;
mod clients;
mod pubsub;
mod settings;
