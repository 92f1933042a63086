//! One worker's channels to other nodes. Each carries one request at a time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::aerospike::wire::frame::{self, Kind};
use crate::cluster::Cluster;
use crate::cluster::fabric::{Channel, Purpose};
use crate::cluster::map::NodeId;
use crate::engine::Worker;

/// The most channels from one worker to one node. Further requests wait for one.
const MAX_CHANNELS: usize = 64;
/// A firewall may forget an idle connection without a word, which would lose the next request.
const MAX_IDLE: Duration = Duration::from_secs(30);

/// One run of a node. A channel to an earlier run is dead, even if it does not look so.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peer {
    pub node: NodeId,
    pub incarnation: u64,
}

/// The channels over which one worker forwards requests. A lone node's stays empty.
#[derive(Default)]
pub struct Links(RefCell<BTreeMap<Peer, Rc<Pool>>>);

struct Pool {
    turns: Arc<Semaphore>,
    /// With the time of each one's last reply, the oldest first.
    idle: RefCell<Vec<(Channel, Instant)>>,
}

/// A channel in use. It is closed if dropped, since a late reply would answer the next request.
pub struct Link {
    channel: Channel,
    pool: Rc<Pool>,
    _turn: OwnedSemaphorePermit,
}

impl Links {
    /// Waits for an idle channel to `peer`, or makes one.
    pub(super) async fn take(
        &self,
        cluster: &Cluster,
        worker: &Worker,
        peer: Peer,
    ) -> io::Result<Link> {
        let pool = self.pool(cluster, peer);
        let turn = Arc::clone(&pool.turns).acquire_owned().await.map_err(io::Error::other)?;
        let channel = match pool.take_idle() {
            Some(channel) => channel,
            None => Box::pin(cluster.connect(worker, peer.node, Purpose::Aerospike)).await?,
        };
        Ok(Link { channel, pool, _turn: turn })
    }

    /// Closes the idle channels to a peer, after one like them has failed.
    pub(super) fn distrust(&self, peer: Peer) {
        if let Some(pool) = self.0.borrow().get(&peer) {
            pool.idle.borrow_mut().clear();
        }
    }

    fn pool(&self, cluster: &Cluster, peer: Peer) -> Rc<Pool> {
        let mut pools = self.0.borrow_mut();
        if !pools.contains_key(&peer) {
            let map = cluster.map();
            pools.retain(|it, _| map.knows(it.node, it.incarnation));
        }
        let new = || Pool { turns: Semaphore::new(MAX_CHANNELS).into(), idle: RefCell::default() };
        Rc::clone(pools.entry(peer).or_insert_with(|| new().into()))
    }
}

impl Pool {
    fn take_idle(&self) -> Option<Channel> {
        let (mut idle, now) = (self.idle.borrow_mut(), Instant::now());
        let expired = idle.partition_point(|(_, since)| now - *since > MAX_IDLE);
        idle.drain(..expired);
        // Nothing arrives on an idle channel but its end.
        let is_open = |it: &Channel| it.receive(&mut BytesMut::new()).now_or_never().is_none();
        std::iter::from_fn(|| idle.pop()).map(|(channel, _)| channel).find(is_open)
    }
}

impl Link {
    /// Sends the message in `body` and returns the frame that answers it.
    pub(super) async fn exchange(self, body: &[u8]) -> io::Result<BytesMut> {
        let mut request = Vec::with_capacity(frame::HEADER_BYTES + body.len());
        frame::write(&mut request, Kind::Message, |out| out.extend_from_slice(body));
        self.channel.send(&mut request).await?;
        let reply = receive_frame(&self.channel, &mut BytesMut::new()).await?;
        let reply = reply.ok_or(io::ErrorKind::UnexpectedEof)?;
        self.pool.idle.borrow_mut().push((self.channel, Instant::now()));
        Ok(reply)
    }
}

/// Waits for a whole frame that holds a message. Gives `None` at the end of the stream.
pub(super) async fn receive_frame(
    channel: &Channel,
    input: &mut BytesMut,
) -> io::Result<Option<BytesMut>> {
    loop {
        match frame::Header::parse(input).map_err(io::Error::other)? {
            Some(header) if header.kind != Kind::Message => {
                return Err(io::Error::other("only commands on records are forwarded"));
            }
            Some(header) if input.len() >= header.frame_bytes() => {
                return Ok(Some(input.split_to(header.frame_bytes())));
            }
            _ if !channel.receive(input).await? => return Ok(None),
            _ => {}
        }
    }
}
