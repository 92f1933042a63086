//! Keeping a channel to each other node, and sending it this node's notes.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;
use tokio::time::sleep;
use tracing::{debug, warn};

use super::{Note, Outlet, Parcel};
use crate::cluster::Cluster;
use crate::cluster::fabric::Channel;
use crate::cluster::map::NodeId;
use crate::engine::{Ticket, Worker};
use crate::redis::Service;
use crate::redis::link::{self, Contact, Opening, frame};

const BETWEEN_TRIES: Duration = Duration::from_millis(50);
const SEND_BYTES: usize = 256 << 10;

/// To be run on one worker. Never ends.
pub async fn run(service: &Service, cluster: &Cluster, worker: &Worker) {
    let (mut maps, mut tasks, mut served) =
        (cluster.watch(), FuturesUnordered::new(), BTreeSet::new());
    loop {
        let (map, placement) = (maps.borrow_and_update().clone(), service.placement());
        for &node in map.nodes.keys().filter(|node| **node != cluster.me) {
            if placement.member(node).is_some_and(|it| it.is_up) && served.insert(node) {
                tasks.push(keep_informed(service, worker, node));
            }
        }
        tokio::select! {
            biased;
            Some(node) = tasks.next() => drop(served.remove(&node)),
            _ = maps.changed() => {}
        }
    }
}

/// Returns the node once it is down.
async fn keep_informed(service: &Service, worker: &Worker, node: NodeId) -> NodeId {
    let (bus, mut follows_gap) = (&service.pubsub.bus, false);
    while let Some(contact) = Contact::new(service, node) {
        let outlet = open(service, node);
        let talk = async {
            let opening = Opening::Notes { follows_gap };
            let channel = link::connect(service, worker, &contact, &opening).await?;
            follows_gap = false;
            tokio::select! {
                biased;
                ended = count_heard(&outlet, &channel) => ended,
                ended = send(&outlet, &channel) => ended,
            }
        };
        if let Err(error) = contact.unless_lost(talk).await {
            debug!(%node, %error, "a channel for published messages has ended");
        }
        bus.nodes.lock().outlets.remove(&node);
        outlet.note_heard(u64::MAX);
        if outlet.has_overflowed() {
            follows_gap = true;
            warn!(%node, "a node fell too far behind the published messages; its subscribers will be closed");
        }
        sleep(BETWEEN_TRIES).await;
    }
    node
}

/// An outlet that starts with all that a node must know.
fn open(service: &Service, node: NodeId) -> Arc<Outlet> {
    let (bus, outlet) = (&service.pubsub.bus, Arc::new(Outlet::default()));
    bus.nodes.lock().outlets.insert(node, Arc::clone(&outlet));
    service.pubsub.visit_topics(|topic, name, subscribers| {
        outlet.push_uncounted(Parcel::interest(topic, name, subscribers));
    });
    if let Some(choice) = *bus.choice.lock() {
        outlet.push_uncounted(Parcel::new(Note::Events(choice), &[]));
    }
    service.scripts.cache.visit(|script, tenure| {
        outlet.push_uncounted(Parcel::script(script, tenure));
    });
    outlet
}

async fn send(outlet: &Outlet, channel: &Channel) -> io::Result<()> {
    let mut output = Vec::new();
    while !outlet.has_overflowed() {
        let parcel = outlet.pop();
        let is_ready = parcel.as_ref().is_some_and(|it| it.after.iter().all(Ticket::is_done));
        if output.len() >= SEND_BYTES || !(is_ready || output.is_empty()) {
            channel.send(&mut output).await?;
        }
        let Some(parcel) = parcel else {
            outlet.rung().await;
            continue;
        };
        // One that is not to be delivered is still counted.
        let is_true = try_join_all(parcel.after.iter().map(Ticket::outcome)).await.is_ok();
        let body = if is_true { &parcel.body[..] } else { &[] };
        frame::put(&mut output, &is_true.then_some(parcel.note), body);
    }
    Err(io::Error::other("too much was waiting"))
}

async fn count_heard(outlet: &Outlet, channel: &Channel) -> io::Result<()> {
    let mut input = BytesMut::new();
    loop {
        outlet.note_heard(channel.receive_message(&mut input).await?);
    }
}
