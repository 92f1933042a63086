//! One connection's TLS, with no socket. Records are decrypted in the buffer that they arrive in.

use std::io::{self, ErrorKind};

use bytes::{Buf, BytesMut};
use rustls::client::UnbufferedClientConnection;
use rustls::server::UnbufferedServerConnection;
use rustls::unbuffered::{ConnectionState, EncodeError, EncryptError, UnbufferedStatus};
use rustls::{AlertDescription, Error};

use super::greeting::OTHER_NAME;
use super::refusal;

const RECORD_BYTES: usize = 16 << 10;
/// A record's header, content type and tag.
const OVERHEAD_BYTES: usize = 5 + 1 + 16;
/// The most buffer space that is kept between sends.
const RETAINED_BYTES: usize = 64 << 10;

pub enum Side {
    Caller(UnbufferedClientConnection),
    Callee(UnbufferedServerConnection),
}

pub struct Tls {
    side: Side,
    /// The start of a record whose rest has not come.
    incoming: BytesMut,
    /// Records of TLS's own, which must be sent before any others.
    pub outgoing: Vec<u8>,
}

/// What one call into rustls works on.
struct Buffers<'a> {
    to_encrypt: &'a [u8],
    outgoing: &'a mut Vec<u8>,
    decrypted: &'a mut BytesMut,
}

impl Tls {
    pub fn new(side: Side) -> Self {
        Self { side, incoming: BytesMut::new(), outgoing: Vec::new() }
    }

    pub fn is_handshaking(&self) -> bool {
        match &self.side {
            Side::Caller(connection) => connection.is_handshaking(),
            Side::Callee(connection) => connection.is_handshaking(),
        }
    }

    /// Takes all of `arrived`, and appends what its whole records hold to `decrypted`.
    pub fn decrypt(&mut self, arrived: &mut BytesMut, decrypted: &mut BytesMut) -> io::Result<()> {
        if self.incoming.is_empty() {
            std::mem::swap(&mut self.incoming, arrived);
        } else {
            self.incoming.extend_from_slice(arrived);
            arrived.clear();
        }
        self.advance(&[], decrypted)
    }

    /// Replaces `bytes` with the records to send for them.
    pub fn encrypt(&mut self, bytes: &mut Vec<u8>, decrypted: &mut BytesMut) -> io::Result<()> {
        self.advance(bytes, decrypted)?;
        std::mem::swap(bytes, &mut self.outgoing);
        if self.outgoing.capacity() > RETAINED_BYTES {
            self.outgoing = Vec::new();
        }
        self.outgoing.clear();
        Ok(())
    }

    fn advance(&mut self, to_encrypt: &[u8], decrypted: &mut BytesMut) -> io::Result<()> {
        loop {
            match self.step(to_encrypt, decrypted) {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(error) => {
                    // Collects the alert, if there is one.
                    while self.wants_write() && self.step(&[], decrypted).is_ok() {}
                    return Err(error);
                }
            }
        }
    }

    fn wants_write(&self) -> bool {
        match &self.side {
            Side::Caller(connection) => connection.wants_write(),
            Side::Callee(connection) => connection.wants_write(),
        }
    }

    /// Returns whether there is more to do.
    fn step(&mut self, to_encrypt: &[u8], decrypted: &mut BytesMut) -> io::Result<bool> {
        let buffers = Buffers { to_encrypt, outgoing: &mut self.outgoing, decrypted };
        let (used, more) = match &mut self.side {
            Side::Caller(it) => buffers.follow(it.process_tls_records(&mut self.incoming)),
            Side::Callee(it) => buffers.follow(it.process_tls_records(&mut self.incoming)),
        };
        self.incoming.advance(used);
        more
    }
}

impl Buffers<'_> {
    fn follow<D>(self, status: UnbufferedStatus<'_, '_, D>) -> (usize, io::Result<bool>) {
        let mut used = status.discard;
        let more = status.state.map_err(explain).and_then(|state| self.act(state, &mut used));
        (used, more)
    }

    fn act<D>(self, state: ConnectionState<'_, '_, D>, used: &mut usize) -> io::Result<bool> {
        match state {
            ConnectionState::ReadTraffic(mut traffic) => {
                while let Some(record) = traffic.next_record() {
                    let record = record.map_err(explain)?;
                    self.decrypted.extend_from_slice(record.payload);
                    *used += record.discard;
                }
            }
            ConnectionState::EncodeTlsData(mut data) => {
                append(self.outgoing, 0, |space| match data.encode(space) {
                    Err(EncodeError::InsufficientSize(it)) => Ok(Err(it.required_size)),
                    written => written.map(Ok).map_err(io::Error::other),
                })?;
            }
            ConnectionState::TransmitTlsData(data) => data.done(),
            ConnectionState::WriteTraffic(mut traffic) if !self.to_encrypt.is_empty() => {
                let plain = self.to_encrypt;
                let length = plain.len() + plain.len().div_ceil(RECORD_BYTES) * OVERHEAD_BYTES;
                append(self.outgoing, length, |space| match traffic.encrypt(plain, space) {
                    Err(EncryptError::InsufficientSize(it)) => Ok(Err(it.required_size)),
                    written => written.map(Ok).map_err(io::Error::other),
                })?;
                return Ok(false);
            }
            ConnectionState::WriteTraffic(_) | ConnectionState::BlockedHandshake => {
                return Ok(false);
            }
            // Nodes send no closing alert, as their messages are framed, and no early data.
            _ => return Err(ErrorKind::ConnectionAborted.into()),
        }
        Ok(true)
    }
}

/// Has `write` fill new space at the end of `buffer`. It gives its length, or the space it needs.
fn append(
    buffer: &mut Vec<u8>,
    mut space: usize,
    mut write: impl FnMut(&mut [u8]) -> io::Result<Result<usize, usize>>,
) -> io::Result<()> {
    let start = buffer.len();
    loop {
        buffer.resize(start + space, 0);
        match write(&mut buffer[start..])? {
            Ok(length) => {
                buffer.truncate(start + length);
                return Ok(());
            }
            Err(needed) => space = needed,
        }
    }
}

fn explain(error: Error) -> io::Error {
    match error {
        Error::InvalidCertificate(_) | Error::AlertReceived(AlertDescription::AccessDenied) => {
            refusal("the peer has another cluster `secret`")
        }
        Error::NoApplicationProtocol
        | Error::AlertReceived(AlertDescription::NoApplicationProtocol) => refusal(OTHER_NAME),
        error => io::Error::new(ErrorKind::InvalidData, error),
    }
}
