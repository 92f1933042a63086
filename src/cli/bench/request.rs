//! What is asked of a server and what comes of it, in terms of no protocol.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub key: u64,
    pub operation: Operation,
}

/// Values, counters and inboxes have separate keys, so the kinds of run cannot spoil each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Read,
    Replace {
        bytes: usize,
    },
    Merge {
        bytes: usize,
    },
    Increment,
    ReadCounter,
    /// Replaces an inbox.
    Fill {
        messages: u32,
        bytes: usize,
    },
    /// Adds a message to an inbox, and renews its TTL.
    Push {
        bytes: usize,
    },
    /// Reads a whole inbox. A read that collects is followed by a trim.
    ReadInbox {
        collects: bool,
    },
    /// Removes the oldest messages.
    Trim {
        messages: u32,
    },
}

impl Operation {
    pub fn is_read(self) -> bool {
        matches!(self, Self::Read | Self::ReadCounter | Self::ReadInbox { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A write was acknowledged, or a read gave the right value.
    Done,
    /// A counter was read.
    Counter(i64),
    /// An inbox, which may be empty, was read and is right.
    Inbox {
        messages: u32,
    },
    /// A read found no record.
    Miss,
    /// A read gave something that this tool never wrote to that key.
    Wrong,
    Failed(Failure),
}

impl Outcome {
    pub fn failure(self) -> Option<Failure> {
        if let Self::Failed(failure) = self { Some(failure) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Failure {
    /// The server's result code, if it sent one.
    pub code: Option<u8>,
    pub cause: &'static str,
    /// A write that failed this way may have been applied all the same.
    pub in_doubt: bool,
}

impl Failure {
    pub const UNREACHABLE: Self = Self { code: None, cause: "cannot connect", in_doubt: false };
    pub const TIMEOUT: Self = Self { code: None, cause: "no reply in time", in_doubt: true };
    pub const DISCONNECTED: Self = Self { code: None, cause: "connection lost", in_doubt: true };
    pub const BAD_REPLY: Self = Self { code: None, cause: "malformed reply", in_doubt: true };
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.code {
            Some(code) => write!(f, "{} (code {code})", self.cause),
            None => f.write_str(self.cause),
        }
    }
}
