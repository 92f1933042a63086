//! Channels and their subscribers.

use crate::storage::Ticket;

#[derive(Default)]
pub struct PubSub {}

impl PubSub {
    pub fn has_subscribers(&self) -> bool {
        false
    }

    /// Queues a message, to be sent once `after` is durable. Returns how many will get it.
    pub fn publish(&self, channel: &[u8], _: &[u8], is_sharded: bool, _: Option<&Ticket>) -> u64 {
        self.receivers(channel, is_sharded)
    }

    /// How many would get a message published now.
    pub fn receivers(&self, _channel: &[u8], _is_sharded: bool) -> u64 {
        0
    }
}
