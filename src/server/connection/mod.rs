//! A client's conversation, in the protocol of the port that it came to; and another node's.

mod aerospike;
mod redis;

use std::io;
use std::net::TcpStream;
use std::rc::Rc;

use super::peers::Responder;
use super::worker::Service;
use crate::aerospike::{Links, Session};
use crate::cluster::fabric::Channel;
use crate::engine::Worker;
use crate::io::Io;

pub async fn converse(
    io: &Io,
    stream: Rc<TcpStream>,
    service: &Service,
    worker: &Worker,
    links: &Rc<Links>,
) -> io::Result<()> {
    let local_address = stream.local_addr()?;
    // Boxed, so that a connection takes only the memory of its own protocol.
    match service {
        Service::Aerospike(service) => {
            let session = Session::new(local_address, Rc::clone(links));
            Box::pin(aerospike::converse(io.adopt(stream)?, session, service, worker)).await
        }
        Service::Redis(service) => {
            let session = service.connect(worker, stream.peer_addr()?, local_address);
            Box::pin(redis::converse(io.adopt(stream)?, session)).await
        }
    }
}

/// Answers another node, until its channel ends.
pub async fn answer(channel: Channel, responder: &Responder, worker: &Worker) -> io::Result<()> {
    match responder {
        Responder::Replication(cluster) => Box::pin(cluster.serve_master(worker, channel)).await,
        Responder::Aerospike(service) => Box::pin(service.serve_node(worker, channel)).await,
        Responder::Redis(service) => Box::pin(service.serve_node(worker, channel)).await,
    }
}
