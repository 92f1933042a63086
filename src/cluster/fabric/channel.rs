//! An open connection to another node.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};

use bytes::BytesMut;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::tls::Tls;
use super::{Purpose, put_message, take_message};
use crate::cluster::map::NodeId;
use crate::io::{Io, Parked, Socket};

/// The most that a stranger may send before it has proved itself. A node sends under 1 KiB.
const HANDSHAKE_BYTES: usize = 16 << 10;

/// A stream of bytes to and from another node, tied to one thread.
///
/// One task may send while another receives. Dropping a receive loses nothing; after a dropped
/// send, the channel must be dropped too.
pub struct Channel {
    socket: Socket,
    state: Box<State>,
}

/// A channel that has been accepted, on its way to the thread that will answer it.
pub struct Arrival {
    socket: Parked,
    state: Box<State>,
}

/// What the two ends have told each other.
pub(super) struct Terms {
    pub peer: NodeId,
    pub version: u16,
    pub purpose: Purpose,
}

struct State {
    terms: Terms,
    /// `None` on a simulated network.
    tls: Option<RefCell<Tls>>,
    /// Plain bytes that came in before anyone asked for them.
    early: RefCell<BytesMut>,
    /// An empty buffer for the socket to fill.
    spare: Cell<BytesMut>,
}

impl Arrival {
    /// What it is for.
    pub fn purpose(&self) -> &Purpose {
        &self.state.terms.purpose
    }

    /// Ties it to this thread.
    pub fn open(self, io: &Io) -> io::Result<Channel> {
        Ok(Channel { socket: self.socket.resume(io)?, state: self.state })
    }
}

impl Channel {
    /// Completes the TLS handshake. The terms mean nothing until [`agree`](Self::agree).
    pub(super) async fn secure(socket: Socket, mut tls: Option<Tls>) -> io::Result<Self> {
        let (mut early, mut arrived, mut total) = (BytesMut::new(), BytesMut::new(), 0);
        while let Some(tls) = &mut tls {
            let advanced = tls.decrypt(&mut arrived, &mut early);
            // After a failure, this is the alert that tells the peer why.
            let sent = socket.send(&mut tls.outgoing).await;
            advanced.and(sent)?;
            if !tls.is_handshaking() {
                break;
            } else if !socket.receive(&mut arrived).await? {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            total += arrived.len();
            if total > HANDSHAKE_BYTES {
                return Err(io::Error::other("its handshake is too long"));
            }
        }
        let terms = Terms { peer: NodeId::default(), version: 0, purpose: Purpose::Control };
        let (tls, early) = (tls.map(RefCell::new), RefCell::new(early));
        Ok(Self { socket, state: Box::new(State { terms, tls, early, spare: Cell::new(arrived) }) })
    }

    /// `unread` came in behind the peer's greeting.
    pub(super) fn agree(mut self, terms: Terms, mut unread: BytesMut) -> Self {
        unread.extend_from_slice(self.state.early.get_mut());
        (self.state.terms, self.state.early) = (terms, RefCell::new(unread));
        self
    }

    pub(super) fn park(self) -> io::Result<Arrival> {
        Ok(Arrival { socket: self.socket.park()?, state: self.state })
    }

    /// Who is at the other end.
    pub fn peer(&self) -> NodeId {
        self.state.terms.peer
    }

    /// What it is for.
    pub fn purpose(&self) -> &Purpose {
        &self.state.terms.purpose
    }

    /// The highest version of the fabric's messages that both ends know.
    pub fn version(&self) -> u16 {
        self.state.terms.version
    }

    /// Takes the bytes of `output` to be sent. Waits only if the peer is not keeping up.
    pub async fn send(&self, output: &mut Vec<u8>) -> io::Result<()> {
        if let Some(tls) = &self.state.tls {
            tls.borrow_mut().encrypt(output, &mut self.state.early.borrow_mut())?;
        }
        self.socket.send(output).await
    }

    /// Waits for more bytes and appends them to `input`. Returns false at the end of the stream.
    pub async fn receive(&self, input: &mut BytesMut) -> io::Result<bool> {
        let before = input.len();
        if !self.state.early.borrow().is_empty() {
            input.extend_from_slice(&self.state.early.take());
            return Ok(true);
        }
        let Some(tls) = &self.state.tls else { return self.socket.receive(input).await };
        let mut arrived = self.state.spare.take();
        while input.len() == before && self.socket.receive(&mut arrived).await? {
            tls.borrow_mut().decrypt(&mut arrived, input)?;
        }
        self.state.spare.set(arrived);
        Ok(input.len() > before)
    }

    /// Waits until the kernel has everything that was sent, which dropping does not.
    pub async fn close(self) -> io::Result<()> {
        self.socket.close().await
    }

    /// Sends one message.
    pub async fn send_message(&self, message: &impl Serialize) -> io::Result<()> {
        let mut output = Vec::new();
        put_message(&mut output, message);
        self.send(&mut output).await
    }

    /// Waits for one message. `input` keeps what has arrived beyond it.
    pub async fn receive_message<T: DeserializeOwned>(
        &self,
        input: &mut BytesMut,
    ) -> io::Result<T> {
        loop {
            if let Some(message) = take_message(input)? {
                return Ok(message);
            } else if !self.receive(input).await? {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
    }
}
