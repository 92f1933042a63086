//! What is known of each connection.

use super::{Protocol, executor};

/// The state that a connection's commands see and change.
#[derive(Default)]
pub struct Client {
    pub db: u8,
    pub protocol: Protocol,
    pub state: executor::State,
}
