//! Commands on one record: a read, a write or a delete.
//!
//! Each checks all it can before it takes a lock, and asks the device only for what the index
//! cannot tell. A command that fails is not applied in part.

mod bins;
mod delete;
mod expiry;
mod read;
mod reply;
mod request;
mod write;

use std::time::Duration;

pub use reply::refuse;
use request::Request;

use super::statistics::{CommandStatistics, Outcomes};
use super::wire::{Flags, Message, ResultCode};
use super::{Links, Service, forward};
use crate::engine::{self, Access, Namespace, Worker};
use crate::record;

/// Runs a client's message, which is in `body`, and appends its reply to `output`.
pub async fn run(
    service: &Service,
    links: &Links,
    worker: &Worker,
    body: &[u8],
    output: &mut Vec<u8>,
) {
    let Some(command) = Command::parse(service, body, output) else { return };
    let result = match command.namespace.admit(worker, command.access(), command.timeout()).await {
        Ok(()) => command.execute(worker, output).await,
        Err(refusal) => Err(refusal.into()),
    };
    let result = match (result, &service.cluster) {
        // Boxed, so that it is not part of every connection's future.
        (Err(ResultCode::NOT_MASTER), Some(cluster)) => {
            Box::pin(forward::run(cluster, links, worker, &command, output)).await
        }
        _ => result.map(|()| ResultCode::OK),
    };
    let code = result.unwrap_or_else(|code| {
        reply::without_record(output, code);
        code
    });
    command.outcomes().count(worker, code);
}

/// Like [`run`], for a message that another node has already admitted, and will count.
pub async fn run_forwarded(service: &Service, worker: &Worker, body: &[u8], output: &mut Vec<u8>) {
    if let Some(command) = Command::parse(service, body, output)
        && let Err(code) = command.execute(worker, output).await
    {
        // Other nodes are answered while this one closes its stores.
        let is_closed = code == ResultCode::FORBIDDEN && !command.namespace.store().has_failed();
        reply::without_record(output, if is_closed { ResultCode::NOT_MASTER } else { code });
    }
}

/// A request on a namespace that this node has.
pub struct Command<'a> {
    /// The message, as it was sent.
    pub body: &'a [u8],
    pub namespace: &'a Namespace,
    pub statistics: &'a CommandStatistics,
    request: Request<'a>,
}

impl<'a> Command<'a> {
    /// Gives the command, or appends its refusal to `output`.
    fn parse(service: &'a Service, body: &'a [u8], output: &mut Vec<u8>) -> Option<Self> {
        let message = Message::parse(body).map_err(|_| ResultCode::PARAMETER);
        if let Ok(batch) = &message
            && batch.header.flags.contains(Flags::BATCH)
        {
            reply::refuse_batch(output, batch);
            return None;
        }
        let command = message.and_then(Request::check).and_then(|request| {
            let (namespace, statistics) =
                service.namespace(request.namespace).ok_or(ResultCode::NAMESPACE_NOT_FOUND)?;
            Ok(Self { body, namespace, statistics, request })
        });
        command.map_err(|code| refuse(output, code)).ok()
    }

    pub fn partition(&self) -> usize {
        self.request.digest.partition()
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.request.timeout()
    }

    pub fn access(&self) -> Access {
        if self.request.has(Flags::WRITE) { Access::Write } else { Access::Read }
    }

    fn outcomes(&self) -> &Outcomes {
        match self.access() {
            Access::Read => &self.statistics.reads,
            Access::Write if self.request.has(Flags::DELETE) => &self.statistics.deletes,
            Access::Write => &self.statistics.writes,
        }
    }

    /// Runs it on this node. Appends its reply only if it succeeds.
    pub async fn execute(&self, worker: &Worker, output: &mut Vec<u8>) -> Result<(), ResultCode> {
        let Self { namespace, request, .. } = self;
        require(namespace.serves(self.partition()), ResultCode::NOT_MASTER)?;
        let reply_start = output.len();
        let result = if self.access() == Access::Read {
            read::run(namespace, worker, request, output).await
        } else if request.has(Flags::DELETE) {
            delete::run(namespace, worker, request, output).await
        } else {
            write::run(namespace, worker, request, output).await
        };
        result.inspect_err(|_| output.truncate(reply_start))
    }
}

fn require(condition: bool, otherwise: ResultCode) -> Result<(), ResultCode> {
    if condition { Ok(()) } else { Err(otherwise) }
}

impl From<engine::Error> for ResultCode {
    fn from(error: engine::Error) -> Self {
        use engine::Error;
        match error {
            Error::KeyBusy => Self::KEY_BUSY,
            Error::Full => Self::SERVER_FULL,
            Error::TooLarge => Self::TOO_BIG,
            Error::TooManySets => Self::PARAMETER,
            Error::Damaged | Error::ReadFailed => Self::SERVER_ERROR,
            Error::WritesStopped => Self::FORBIDDEN,
            Error::NotMaster => Self::NOT_MASTER,
            Error::TooFewCopies => Self::UNAVAILABLE,
            // The only code that clients do not take to mean "not applied".
            Error::OutcomeUnknown => Self::TIMEOUT,
        }
    }
}

impl From<engine::OverRateLimit> for ResultCode {
    fn from(_: engine::OverRateLimit) -> Self {
        Self::QUOTA_EXCEEDED
    }
}

impl From<record::TooLarge> for ResultCode {
    fn from(_: record::TooLarge) -> Self {
        Self::TOO_BIG
    }
}

impl From<record::Malformed> for ResultCode {
    fn from(_: record::Malformed) -> Self {
        Self::SERVER_ERROR
    }
}
