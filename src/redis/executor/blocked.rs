//! A connection's side of a command that waits for a key, on this node or on another.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, timeout_at};

use super::blocking::{Outcome, Waiter, Wish};
use super::saved::Saved;
use crate::redis::command::Request;
use crate::redis::link::{Link, Order};
use crate::redis::{Client, Reply, Service};

pub struct Blocked {
    pub request: Saved,
    /// How long it had waited on earlier masters, and when it came to this one.
    waited: (Duration, Instant),
    place: Place,
}

enum Place {
    Here { waiter: Arc<Waiter>, deadline: Option<Instant>, timeout_reply: Vec<u8> },
    Elsewhere { link: Link, reply: Option<io::Result<Bytes>> },
}

impl Blocked {
    /// Must be called while the keys are locked, so that no push is missed.
    pub(super) fn here(
        service: &Service,
        client: &Client,
        request: Request<'_>,
        wish: Wish,
        timeout_reply: Vec<u8>,
    ) -> Self {
        let left = wish.timeout.map(|timeout| timeout.saturating_sub(client.state.waited));
        let deadline = left.and_then(|left| Instant::now().checked_add(left));
        let waiter = Waiter::enlist(service, client, request, wish);
        Self::new(client, request, Place::Here { waiter, deadline, timeout_reply })
    }

    /// The node at the other end of `link` keeps its time.
    pub fn elsewhere(client: &Client, request: Request<'_>, link: Link) -> Self {
        Self::new(client, request, Place::Elsewhere { link, reply: None })
    }

    fn new(client: &Client, request: Request<'_>, place: Place) -> Self {
        Self { request: Saved::new(request), waited: (client.state.waited, Instant::now()), place }
    }

    /// For how long it has been blocked, in all.
    pub fn waited(&self) -> Duration {
        self.waited.0 + self.waited.1.elapsed()
    }

    /// Waits until it is served or displaced, or its time is up. May be dropped and called again.
    pub async fn wait(&mut self) {
        match &mut self.place {
            Place::Here { waiter, deadline: Some(deadline), .. } => {
                drop(timeout_at(*deadline, waiter.concluded()).await);
            }
            Place::Here { waiter, .. } => waiter.concluded().await,
            Place::Elsewhere { link, reply: reply @ None } => {
                *reply = Some(link.answer().await.map(|(_, reply)| reply));
            }
            Place::Elsewhere { .. } => {}
        }
    }

    /// Ends the wait, and writes its reply: what it was served, or else `error` or the timeout's.
    /// Returns false, having written nothing, if it was displaced.
    pub async fn finish(
        &mut self,
        service: &Service,
        client: &mut Client,
        output: &mut Vec<u8>,
        error: Option<&[u8]>,
    ) -> bool {
        match &mut self.place {
            Place::Here { waiter, timeout_reply, .. } => {
                match (waiter.withdraw(service).await, error) {
                    (Outcome::Served { reply, tickets, is_in_doubt }, _) => {
                        client.state.is_in_doubt |= is_in_doubt;
                        output.extend_from_slice(reply);
                        client.state.tickets.extend(tickets.iter().cloned());
                    }
                    (Outcome::GaveUp, Some(error)) => {
                        Reply::new(output, client.protocol).error(error)
                    }
                    (Outcome::GaveUp, None) => output.extend_from_slice(timeout_reply),
                    (Outcome::Displaced, _) => return false,
                }
            }
            Place::Elsewhere { link, reply } => {
                let recall = async {
                    link.send(&Order::Unblock { with_error: error.is_some() }, &[]).await?;
                    Ok(link.answer().await?.1)
                };
                match if let Some(reply) = reply.take() { reply } else { recall.await } {
                    Ok(reply) if reply.is_empty() => return false,
                    Ok(reply) => output.extend_from_slice(&reply),
                    // It may have popped.
                    Err(_) => client.is_closing = true,
                }
            }
        }
        true
    }
}
