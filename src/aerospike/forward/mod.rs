//! Getting a command to the master of its partition, since the protocol cannot redirect a client.
//!
//! Nodes exchange the client's own message and its reply. The node that the client asked makes
//! every decision: another either runs the command or answers [`ResultCode::NOT_MASTER`].

mod links;

use std::io;
use std::time::Duration;

use bytes::BytesMut;
pub use links::Links;
use links::{Peer, receive_frame};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tracing::debug;

use super::Service;
use super::command::{self, Command};
use super::wire::{Message, ResultCode, frame};
use crate::cluster::fabric::Channel;
use crate::cluster::map::NodeId;
use crate::cluster::{Cluster, Route};
use crate::engine::{Access, Worker};

/// Stands in for the timeout of a client that has none, and caps a longer one.
const MAX_TIMEOUT: Duration = Duration::from_secs(10);
/// The wait between two tries doubles from the first of these to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(16));
/// A node that stops in good order is marked as down while its last replies are on their way.
const LAST_REPLIES: Duration = Duration::from_millis(500);

/// Runs a command that this node could not serve at once, wherever its master is or comes to be.
/// Appends the reply, unless it returns a code to answer with.
pub async fn run(
    cluster: &Cluster,
    links: &Links,
    worker: &Worker,
    command: &Command<'_>,
    output: &mut Vec<u8>,
) -> Result<ResultCode, ResultCode> {
    let (arrival, timeout) = (Instant::now(), command.timeout().unwrap_or(MAX_TIMEOUT));
    let timeout = timeout.min(MAX_TIMEOUT);
    // A refusal is definite only if it reaches the client before that gives up.
    let (last_try, deadline) = (arrival + timeout * 9 / 10, arrival + timeout);
    let forward = Forward { cluster, links, worker, command, last_try, deadline };
    let mut pause = PAUSES.0;
    while let Some(patience) = last_try.checked_duration_since(Instant::now()) {
        let result = match cluster.route(command.namespace, command.partition(), patience).await {
            Route::Here => command.execute(worker, output).await.map(|()| ResultCode::OK),
            Route::Node(master) => forward.to(master, output).await,
            Route::Nowhere => break,
        };
        if result != Err(ResultCode::NOT_MASTER) {
            return result;
        }
        sleep(pause).await;
        pause = PAUSES.1.min(pause * 2);
    }
    Err(ResultCode::UNAVAILABLE)
}

/// A command on its way to other nodes.
struct Forward<'a> {
    cluster: &'a Cluster,
    links: &'a Links,
    worker: &'a Worker,
    command: &'a Command<'a>,
    /// It is not sent after this.
    last_try: Instant,
    /// No reply is waited for after this.
    deadline: Instant,
}

impl Forward<'_> {
    /// Makes one try. Fails with `NOT_MASTER` if another try is safe.
    async fn to(&self, node: NodeId, output: &mut Vec<u8>) -> Result<ResultCode, ResultCode> {
        const TRY_AGAIN: ResultCode = ResultCode::NOT_MASTER;
        let incarnation = self.cluster.map().nodes.get(&node).ok_or(TRY_AGAIN)?.incarnation;
        let peer = Peer { node, incarnation };
        let link = tokio::select! {
            biased;
            link = self.links.take(self.cluster, self.worker, peer) => link.map_err(|_| TRY_AGAIN)?,
            () = self.departure_of(peer) => return Err(TRY_AGAIN),
            () = sleep_until(self.last_try) => return Err(TRY_AGAIN),
        };
        let is_read = self.command.access() == Access::Read;
        let abandon = async {
            self.departure_of(peer).await;
            if !is_read {
                sleep(LAST_REPLIES).await;
            }
        };
        let exchanged = tokio::select! {
            biased;
            reply = timeout_at(self.deadline, link.exchange(self.command.body)) => {
                reply.unwrap_or_else(|elapsed| Err(elapsed.into()))
            }
            () = abandon => Err(io::Error::other("the node is down")),
        };
        match exchanged.and_then(|reply| Ok((result_in(&reply)?, reply))) {
            Ok((ResultCode::NOT_MASTER, _)) => Err(TRY_AGAIN),
            Ok((result, reply)) => {
                self.command.statistics.forwarded.add(self.worker, 1);
                output.extend_from_slice(&reply);
                Ok(result)
            }
            Err(error) => {
                debug!(%node, %error, "a forwarded command got no reply");
                self.links.distrust(peer);
                // A write may have been applied, so it is never sent again.
                Err(if is_read { TRY_AGAIN } else { ResultCode::TIMEOUT })
            }
        }
    }

    async fn departure_of(&self, peer: Peer) {
        let mut maps = self.cluster.watch();
        let _ = maps.wait_for(|map| !map.knows(peer.node, peer.incarnation)).await;
    }
}

fn result_in(reply: &[u8]) -> io::Result<ResultCode> {
    let message = Message::parse(&reply[frame::HEADER_BYTES..]).map_err(io::Error::other)?;
    Ok(message.header.result)
}

impl Service {
    /// Answers a channel whose purpose is `Aerospike`, until it ends.
    pub async fn serve_node(&self, worker: &Worker, channel: Channel) -> io::Result<()> {
        let (mut input, mut output) = (BytesMut::new(), Vec::new());
        while let Some(request) = receive_frame(&channel, &mut input).await? {
            command::run_forwarded(self, worker, &request[frame::HEADER_BYTES..], &mut output)
                .await;
            channel.send(&mut output).await?;
        }
        Ok(())
    }
}
