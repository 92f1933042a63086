//! The worker threads, which serve requests from socket to device and back.

use std::cell::RefCell;
use std::io;
use std::net::{Shutdown, TcpStream};
use std::rc::Rc;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Context;
use slab::Slab;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinSet, spawn_local};
use tracing::{debug, warn};

use super::connection;
use super::listener::Seat;
use super::peers::{self, Door, WAITING_CHANNELS};
use crate::aerospike;
use crate::cluster::Replicator;
use crate::config::IoMode;
use crate::engine::{Engine, Worker};
use crate::io::{Io, Reactor};
use crate::redis;

/// How long a stopping node waits for clients to take their last replies.
const GRACE: Duration = Duration::from_secs(3);

pub struct Workers {
    threads: Vec<WorkerThread>,
    all_on_ring: bool,
}

/// What answers the clients of a port.
#[derive(Clone)]
pub enum Service {
    Aerospike(Arc<aerospike::Service>),
    Redis(Arc<redis::Service>),
}

pub enum Job {
    Converse(TcpStream, Seat, Service),
    /// This worker's share of a Redis namespace's background work.
    Maintain(Arc<redis::Service>),
    /// Its share of a namespace's replication.
    Replicate(Replicator),
}

/// The way to one worker. Bounded by `proto-fd-max`, since each connection in it has a seat.
pub type Jobs = mpsc::UnboundedSender<Job>;

struct WorkerThread {
    jobs: Jobs,
    door: Door,
    finished_requests: oneshot::Receiver<()>,
    handle: JoinHandle<()>,
}

impl WorkerThread {
    /// Returns `Err` if the thread could not build a reactor of this kind.
    async fn start(number: usize, on_ring: bool, engine: &Arc<Engine>) -> io::Result<Self> {
        let (jobs, incoming) = mpsc::unbounded_channel();
        let (door, channels) = mpsc::channel(WAITING_CHANNELS);
        let (report_start, started) = oneshot::channel();
        let (report_finish, finished_requests) = oneshot::channel();
        let (engine, timers) = (Arc::clone(engine), Handle::current());
        let handle = thread::Builder::new().name(format!("worker-{number}")).spawn(move || {
            let reactor = match if on_ring { Reactor::ring(timers) } else { Reactor::portable() } {
                Ok(reactor) => reactor,
                Err(error) => return drop(report_start.send(Err(error))),
            };
            drop(report_start.send(Ok(())));
            reactor.run(async |io| {
                let worker = Rc::new(Worker { number, disk: Rc::clone(&io.disk) });
                let flushing = spawn_local({
                    let worker = Rc::clone(&worker);
                    async move { engine.run_on(&worker).await }
                });
                // Other nodes are answered to the last, since their requests may rest on this one.
                spawn_local(peers::answer_all(channels, io.clone(), Rc::clone(&worker)));
                let maintenance = do_jobs(incoming, &io, &worker).await;
                drop(report_finish);
                maintenance.join_all().await;
                flushing.await.expect("flushing is never cancelled");
            });
        })?;
        started.await.map_err(io::Error::other)??;
        Ok(Self { jobs, door, finished_requests, handle })
    }
}

impl Workers {
    pub async fn start(engine: &Arc<Engine>, mode: IoMode) -> anyhow::Result<Self> {
        let mut workers = Self { threads: Vec::new(), all_on_ring: mode != IoMode::Portable };
        while workers.threads.len() < engine.workers() {
            let (number, on_ring) = (workers.threads.len(), workers.all_on_ring);
            match WorkerThread::start(number, on_ring, engine).await {
                Ok(thread) => workers.threads.push(thread),
                Err(error) if on_ring && mode == IoMode::Auto => {
                    warn!(%error, "io_uring is not available; using the portable path");
                    workers.all_on_ring = false;
                }
                Err(error) if on_ring => return Err(error).context("io_uring is not available"),
                Err(error) => return Err(error).context("cannot start a worker thread"),
            }
        }
        Ok(workers)
    }

    /// The way to each. All must be dropped before the workers can finish.
    pub fn jobs(&self) -> Vec<Jobs> {
        self.threads.iter().map(|thread| thread.jobs.clone()).collect()
    }

    pub fn doors(&self) -> Vec<Door> {
        self.threads.iter().map(|thread| thread.door.clone()).collect()
    }

    pub fn io_path(&self) -> &'static str {
        if self.all_on_ring { "io-uring" } else { "portable" }
    }

    /// Answers the requests that have arrived and closes every connection.
    /// The threads end once the engine is closed and flushed.
    pub async fn finish_requests(self) -> Vec<JoinHandle<()>> {
        let told = self.threads.into_iter().map(|thread| (thread.finished_requests, thread.handle));
        let (finishes, handles): (Vec<_>, _) = told.unzip();
        futures_util::future::join_all(finishes).await;
        handles
    }
}

/// Serves connections until no more can come, then winds them up. Returns the background work,
/// which ends once the engine is closed.
async fn do_jobs(
    mut incoming: mpsc::UnboundedReceiver<Job>,
    io: &Io,
    worker: &Rc<Worker>,
) -> JoinSet<()> {
    let open = Rc::new(RefCell::new(Slab::new()));
    let links = Rc::new(aerospike::Links::default());
    let (mut tasks, mut maintenance) = (JoinSet::new(), JoinSet::new());
    loop {
        let (stream, seat, service) = tokio::select! {
            Some(_) = tasks.join_next() => continue,
            next = incoming.recv() => match next {
                Some(Job::Converse(stream, seat, service)) => (Rc::new(stream), seat, service),
                Some(Job::Maintain(service)) => {
                    let worker = Rc::clone(worker);
                    maintenance.spawn_local(async move { service.run_on(&worker).await });
                    continue;
                }
                Some(Job::Replicate(replicator)) => {
                    let worker = Rc::clone(worker);
                    maintenance.spawn_local(async move { replicator.run_on(&worker).await });
                    continue;
                }
                None => break,
            },
        };
        let key = open.borrow_mut().insert(Rc::clone(&stream));
        let (io, worker, open, links) = (io.clone(), worker.clone(), open.clone(), links.clone());
        tasks.spawn_local(async move {
            if let Err(error) = connection::converse(&io, stream, &service, &worker, &links).await {
                debug!(%error, "a connection failed");
            }
            drop((open.borrow_mut().remove(key), seat));
        });
    }
    // Each task then sees the end of its input, at no cost to the requests before.
    for (_, stream) in open.borrow().iter() {
        drop(stream.shutdown(Shutdown::Read));
    }
    if tokio::time::timeout(GRACE, tasks.join_all()).await.is_err() {
        warn!("closing connections that did not finish in time");
    }
    maintenance
}
