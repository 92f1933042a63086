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

pub use reply::refuse;
use request::Request;

use super::Service;
use super::wire::{Flags, Message, ResultCode};
use crate::engine::{self, Access, Worker};
use crate::record;

/// Runs the message in `body` and appends its reply to `output`.
pub async fn run(service: &Service, worker: &Worker, body: &[u8], output: &mut Vec<u8>) {
    let Ok(message) = Message::parse(body) else { return refuse(output, ResultCode::PARAMETER) };
    if message.header.flags.contains(Flags::BATCH) {
        return reply::refuse_batch(output, &message);
    }
    let request = match Request::check(message) {
        Ok(request) => request,
        Err(code) => return refuse(output, code),
    };
    let Some((namespace, statistics)) = service.namespace(request.namespace) else {
        return refuse(output, ResultCode::NAMESPACE_NOT_FOUND);
    };
    let reply_start = output.len();
    let (access, outcomes) = match (request.has(Flags::WRITE), request.has(Flags::DELETE)) {
        (false, _) => (Access::Read, &statistics.reads),
        (true, false) => (Access::Write, &statistics.writes),
        (true, true) => (Access::Write, &statistics.deletes),
    };
    let result = if let Err(refusal) = namespace.admit(worker, access, request.timeout()).await {
        Err(refusal.into())
    } else if access == Access::Read {
        read::run(namespace, worker, &request, output).await
    } else if request.has(Flags::DELETE) {
        delete::run(namespace, worker, &request, output).await
    } else {
        write::run(namespace, worker, &request, output).await
    };
    outcomes.count(worker, result);
    if let Err(code) = result {
        output.truncate(reply_start);
        reply::without_record(output, code);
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
            Error::NotMaster | Error::TooFewCopies => Self(11),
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
