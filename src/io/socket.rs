//! A connection, on any back end.

use std::io;
use std::net::TcpStream;
use std::rc::Rc;

use bytes::BytesMut;

use super::{Io, portable, ring, simulated};

/// A TCP connection driven by this thread's reactor.
pub struct Socket(pub(super) Kind);

pub(super) enum Kind {
    Ring(ring::Socket),
    Portable(portable::Socket),
    Simulated(Box<simulated::Stream>),
}

/// A connection on its way to another thread.
pub struct Parked(ParkedKind);

enum ParkedKind {
    Tcp(TcpStream),
    Simulated(Box<simulated::Stream>),
}

impl Parked {
    /// Has this thread's reactor drive it.
    pub fn resume(self, io: &Io) -> io::Result<Socket> {
        match self.0 {
            ParkedKind::Tcp(stream) => io.adopt(Rc::new(stream)),
            ParkedKind::Simulated(stream) => Ok(Socket(Kind::Simulated(stream))),
        }
    }
}

impl From<simulated::Stream> for Socket {
    fn from(stream: simulated::Stream) -> Self {
        Self(Kind::Simulated(Box::new(stream)))
    }
}

impl Socket {
    /// Waits for more bytes and appends them to `input`. Returns false at the end of the stream.
    pub async fn receive(&self, input: &mut BytesMut) -> io::Result<bool> {
        match &self.0 {
            Kind::Ring(socket) => socket.receive(input).await,
            Kind::Portable(socket) => socket.receive(input).await,
            Kind::Simulated(stream) => Box::pin(stream.receive(input)).await,
        }
    }

    /// Takes the bytes of `output` to be sent. Waits only if the peer is not keeping up.
    pub async fn send(&self, output: &mut Vec<u8>) -> io::Result<()> {
        match &self.0 {
            Kind::Ring(socket) => socket.send(output).await,
            Kind::Portable(socket) => socket.send(output).await,
            Kind::Simulated(stream) => Box::pin(stream.send(output)).await,
        }
    }

    /// Waits until the kernel has everything given to [`send`](Self::send), and lets go.
    pub async fn close(self) -> io::Result<()> {
        match &self.0 {
            Kind::Ring(socket) => socket.sent().await,
            Kind::Portable(_) | Kind::Simulated(_) => Ok(()),
        }
    }

    /// Takes it off this thread's reactor, which must not be a ring, since that reads ahead.
    pub fn park(self) -> io::Result<Parked> {
        Ok(Parked(match self.0 {
            Kind::Ring(_) => return Err(io::ErrorKind::Unsupported.into()),
            Kind::Portable(socket) => ParkedKind::Tcp(socket.into_stream()?),
            Kind::Simulated(stream) => ParkedKind::Simulated(stream),
        }))
    }
}

/// The most buffer space that a connection keeps between messages.
const RETAINED_BYTES: usize = 64 << 10;

/// Empties a send buffer, and frees it if a large reply has swollen it.
pub(super) fn recycle_output(output: &mut Vec<u8>) {
    if output.capacity() > RETAINED_BYTES {
        *output = Vec::new();
    }
    output.clear();
}

/// Frees an emptied receive buffer if a large request has swollen it.
pub(super) fn recycle_input(input: &mut BytesMut) {
    if input.is_empty() && input.try_reclaim(RETAINED_BYTES + 1) {
        *input = BytesMut::new();
    }
}
