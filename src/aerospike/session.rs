//! One connection: finds each frame in its input and hands it to whatever answers that kind.

use std::io::Read;
use std::net::SocketAddr;
use std::rc::Rc;

use flate2::bufread::ZlibDecoder;

use super::wire::ResultCode;
use super::wire::frame::{self, Kind};
use super::{Links, MAX_MESSAGE_BYTES, Service, command, info};
use crate::engine::Worker;

/// What the caller of [`Session::step`] does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Drop this many bytes from the front of the input, and step again.
    Consumed(usize),
    /// Send the output, and step again once more input has arrived.
    NeedMore,
    /// Send the output and close the connection, as the next frame cannot be found.
    Close,
}

/// The state of one connection.
pub struct Session {
    asker: info::Asker,
    links: Rc<Links>,
    skipping: Option<Oversized>,
}

/// A frame that is dropped as it arrives. Clients read only once they have sent all of a request,
/// so closing at its header would show them a broken connection instead of the reason.
struct Oversized {
    kind: Kind,
    remaining_bytes: usize,
}

impl Session {
    /// Starts a connection that a client made to `local_address`. `links` are its worker's.
    pub fn new(local_address: SocketAddr, links: Rc<Links>) -> Self {
        Self { asker: info::Asker::new(local_address), links, skipping: None }
    }

    /// Handles at most one frame, at the front of `input`, and appends its reply to `output`.
    pub async fn step(
        &mut self,
        service: &Service,
        worker: &Worker,
        input: &[u8],
        output: &mut Vec<u8>,
    ) -> Step {
        if self.skipping.is_some() {
            return self.skip(input, output);
        }
        let header = match frame::Header::parse(input) {
            Ok(Some(header)) => header,
            Ok(None) => return Step::NeedMore,
            Err(_) => return Step::Close,
        };
        if header.body_bytes > max_body_bytes(header.kind) {
            self.skipping =
                Some(Oversized { kind: header.kind, remaining_bytes: header.body_bytes });
            return Step::Consumed(frame::HEADER_BYTES);
        }
        let Some(body) = header.body(input) else { return Step::NeedMore };
        match header.kind {
            Kind::Message => command::run(service, &self.links, worker, body, output).await,
            Kind::Compressed => match inflate(body) {
                Ok(message) => command::run(service, &self.links, worker, &message, output).await,
                Err(code) => command::refuse(output, code),
            },
            Kind::Info => info::answer(service, &mut self.asker, body, output),
            Kind::Security => refuse_security(output),
        }
        Step::Consumed(header.frame_bytes())
    }

    fn skip(&mut self, input: &[u8], output: &mut Vec<u8>) -> Step {
        let Some(frame) = self.skipping.as_mut().filter(|_| !input.is_empty()) else {
            return Step::NeedMore;
        };
        let skipped = input.len().min(frame.remaining_bytes);
        frame.remaining_bytes -= skipped;
        if frame.remaining_bytes == 0 {
            match frame.kind {
                Kind::Message | Kind::Compressed => command::refuse(output, ResultCode::TOO_BIG),
                Kind::Info => info::refuse_as_too_large(output),
                Kind::Security => refuse_security(output),
            }
            self.skipping = None;
        }
        Step::Consumed(skipped)
    }
}

fn max_body_bytes(kind: Kind) -> usize {
    match kind {
        Kind::Message | Kind::Compressed => MAX_MESSAGE_BYTES,
        Kind::Info | Kind::Security => info::MAX_REQUEST_BYTES,
    }
}

/// The message in the body of a compressed frame.
fn inflate(body: &[u8]) -> Result<Vec<u8>, ResultCode> {
    let (claimed_bytes, deflated) = body.split_first_chunk().ok_or(ResultCode::PARAMETER)?;
    let mut decoder = ZlibDecoder::new(deflated);
    let mut header = [0; frame::HEADER_BYTES];
    decoder.read_exact(&mut header).map_err(|_| ResultCode::PARAMETER)?;
    let header = (frame::Header::parse(&header).ok().flatten())
        .filter(|header| header.kind == Kind::Message)
        .filter(|header| header.frame_bytes() as u64 == u64::from_be_bytes(*claimed_bytes))
        .ok_or(ResultCode::PARAMETER)?;
    if header.body_bytes > MAX_MESSAGE_BYTES {
        return Err(ResultCode::TOO_BIG);
    }
    // Asking for one byte more reaches the stream's checksum, or shows that the length was a lie.
    let mut message = Vec::new();
    match decoder.take(header.body_bytes as u64 + 1).read_to_end(&mut message) {
        Ok(length) if length == header.body_bytes => Ok(message),
        _ => Err(ResultCode::PARAMETER),
    }
}

/// Clients that hold credentials take this answer to a login to mean that none is needed.
fn refuse_security(output: &mut Vec<u8>) {
    let mut header = [0; 16];
    header[1] = ResultCode::SECURITY_NOT_ENABLED.0;
    frame::write(output, Kind::Security, |out| out.extend_from_slice(&header));
}
