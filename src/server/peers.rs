//! Getting each channel that another node opens to the thread and the service that answer it.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::debug;

use super::connection;
use crate::cluster::Cluster;
use crate::cluster::fabric::{Arrival, Purpose};
use crate::engine::Worker;
use crate::io::Io;
use crate::{aerospike, redis};

/// How many channels may wait for one thread. More are closed, and their nodes try again.
pub const WAITING_CHANNELS: usize = 1024;

/// What answers a channel on a worker.
#[derive(Clone)]
pub enum Responder {
    Replication(Arc<Cluster>),
    Aerospike(Arc<aerospike::Service>),
    Redis(Arc<redis::Service>),
}

/// The way to one worker for channels. Unlike its jobs, it stays open while the node stops.
pub type Door = mpsc::Sender<(Arrival, Responder)>;

/// Connects channels to workers. They take no client's seat.
pub struct Switchboard {
    doors: Vec<Door>,
    /// Each with its own turn, so that every kind of load is spread.
    lines: Mutex<BTreeMap<Purpose, (Responder, usize)>>,
}

impl Switchboard {
    pub fn new(doors: Vec<Door>) -> Self {
        Self { doors, lines: Mutex::default() }
    }

    pub fn offer(&self, purpose: Purpose, responder: Responder) {
        self.lines.lock().insert(purpose, (responder, 0));
    }

    pub fn deal(&self, arrival: Arrival) {
        let mut lines = self.lines.lock();
        let Some((responder, turn)) = lines.get_mut(arrival.purpose()) else {
            return debug!(purpose = ?arrival.purpose(), "a node asks for what this one lacks");
        };
        *turn = (*turn + 1) % self.doors.len();
        drop(self.doors[*turn].try_send((arrival, responder.clone())));
    }
}

/// Answers a worker's channels, and closes them when it is dropped.
pub async fn answer_all(
    mut door: mpsc::Receiver<(Arrival, Responder)>,
    io: Io,
    worker: Rc<Worker>,
) {
    let mut tasks = JoinSet::new();
    while let Some((arrival, responder)) = door.recv().await {
        while tasks.try_join_next().is_some() {}
        let (channel, worker) = (arrival.open(&io), Rc::clone(&worker));
        tasks.spawn_local(async move {
            let answer = async { connection::answer(channel?, &responder, &worker).await };
            if let Err(error) = answer.await {
                debug!(%error, "a channel failed");
            }
        });
    }
}
