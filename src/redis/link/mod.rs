//! Having another node run a client's requests.
//!
//! A link carries one call at a time: requests as a client would send them, and then the replies to
//! as many as were run. The rest were not applied, and may be sent elsewhere. `session::guest` is
//! the other end.

mod contact;
pub mod frame;
mod pool;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

pub use contact::Contact;
pub use pool::keep_idle;

use super::placement::Partitions;
use super::{Protocol, Service};
use crate::cluster::fabric::{Channel, Purpose};
use crate::cluster::map::NodeId;
use crate::engine::Worker;
use pool::Owner;

const CONNECT_LIMIT: Duration = Duration::from_secs(2);

/// What a channel starts with, which says what follows.
#[derive(Serialize, Deserialize)]
pub enum Opening {
    Orders,
    Notes {
        /// Messages that were meant for the node have been dropped.
        follows_gap: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Run the requests in the body.
    Run(Terms),
    /// End the wait of a blocked request, if it has not ended.
    Unblock { with_error: bool },
}

/// What the requests of a call need of their connection.
#[derive(Serialize, Deserialize)]
pub struct Terms {
    pub client: SocketAddr,
    pub db: u8,
    pub protocol: Protocol,
    /// The keys that the last call watched are still watched.
    pub resumes: bool,
    /// How long the request has been blocked elsewhere.
    pub waited: Duration,
    /// What a command on all keys is to take in.
    pub scope: Option<Partitions>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Answer {
    /// The request waits for a key. Another answer will follow.
    Blocked,
    /// The body has the replies, after which this database is selected.
    Done { db: u8 },
}

/// A channel to another node, lent to one connection.
pub struct Link {
    line: Option<Box<Line>>,
    owner: Owner,
    /// It is between calls, and so can be lent again.
    is_idle: bool,
}

struct Line {
    contact: Contact,
    channel: Channel,
    input: BytesMut,
}

/// Opens a channel to a node's service for the same namespace.
pub async fn connect(
    service: &Service,
    worker: &Worker,
    contact: &Contact,
    opening: &Opening,
) -> io::Result<Channel> {
    let purpose = Purpose::Redis { namespace: service.namespace().name().to_owned() };
    let connecting = contact.cluster.connect(worker, contact.node, purpose);
    let channel = contact.unless_lost(async { timeout(CONNECT_LIMIT, connecting).await? }).await?;
    channel.send(&mut frame::new(opening, &[])).await?;
    Ok(channel)
}

impl Link {
    /// `None` if the node cannot be reached now.
    pub async fn open(service: &Service, worker: &Worker, node: NodeId) -> Option<Self> {
        let (owner, contact) = (Owner::new(service, worker), Contact::new(service, node)?);
        while let Some(mut line) = pool::take(owner, node) {
            if line.contact.is_same_run(&contact) && line.is_open() {
                return Some(Self { line: Some(line), owner, is_idle: true });
            }
        }
        let channel = Box::pin(connect(service, worker, &contact, &Opening::Orders)).await.ok()?;
        let line = Line { contact, channel, input: BytesMut::new() };
        Some(Self { line: Some(Box::new(line)), owner, is_idle: true })
    }

    /// Whether it goes to `node`, and is not known to have ended.
    pub fn reaches(&mut self, node: NodeId) -> bool {
        self.is_idle &= self.line().is_open();
        self.is_idle && self.line().contact.node == node
    }

    /// After an error, there is no telling which of the requests have run.
    pub async fn call(&mut self, terms: Terms, requests: &[u8]) -> io::Result<(Answer, Bytes)> {
        self.send(&Order::Run(terms), requests).await?;
        self.answer().await
    }

    pub async fn send(&mut self, order: &Order, body: &[u8]) -> io::Result<()> {
        self.is_idle = false;
        let Line { contact, channel, .. } = self.line();
        contact.unless_lost(channel.send(&mut frame::new(order, body))).await
    }

    /// May be dropped and called again.
    pub async fn answer(&mut self) -> io::Result<(Answer, Bytes)> {
        let Line { contact, channel, input } = self.line();
        let (answer, replies) = contact.unless_lost(frame::receive(channel, input)).await?;
        self.is_idle = matches!(answer, Answer::Done { .. });
        Ok((answer, replies.freeze()))
    }

    fn line(&mut self) -> &mut Line {
        self.line.as_mut().expect("it is taken only by the drop")
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some(line) = self.line.take().filter(|_| self.is_idle) {
            pool::give_back(self.owner, line);
        }
    }
}

impl Line {
    /// A write that was sent down a closed channel would needlessly be in doubt.
    fn is_open(&mut self) -> bool {
        self.channel.receive(&mut self.input).now_or_never().is_none()
    }
}
