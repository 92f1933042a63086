//! The messages that wait for one subscriber.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Name, Topic};
use crate::engine::Tickets;
use crate::redis::Reply;

/// About what a waiting message takes besides its text.
const OVERHEAD_BYTES: usize = 96;
const RETAINED_LETTERS: usize = 256;

pub struct Message {
    pub channel: Box<[u8]>,
    pub payload: Box<[u8]>,
    pub is_sharded: bool,
    /// Those of the transaction that published it.
    pub after: Tickets,
}

/// A message on its way to one subscription.
pub struct Letter {
    pub(super) message: Arc<Message>,
    pub(super) pattern: Option<Name>,
}

#[derive(Default)]
pub struct Outbox(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    letters: VecDeque<Letter>,
    bytes: u64,
    has_overflowed: bool,
}

impl Outbox {
    /// Returns false if the subscriber is too far behind. It then gets nothing more, as it could
    /// not tell what it had missed.
    pub(super) fn push(&self, letter: Letter, limit_bytes: u64) -> bool {
        let queue = &mut *self.0.lock();
        queue.bytes += letter.bytes();
        if queue.has_overflowed || queue.bytes > limit_bytes {
            *queue = Queue { has_overflowed: true, ..Queue::default() };
            return false;
        }
        queue.letters.push_back(letter);
        true
    }

    pub fn pop(&self) -> Option<Letter> {
        let queue = &mut *self.0.lock();
        let letter = queue.letters.pop_front()?;
        queue.bytes -= letter.bytes();
        if queue.letters.is_empty() {
            queue.letters.shrink_to(RETAINED_LETTERS);
        }
        Some(letter)
    }

    /// How many messages wait, and their bytes.
    pub fn size(&self) -> (usize, u64) {
        let queue = self.0.lock();
        (queue.letters.len(), queue.bytes)
    }

    pub fn has_overflowed(&self) -> bool {
        self.0.lock().has_overflowed
    }

    pub(super) fn retain(&self, is_wanted: impl Fn(Topic, &[u8]) -> bool) {
        let queue = &mut *self.0.lock();
        queue.letters.retain(|Letter { message, pattern }| match pattern {
            Some(pattern) => is_wanted(Topic::Pattern, pattern),
            None if message.is_sharded => is_wanted(Topic::Shard, &message.channel),
            None => is_wanted(Topic::Channel, &message.channel),
        });
        queue.bytes = queue.letters.iter().map(Letter::bytes).sum();
    }
}

impl Letter {
    /// Writes it once the write that it tells of is durable, and not at all if that fails.
    pub async fn deliver(&self, mut reply: Reply<'_>) {
        let Message { channel, payload, is_sharded, after } = &*self.message;
        for ticket in after {
            if ticket.outcome().await.is_err() {
                return;
            }
        }
        if let Some(pattern) = &self.pattern {
            reply.push(4);
            reply.bulk(b"pmessage");
            reply.bulk(pattern);
        } else {
            reply.push(3);
            reply.bulk(if *is_sharded { b"smessage" } else { b"message" });
        }
        reply.bulk(channel);
        reply.bulk(payload);
    }

    fn bytes(&self) -> u64 {
        (self.message.channel.len() + self.message.payload.len() + OVERHEAD_BYTES) as u64
    }
}
