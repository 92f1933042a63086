//! A client's connection, on either back end.

use std::io;

use bytes::BytesMut;

use super::{portable, ring};

/// A TCP connection driven by this thread's reactor.
pub struct Socket(pub(super) Kind);

pub(super) enum Kind {
    Ring(ring::Socket),
    Portable(portable::Socket),
}

impl Socket {
    /// Waits for more bytes and appends them to `input`. Returns false at the end of the stream.
    pub async fn receive(&self, input: &mut BytesMut) -> io::Result<bool> {
        match &self.0 {
            Kind::Ring(socket) => socket.receive(input).await,
            Kind::Portable(socket) => socket.receive(input).await,
        }
    }

    /// Takes the bytes of `output` to be sent. Waits only if the peer is not keeping up.
    pub async fn send(&self, output: &mut Vec<u8>) -> io::Result<()> {
        match &self.0 {
            Kind::Ring(socket) => socket.send(output).await,
            Kind::Portable(socket) => socket.send(output).await,
        }
    }

    /// Waits until the kernel has everything given to [`send`](Self::send), and lets go.
    pub async fn close(self) -> io::Result<()> {
        match &self.0 {
            Kind::Ring(socket) => socket.sent().await,
            Kind::Portable(_) => Ok(()),
        }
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
