//! Connections on Tokio's epoll loop.

use std::cell::RefCell;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::rc::Rc;

use bytes::BytesMut;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::io::socket::{recycle_input, recycle_output};

thread_local! {
    /// Shared by a thread's connections, so that an idle one holds no buffer.
    static INBOX: RefCell<Vec<u8>> = RefCell::new(vec![0; 256 << 10]);
}

pub struct Socket(AsyncFd<Rc<TcpStream>>);

impl Socket {
    #[expect(unsafe_code, reason = "Tokio cannot see that a shared stream keeps its descriptor")]
    pub fn new(stream: Rc<TcpStream>) -> io::Result<Self> {
        // SAFETY: the stream owns one descriptor, which stays open while this `Rc` lives.
        Ok(Self(unsafe { AsyncFd::register(stream) }?))
    }

    pub fn into_stream(self) -> io::Result<TcpStream> {
        Rc::try_unwrap(self.0.into_inner()).or_else(|shared| shared.try_clone())
    }

    pub async fn receive(&self, input: &mut BytesMut) -> io::Result<bool> {
        recycle_input(input);
        loop {
            let mut ready = self.0.readable().await?;
            let received = INBOX.with_borrow_mut(|inbox| {
                let length = self.0.get_ref().as_ref().read(inbox)?;
                input.extend_from_slice(&inbox[..length]);
                // A short read has drained the socket, which saves asking again to be told so.
                if length < inbox.len() {
                    ready.clear_ready();
                }
                io::Result::Ok(length > 0)
            });
            match received {
                Err(error) if error.kind() == ErrorKind::WouldBlock => ready.clear_ready(),
                received => return received,
            }
        }
    }

    pub async fn send(&self, output: &mut Vec<u8>) -> io::Result<()> {
        let mut rest = &output[..];
        while !rest.is_empty() {
            let write = |stream: &Rc<TcpStream>| stream.as_ref().write(rest);
            rest = &rest[self.0.async_io(Interest::WRITABLE, write).await?..];
        }
        recycle_output(output);
        Ok(())
    }
}
