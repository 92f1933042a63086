//! The Redis protocol, through a real server's port.

pub mod client;
