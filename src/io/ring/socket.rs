//! Connections on a ring: one standing receive each, and sends that no task waits for.

use std::future::poll_fn;
use std::io;
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use bytes::BytesMut;
use io_uring::{cqueue, opcode, types::Fd};

use super::{Operation, Ring, inbox};
use crate::io::socket::{recycle_input, recycle_output};

/// Receiving stops when this much is waiting for a busy task, which lets TCP push back.
const BACKLOG_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Receive {
    Stopped,
    Standing,
    Stopping,
    Ended,
}

/// The ring's side of a socket. It outlives the [`Socket`] until the kernel is done with it.
pub struct Connection {
    stream: Rc<TcpStream>,
    receive: Receive,
    arrived: BytesMut,
    /// Not empty exactly while a send is running, and not touched until that ends.
    sending: Vec<u8>,
    sent: usize,
    errno: Option<i32>,
    reader: Option<Waker>,
    writer: Option<Waker>,
    abandoned: bool,
}

impl Connection {
    fn fd(&self) -> Fd {
        Fd(self.stream.as_raw_fd())
    }

    fn health(&self) -> io::Result<()> {
        self.errno.map_or(Ok(()), |errno| Err(io::Error::from_raw_os_error(errno)))
    }

    fn is_finished(&self) -> bool {
        let receiving = matches!(self.receive, Receive::Standing | Receive::Stopping);
        self.abandoned && !receiving && self.sending.is_empty()
    }
}

pub struct Socket {
    ring: Rc<Ring>,
    key: usize,
}

impl Socket {
    pub fn new(ring: Rc<Ring>, stream: Rc<TcpStream>) -> Self {
        let key = ring.connections.borrow_mut().insert(Connection {
            stream,
            receive: Receive::Stopped,
            arrived: BytesMut::new(),
            sending: Vec::new(),
            sent: 0,
            errno: None,
            reader: None,
            writer: None,
            abandoned: false,
        });
        Self { ring, key }
    }

    pub async fn receive(&self, input: &mut BytesMut) -> io::Result<bool> {
        recycle_input(input);
        poll_fn(|context| self.poll_receive(context, input)).await
    }

    fn poll_receive(&self, context: &Context<'_>, input: &mut BytesMut) -> Poll<io::Result<bool>> {
        let connection = &mut self.ring.connections.borrow_mut()[self.key];
        connection.health()?;
        if !connection.arrived.is_empty() {
            if input.is_empty() {
                std::mem::swap(input, &mut connection.arrived);
            } else {
                input.extend_from_slice(&connection.arrived);
                connection.arrived.clear();
                recycle_input(&mut connection.arrived);
            }
            return Poll::Ready(Ok(true));
        }
        match connection.receive {
            Receive::Ended => return Poll::Ready(Ok(false)),
            Receive::Stopped => {
                let entry = opcode::RecvMulti::new(connection.fd(), inbox::GROUP).build();
                self.ring.queue(entry.user_data(Operation::Receive.tag(self.key)));
                connection.receive = Receive::Standing;
            }
            Receive::Standing | Receive::Stopping => {}
        }
        connection.reader = Some(context.waker().clone());
        Poll::Pending
    }

    pub async fn send(&self, output: &mut Vec<u8>) -> io::Result<()> {
        if !output.is_empty() {
            self.sent().await?;
            let connection = &mut self.ring.connections.borrow_mut()[self.key];
            std::mem::swap(output, &mut connection.sending);
            self.ring.send_rest(self.key, connection);
        }
        Ok(())
    }

    pub async fn sent(&self) -> io::Result<()> {
        poll_fn(|context| {
            let connection = &mut self.ring.connections.borrow_mut()[self.key];
            if connection.sending.is_empty() {
                return Poll::Ready(connection.health());
            }
            connection.writer = Some(context.waker().clone());
            Poll::Pending
        })
        .await
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let mut connections = self.ring.connections.borrow_mut();
        let connection = &mut connections[self.key];
        connection.abandoned = true;
        self.ring.stop_receiving(self.key, connection);
        if !connection.sending.is_empty() {
            self.ring.cancel(Operation::Send, self.key);
        }
        if connection.is_finished() {
            connections.remove(self.key);
        }
    }
}

impl Ring {
    /// Entries run in order, so this cannot hit a later connection that reuses the key.
    fn cancel(&self, operation: Operation, key: usize) {
        let entry = opcode::AsyncCancel::new(operation.tag(key)).build();
        self.queue(entry.user_data(Operation::Cancel.tag(key)));
    }

    fn stop_receiving(&self, key: usize, connection: &mut Connection) {
        if connection.receive == Receive::Standing {
            connection.receive = Receive::Stopping;
            self.cancel(Operation::Receive, key);
        }
    }

    fn send_rest(&self, key: usize, connection: &Connection) {
        let rest = &connection.sending[connection.sent..];
        let length = rest.len().min(i32::MAX as usize) as u32;
        let send = opcode::Send::new(connection.fd(), rest.as_ptr(), length);
        self.queue(send.flags(libc::MSG_NOSIGNAL).build().user_data(Operation::Send.tag(key)));
    }

    pub(super) fn on_receive(&self, key: usize, event: &cqueue::Entry) {
        let mut connections = self.connections.borrow_mut();
        let connection = &mut connections[key];
        if let Some(id) = cqueue::buffer_select(event.flags()) {
            let keep = |bytes: &[u8]| connection.arrived.extend_from_slice(bytes);
            self.inboxes.borrow_mut().empty(id, event.result().max(0) as usize, keep);
        }
        if !cqueue::more(event.flags()) {
            connection.receive = Receive::Stopped;
            match -event.result() {
                0 => connection.receive = Receive::Ended,
                ..0 | libc::ENOBUFS | libc::ECANCELED => {}
                errno => connection.errno = Some(errno),
            }
        } else if connection.arrived.len() > BACKLOG_BYTES && connection.reader.is_none() {
            self.stop_receiving(key, connection);
        }
        connection.reader.take().into_iter().for_each(Waker::wake);
        if connection.is_finished() {
            connections.remove(key);
        }
    }

    pub(super) fn on_send(&self, key: usize, result: i32) {
        let mut connections = self.connections.borrow_mut();
        let connection = &mut connections[key];
        if let Ok(sent) = usize::try_from(result) {
            connection.sent += sent;
            if connection.sent < connection.sending.len() && !connection.abandoned {
                return self.send_rest(key, connection);
            }
        } else {
            connection.errno = Some(-result);
            connection.reader.take().into_iter().for_each(Waker::wake);
        }
        recycle_output(&mut connection.sending);
        connection.sent = 0;
        connection.writer.take().into_iter().for_each(Waker::wake);
        if connection.is_finished() {
            connections.remove(key);
        }
    }
}
