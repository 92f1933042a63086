//! Calling other nodes, wherever they are now.
//!
//! A line carries one call at a time, so a large or slow call never delays another.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::sync::SetOnce;
use tokio::time::{Instant, timeout};

use super::founding::{Charter, Standing};
use super::wire::{Call, IDLE_TIMEOUTS, Introduction, Line, Rejection, Reply};
use crate::cluster::Cluster;
use crate::cluster::fabric::Purpose;
use crate::cluster::map::NodeId;
use crate::io::Io;

/// For each peer.
const IDLE_LINES: usize = 4;
const ADDRESSES: usize = 4;

pub struct Links {
    cluster: Arc<Cluster>,
    io: Io,
    timeout: Duration,
    /// Of the cluster that this node is in, or is joining.
    id: Cell<Option<u128>>,
    peers: RefCell<BTreeMap<NodeId, Peer>>,
    /// A cluster that was recovered from this node's.
    pub successor: SetOnce<Charter>,
}

#[derive(Default)]
struct Peer {
    /// Where it may be, the likeliest first. The map's alone will not do: it takes a majority to
    /// change the map, and all of them may have moved.
    addresses: VecDeque<String>,
    idle: Vec<(Line, Instant)>,
}

impl Links {
    pub fn new(cluster: Arc<Cluster>, io: Io, timeout: Duration) -> Self {
        let (id, peers, successor) = Default::default();
        Self { cluster, io, timeout, id, peers, successor }
    }

    /// Speaks as a node of this cluster from now on.
    pub fn enter(&self, id: u128) {
        if self.id.replace(Some(id)) != Some(id) {
            self.peers.take();
        }
    }

    /// Notes where a node is, by its own word, or else where it may be.
    pub fn learn(&self, node: NodeId, address: &str, is_its_word: bool) {
        if node == self.cluster.me {
            return;
        }
        let peers = &mut *self.peers.borrow_mut();
        let addresses = &mut peers.entry(node).or_default().addresses;
        if is_its_word {
            addresses.retain(|it| it != address);
            addresses.push_front(address.to_owned());
            addresses.truncate(ADDRESSES);
        } else if !addresses.iter().any(|it| it == address) {
            addresses.truncate(ADDRESSES - 1);
            addresses.push_back(address.to_owned());
        }
    }

    pub fn forget(&self, node: NodeId) {
        self.peers.borrow_mut().remove(&node);
    }

    /// The likeliest address of each peer.
    pub fn directory(&self) -> Vec<(NodeId, String)> {
        let peers = self.peers.borrow();
        peers.iter().filter_map(|(node, it)| Some((*node, it.addresses.front()?.clone()))).collect()
    }

    /// Asks whoever is at an address what it belongs to, and takes note of what a member knows.
    pub async fn probe(&self, address: &str) -> io::Result<Standing> {
        let probe =
            async { self.exchange(&mut self.open(address, None).await?, &Call::Probe).await };
        let standing: Standing = timeout(self.timeout, probe).await??;
        if let Some(charter) = &standing.charter {
            self.notice(charter);
            if Some(charter.id) == self.id.get() {
                self.learn_from(address, &standing);
            }
        }
        Ok(standing)
    }

    pub fn learn_from(&self, address: &str, member: &Standing) {
        self.learn(member.application.registration.node, address, false);
        member.directory.iter().for_each(|(node, address)| self.learn(*node, address, false));
    }

    /// Fails with [`ErrorKind::NotConnected`] only if the call has had no effect.
    pub async fn call<R: DeserializeOwned>(
        &self,
        node: NodeId,
        call: &Call,
        patience: Duration,
    ) -> io::Result<R> {
        let idle = self.peers.borrow_mut().get_mut(&node).and_then(|peer| {
            peer.idle.retain(|(_, since)| since.elapsed() < self.timeout * IDLE_TIMEOUTS / 2);
            peer.idle.pop().map(|(line, _)| line)
        });
        let mut line = match idle {
            Some(line) => line,
            None => self.connect(node).await?,
        };
        let reply = self.call_on(&mut line, call, patience).await?;
        if let Some(peer) = self.peers.borrow_mut().get_mut(&node) {
            peer.idle.truncate(IDLE_LINES - 1);
            peer.idle.push((line, Instant::now()));
        }
        Ok(reply)
    }

    /// After a failure, the line must be dropped.
    pub async fn call_on<R: DeserializeOwned>(
        &self,
        line: &mut Line,
        call: &Call,
        patience: Duration,
    ) -> io::Result<R> {
        let reply = timeout(patience, self.exchange(line, call)).await;
        reply.unwrap_or_else(|late| Err(late.into())).inspect_err(|_| {
            // The others are likely to be as dead.
            self.peers.borrow_mut().entry(line.peer()).and_modify(|peer| peer.idle.clear());
        })
    }

    /// Tries a node's likeliest address, which a failure makes the least likely.
    pub async fn connect(&self, node: NodeId) -> io::Result<Line> {
        if let Some(member) = self.cluster.map().nodes.get(&node) {
            self.learn(node, &member.addresses.fabric, false);
        }
        let address = self.peers.borrow().get(&node).and_then(|it| it.addresses.front().cloned());
        let address = address.ok_or(ErrorKind::NotConnected)?;
        let line = timeout(self.timeout, self.open(&address, Some(node))).await;
        line.unwrap_or_else(|late| Err(late.into())).map_err(|error| {
            if let Some(peer) = self.peers.borrow_mut().get_mut(&node)
                && peer.addresses.front() == Some(&address)
            {
                peer.addresses.rotate_left(1);
            }
            io::Error::new(ErrorKind::NotConnected, error)
        })
    }

    async fn open(&self, address: &str, node: Option<NodeId>) -> io::Result<Line> {
        let channel =
            self.cluster.fabric.connect(&self.io, address, node, Purpose::Control).await?;
        let line = Line::new(&self.cluster, channel);
        let address = self.cluster.config.lock().1.fabric.clone();
        line.send(&Introduction { cluster: self.id.get(), address }).await?;
        Ok(line)
    }

    async fn exchange<R: DeserializeOwned>(&self, line: &mut Line, call: &Call) -> io::Result<R> {
        line.send(call).await?;
        line.receive::<Reply<R>>().await?.map_err(|rejection| {
            let reason = match rejection {
                Rejection::Unready => "it is not ready",
                Rejection::Foreign(charter) => {
                    self.notice(&charter);
                    "it is in another cluster of the same name"
                }
            };
            io::Error::new(ErrorKind::NotConnected, reason)
        })
    }

    fn notice(&self, other: &Charter) {
        if self.id.get().is_some_and(|id| other.former.contains(&id)) {
            let _ = self.successor.set(other.clone());
        }
    }
}
