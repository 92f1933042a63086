//! Requests as Redis commands, and replies as outcomes.

use std::time::Duration;

use parking_lot::Mutex;

use super::connection::{Connection, Element};
use crate::cli::bench::request::{Failure, Operation, Outcome, Request};
use crate::cli::bench::value::{MessageId, Values};

/// Errors such as MOVED have many texts, and the report need not list them all.
const MAX_ERROR_TEXTS: usize = 20;

/// What one connection needs to make commands and check replies without allocating.
pub struct Commands {
    /// The prefix, and after it the rest of the latest key.
    key: Vec<u8>,
    prefix_bytes: usize,
    ttl_seconds: String,
    values: Values,
    last_message: MessageId,
}

impl Commands {
    pub fn new(key_prefix: &str, inbox_ttl: Duration) -> Self {
        Self {
            key: key_prefix.into(),
            prefix_bytes: key_prefix.len(),
            ttl_seconds: inbox_ttl.as_secs().to_string(),
            values: Values::default(),
            last_message: MessageId::of_new_sender(),
        }
    }

    /// Stops expecting later messages to be stored after earlier ones.
    pub fn change_sender(&mut self) {
        self.last_message = MessageId::of_new_sender();
    }

    pub fn queue(&mut self, request: Request, connection: &mut Connection) {
        let mut digits = itoa::Buffer::new();
        self.key.truncate(self.prefix_bytes);
        self.key.extend_from_slice(match request.operation {
            Operation::Read | Operation::Replace { .. } | Operation::Merge { .. } => b":",
            Operation::Increment | Operation::ReadCounter => b":counter:",
            _ => b":inbox:",
        });
        self.key.extend_from_slice(digits.format(request.key).as_bytes());
        let key = &self.key[..];
        match request.operation {
            Operation::Read | Operation::ReadCounter => connection.queue(&[b"GET", key]),
            Operation::Replace { bytes } | Operation::Merge { bytes } => {
                connection.queue(&[b"SET", key, self.values.make(request.key, bytes)]);
            }
            Operation::Increment => connection.queue(&[b"INCR", key]),
            Operation::ReadInbox { .. } => connection.queue(&[b"LRANGE", key, b"0", b"-1"]),
            Operation::Trim { messages } => {
                connection.queue(&[b"LTRIM", key, digits.format(messages).as_bytes(), b"-1"]);
            }
            Operation::Push { bytes } => self.queue_push(request.key, 1, bytes, connection),
            Operation::Fill { messages, bytes } => {
                connection.queue(&[b"DEL", key]);
                if messages > 0 {
                    self.queue_push(request.key, messages, bytes, connection);
                }
            }
        }
    }

    fn queue_push(&mut self, user: u64, messages: u32, bytes: usize, connection: &mut Connection) {
        connection.begin_command(2 + messages as usize);
        connection.add_argument(b"RPUSH");
        connection.add_argument(&self.key);
        for _ in 0..messages {
            self.last_message = self.last_message.next();
            connection.add_argument(self.values.make_message(user, self.last_message, bytes));
        }
        connection.queue(&[b"EXPIRE", &self.key, self.ttl_seconds.as_bytes()]);
    }

    /// Reads the replies to the commands of `request`. After an error the connection is unusable.
    pub async fn outcome(
        &mut self,
        request: Request,
        connection: &mut Connection,
    ) -> Result<Outcome, Failure> {
        let Request { key, operation } = request;
        Ok(match (operation, connection.next().await?) {
            (Operation::Push { .. }, first) => count_reply(first)?.and_rest(1, connection).await?,
            (Operation::Fill { messages: 1.., .. }, first) => {
                count_reply(first)?.and_rest(2, connection).await?
            }
            (Operation::Fill { .. } | Operation::Increment, reply) => count_reply(reply)?,
            (_, Element::Error(text)) => refusal(text),
            (Operation::Read | Operation::ReadCounter, Element::Null) => Outcome::Miss,
            (Operation::Read, Element::Bulk(value)) if self.values.is_right(key, value) => {
                Outcome::Done
            }
            (Operation::Read, Element::Bulk(_)) => Outcome::Wrong,
            (Operation::ReadCounter, Element::Bulk(text)) => {
                String::from_utf8_lossy(text).parse().map_or(Outcome::Wrong, Outcome::Counter)
            }
            (Operation::ReadInbox { .. }, Element::Array(messages)) => {
                self.check_inbox(key, messages, connection).await?
            }
            (_, Element::Status) if !operation.is_read() => Outcome::Done,
            _ => return Err(Failure::BAD_REPLY),
        })
    }

    async fn check_inbox(
        &mut self,
        user: u64,
        messages: u32,
        connection: &mut Connection,
    ) -> Result<Outcome, Failure> {
        let (mut outcome, mut previous) = (Outcome::Inbox { messages }, None);
        for _ in 0..messages {
            let Element::Bulk(message) = connection.next().await? else {
                return Err(Failure::BAD_REPLY);
            };
            match self.values.identify_message(user, message) {
                Some(id) if previous.is_none_or(|previous| id.may_follow(previous)) => {
                    previous = Some(id);
                }
                _ => outcome = Outcome::Wrong,
            }
        }
        Ok(outcome)
    }
}

/// The outcome of a write that answers with a count.
fn count_reply(reply: Element<&[u8]>) -> Result<Outcome, Failure> {
    match reply {
        Element::Integer => Ok(Outcome::Done),
        Element::Error(text) => Ok(refusal(text)),
        _ => Err(Failure::BAD_REPLY),
    }
}

impl Outcome {
    /// Reads the counts that answer a request's other commands. The first refusal is its outcome.
    async fn and_rest(mut self, rest: usize, connection: &mut Connection) -> Result<Self, Failure> {
        for _ in 0..rest {
            let next = count_reply(connection.next().await?)?;
            if self == Self::Done {
                self = next;
            }
        }
        Ok(self)
    }
}

/// Each distinct text is kept for good, so that an outcome stays `Copy`.
fn refusal(text: &[u8]) -> Outcome {
    static TEXTS: Mutex<Vec<&'static str>> = Mutex::new(Vec::new());
    let (text, mut texts) = (String::from_utf8_lossy(text), TEXTS.lock());
    if texts.len() < MAX_ERROR_TEXTS && !texts.contains(&&*text) {
        texts.push(text.to_string().leak());
    }
    let cause = texts.iter().find(|known| **known == text).unwrap_or(&"other error replies");
    Outcome::Failed(Failure { code: None, cause, in_doubt: false })
}
