//! Requests as Aerospike messages, and replies as outcomes.

use std::time::Duration;

use crate::aerospike::wire::{
    self, Flags, Header, Message, MessageWriter, Op, ResultCode, field, op, particle,
};
use crate::cli::bench::request::{Failure, Operation, Outcome, Request};
use crate::cli::bench::value::Values;
use crate::record::Digest;

const BIN: &[u8] = b"v";

const DEVICE_OVERLOAD: ResultCode = ResultCode(18);

/// What every request has in common.
pub struct Target {
    pub namespace: String,
    pub set: String,
    pub timeout: Duration,
}

impl Target {
    /// Appends the frame of `request`, and gives its key's digest.
    pub fn encode(&self, request: Request, values: &mut Values, out: &mut Vec<u8>) -> Digest {
        // Values have the integer keys from 0 up, and counters those from -1 down.
        let is_counter = matches!(request.operation, Operation::Increment | Operation::ReadCounter);
        let key = if is_counter { !request.key } else { request.key };
        let digest = wire::digest(self.set.as_bytes(), particle::INTEGER, &key.to_be_bytes());
        let flags = match request.operation {
            Operation::Read | Operation::ReadCounter => Flags::READ | Flags::GET_ALL,
            Operation::Replace { .. } => Flags::WRITE | Flags::CREATE_OR_REPLACE,
            Operation::Merge { .. } | Operation::Increment => Flags::WRITE,
            _ => unreachable!("--inbox requires --redis"),
        };
        let timeout_ms = self.timeout.as_millis() as u32;
        let mut message =
            MessageWriter::new(out, &Header { flags, timeout_ms, ..Header::default() });
        message.field(field::NAMESPACE, self.namespace.as_bytes());
        message.field(field::SET, self.set.as_bytes());
        message.field(field::DIGEST, &digest.0);
        let mut change =
            |kind, particle, data: &[u8]| message.op(Op { kind, name: BIN, particle, data });
        match request.operation {
            Operation::Replace { bytes } | Operation::Merge { bytes } => {
                change(op::WRITE, particle::BLOB, values.make(request.key, bytes));
            }
            Operation::Increment => change(op::ADD, particle::INTEGER, &1_i64.to_be_bytes()),
            _ => {}
        }
        message.finish();
        digest
    }
}

pub fn outcome(request: Request, reply: Message<'_>, values: &mut Values) -> Outcome {
    let bin = |particle| reply.ops().find(|bin| bin.name == BIN && bin.particle == particle);
    match (reply.header.result, request.operation) {
        (ResultCode::OK, Operation::Read) => match bin(particle::BLOB) {
            Some(bin) if values.is_right(request.key, bin.data) => Outcome::Done,
            _ => Outcome::Wrong,
        },
        (ResultCode::OK, Operation::ReadCounter) => bin(particle::INTEGER)
            .and_then(|bin| bin.data.try_into().ok())
            .map_or(Outcome::Wrong, |bytes| Outcome::Counter(i64::from_be_bytes(bytes))),
        (ResultCode::OK, _) => Outcome::Done,
        (ResultCode::NOT_FOUND, operation) if operation.is_read() => Outcome::Miss,
        (result, _) => Outcome::Failed(Failure {
            code: Some(result.0),
            cause: describe(result),
            in_doubt: result == ResultCode::TIMEOUT,
        }),
    }
}

fn describe(result: ResultCode) -> &'static str {
    match result {
        ResultCode::SERVER_ERROR => "server error",
        ResultCode::SERVER_FULL => "server full",
        ResultCode::TIMEOUT => "server timeout",
        ResultCode::TOO_BIG => "record too big",
        ResultCode::KEY_BUSY => "hot key",
        ResultCode::FORBIDDEN => "forbidden",
        ResultCode::UNAVAILABLE => "partition unavailable",
        DEVICE_OVERLOAD => "device overload",
        _ => "refused",
    }
}
