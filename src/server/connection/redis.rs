//! One Redis client's conversation. Besides its requests, it follows what other clients do to it.

use std::future::pending;
use std::io;
use std::time::Duration;

use bytes::BytesMut;
use tokio::time::sleep;

use crate::io::Socket;
use crate::redis::{Next, Session};

/// After a send has waited this long, the client may be writing all it has before it reads.
const STALL: Duration = Duration::from_millis(10);
/// How long a client may then go without reading, once it has sent all that it is allowed to.
const DEADLOCK: Duration = Duration::from_secs(10);

struct Link {
    socket: Socket,
    input: BytesMut,
    has_ended: bool,
    output: Vec<u8>,
}

pub async fn converse(socket: Socket, mut session: Session<'_>) -> io::Result<()> {
    let mut link = Link { socket, input: BytesMut::new(), has_ended: false, output: Vec::new() };
    let outcome = link.serve(&mut session).await;
    Box::pin(session.finish(&mut link.output)).await;
    outcome?;
    link.send(&mut session).await?;
    tokio::select! {
        closed = link.socket.close() => closed,
        () = session.killed() => Ok(()),
    }
}

impl Link {
    async fn serve(&mut self, session: &mut Session<'_>) -> io::Result<()> {
        loop {
            let next = session.step(&mut self.input, &mut self.output).await;
            if next == Next::Abandon {
                return Err(killed());
            }
            let received = self.input.len();
            self.send(session).await?;
            match next {
                // A long pipeline served from memory would otherwise never let others run.
                Next::Step => tokio::task::coop::consume_budget().await,
                Next::Wait if self.input.len() > received => {}
                Next::Wait if !self.has_ended => self.wait(session).await?,
                Next::Wait | Next::Close | Next::Abandon => return Ok(()),
            }
        }
    }

    /// A client that is blocked is still listened to, or its leaving would go unnoticed.
    async fn wait(&mut self, session: &mut Session<'_>) -> io::Result<()> {
        if !session.has_room(&self.input) {
            return Err(session.overflow());
        }
        tokio::select! {
            biased;
            more = self.socket.receive(&mut self.input) => self.has_ended = !more?,
            () = session.wait() => {}
        }
        Ok(())
    }

    async fn send(&mut self, session: &mut Session<'_>) -> io::Result<()> {
        if self.output.is_empty() {
            return Ok(());
        }
        if !session.release(&self.output).await {
            return Err(io::Error::other("the outcome of a write is unknown"));
        }
        let Self { socket, input, has_ended, output } = self;
        let take_input = async {
            sleep(STALL).await;
            while session.has_room(input) {
                if *has_ended {
                    return pending().await;
                }
                *has_ended = !socket.receive(input).await?;
            }
            sleep(DEADLOCK).await;
            Err(session.overflow())
        };
        tokio::select! {
            biased;
            sent = socket.send(output) => sent,
            () = session.killed() => Err(killed()),
            failed = take_input => failed,
        }
    }
}

fn killed() -> io::Error {
    io::Error::other("closed by the server")
}
