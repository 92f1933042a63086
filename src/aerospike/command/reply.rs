//! The reply to a command.

use super::bins::{Bin, Bins};
use super::request::Request;
use super::{expiry, require};
use crate::aerospike::MAX_MESSAGE_BYTES;
use crate::aerospike::wire::{
    Flags, Header, Message, MessageWriter, Op, ResultCode, field, frame, op, particle,
};

/// Answers a message that was not run. It may have been a batch or a scan, whose client goes on
/// reading until a message says that it is the last.
pub fn refuse(output: &mut Vec<u8>, result: ResultCode) {
    let header = Header { result, flags: Flags::LAST, ..Header::default() };
    MessageWriter::new(output, &header).finish();
}

/// Refuses each row of a batch, then the whole. The Rust client takes the last message's error for
/// the first row's, and would otherwise report no failure for the rest.
pub fn refuse_batch(output: &mut Vec<u8>, batch: &Message<'_>) {
    /// A row's number, digest and flag byte.
    const MIN_ROW_BYTES: usize = 25;
    let result = ResultCode::UNSUPPORTED;
    if let Some(rows) = batch.fields().find(|field| field.kind == field::BATCH) {
        let claimed = rows.data.first_chunk().map_or(0, |&count| u32::from_be_bytes(count));
        for row in (0..claimed).take(rows.data.len() / MIN_ROW_BYTES) {
            MessageWriter::new(output, &Header { result, timeout_ms: row, ..Header::default() })
                .finish();
        }
    }
    refuse(output, result);
}

/// Answers with a result code alone.
pub fn without_record(output: &mut Vec<u8>, result: ResultCode) {
    MessageWriter::new(output, &Header { result, ..Header::default() }).finish();
}

/// A successful reply in the making.
pub struct Reply<'a>(MessageWriter<'a>);

impl<'a> Reply<'a> {
    pub fn new(output: &'a mut Vec<u8>) -> Self {
        Self(MessageWriter::new(output, &Header::default()))
    }

    /// Returns a bin. A request can name one large bin many times, so this can run out of room.
    pub fn bin(&mut self, bin: &Bin<'_>) -> Result<(), ResultCode> {
        self.start_op(op::READ, bin.name, bin.particle, bin.value.len())?;
        bin.value.for_each_piece(|piece| self.0.extend(piece));
        Ok(())
    }

    /// Returns the bin that `op` reads.
    pub fn named_bin(
        &mut self,
        request: &Request<'_>,
        op: &Op<'_>,
        bins: &mut Bins<'_>,
    ) -> Result<(), ResultCode> {
        match bins.get(op.name) {
            Some(bin) => self.bin(bin),
            None => self.no_value(request, op),
        }
    }

    /// Marks the place of an operation that gave nothing, for clients that match results to
    /// operations by position.
    pub fn no_value(&mut self, request: &Request<'_>, op: &Op<'_>) -> Result<(), ResultCode> {
        if request.has(Flags::RESPOND_ALL_OPS) {
            self.start_op(op.kind, op.name, particle::NULL, 0)?;
        }
        Ok(())
    }

    fn start_op(
        &mut self,
        kind: u8,
        name: &[u8],
        particle: u8,
        data_bytes: usize,
    ) -> Result<(), ResultCode> {
        require(self.0.op_count() < u16::MAX, ResultCode::TOO_BIG)?;
        self.0.start_op(kind, name, particle, data_bytes);
        let body_bytes = self.0.frame_bytes() - frame::HEADER_BYTES + data_bytes;
        require(body_bytes <= MAX_MESSAGE_BYTES, ResultCode::TOO_BIG)
    }

    /// Ends the reply with the record's state after the command.
    pub fn finish(mut self, generation: u16, expires_ms: Option<u64>) {
        let (generation, ttl) = (generation.into(), expiry::to_wire(expires_ms));
        self.0.set_header(&Header { generation, ttl, ..Header::default() });
        self.0.finish();
    }
}
