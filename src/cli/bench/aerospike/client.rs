//! One request at a time, over a socket to each node.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;

use anyhow::Context;
use foldhash::HashMap;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, Sleep, sleep, timeout};

use super::cluster::{Cluster, PartitionMap};
use super::command;
use super::connection::{connect, exchange};
use crate::aerospike::wire::frame::Kind;
use crate::aerospike::wire::{Message, ResultCode};
use crate::cli::bench::request::{Failure, Outcome, Request};
use crate::cli::bench::value::Values;

pub struct Client {
    cluster: Arc<Cluster>,
    updates: watch::Receiver<Arc<PartitionMap>>,
    /// A private handle on the latest map, so that routing takes no shared lock.
    map: Arc<PartitionMap>,
    sockets: HashMap<SocketAddr, TcpStream>,
    /// One timer for every request: postponing it is far cheaper than making another.
    deadline: Pin<Box<Sleep>>,
    buffer: Vec<u8>,
    values: Values,
}

impl Client {
    /// Connects to every node.
    pub async fn connect(cluster: &Arc<Cluster>) -> anyhow::Result<Self> {
        let mut updates = cluster.map.subscribe();
        let map = Arc::clone(&updates.borrow_and_update());
        let mut sockets = HashMap::default();
        for &node in &map.nodes {
            let socket = async { timeout(cluster.target.timeout, connect(node)).await? };
            sockets
                .insert(node, socket.await.with_context(|| format!("cannot connect to {node}"))?);
        }
        Ok(Self {
            cluster: Arc::clone(cluster),
            updates,
            map,
            sockets,
            deadline: Box::pin(sleep(cluster.target.timeout)),
            buffer: Vec::new(),
            values: Values::default(),
        })
    }

    pub async fn execute(&mut self, request: Request) -> Outcome {
        if matches!(self.updates.has_changed(), Ok(true)) {
            self.map = Arc::clone(&self.updates.borrow_and_update());
            self.sockets.retain(|node, _| self.map.nodes.contains(node));
        }
        let outcome = self.send(request).await.unwrap_or_else(Outcome::Failed);
        if let Outcome::Failed(failure) = outcome
            && failure.code.is_none_or(|code| code == ResultCode::UNAVAILABLE.0)
        {
            self.cluster.suspect_change.notify_one();
        }
        outcome
    }

    async fn send(&mut self, request: Request) -> Result<Outcome, Failure> {
        let target = &self.cluster.target;
        self.buffer.clear();
        let node = self.map.master(target.encode(request, &mut self.values, &mut self.buffer));
        self.deadline.as_mut().reset(Instant::now() + target.timeout);

        // The socket goes back only after a whole reply, or a late one would answer the next request.
        let mut socket = match self.sockets.remove(&node) {
            Some(socket) => socket,
            None => tokio::select! {
                socket = connect(node) => socket.map_err(|_| Failure::UNREACHABLE)?,
                () = &mut self.deadline => return Err(Failure::UNREACHABLE),
            },
        };
        let reply = tokio::select! {
            biased;
            reply = exchange(&mut socket, &mut self.buffer, Kind::Message) => reply,
            () = &mut self.deadline => return Err(Failure::TIMEOUT),
        };
        let body = reply.map_err(|error| match error.kind() {
            ErrorKind::InvalidData => Failure::BAD_REPLY,
            _ => Failure::DISCONNECTED,
        })?;
        let reply = Message::parse(body).map_err(|_| Failure::BAD_REPLY)?;
        self.sockets.insert(node, socket);
        Ok(command::outcome(request, reply, &mut self.values))
    }
}
