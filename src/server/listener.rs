//! Accepting connections.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Context;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tracing::warn;

use super::peers::Switchboard;
use super::worker::{Job, Jobs, Service, Workers};

const BACKLOG: u32 = 4096;
/// How long a silent peer goes before TCP asks whether it is still there.
const KEEPALIVE: Duration = Duration::from_secs(60);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// Claims the address of a setting. Connections are refused until [`listen`].
pub fn bind(setting: &str, address: SocketAddr) -> anyhow::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address).with_context(|| format!("cannot listen on {address} (`{setting}`)"))?;
    Ok(socket)
}

pub fn listen(socket: TcpSocket) -> anyhow::Result<TcpListener> {
    let address = socket.local_addr()?;
    socket.listen(BACKLOG).with_context(|| format!("cannot listen on {address}"))
}

/// Counts a connection as open for as long as it lives.
pub struct Seat(Arc<AtomicUsize>);

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// Every port that clients connect to, and the ways to the workers.
pub struct Listener {
    pub switchboard: Arc<Switchboard>,
    dealer: Arc<Dealer>,
    ports: JoinSet<()>,
}

struct Dealer {
    workers: Vec<Jobs>,
    open: Arc<AtomicUsize>,
    limit: AtomicUsize,
}

impl Listener {
    pub fn new(workers: &Workers, limit: usize) -> Self {
        let switchboard = Arc::new(Switchboard::new(workers.doors()));
        let dealer = Dealer { workers: workers.jobs(), open: Arc::default(), limit: limit.into() };
        Self { switchboard, dealer: Arc::new(dealer), ports: JoinSet::new() }
    }

    /// Connections that are already open stay so, even above a lower limit.
    pub fn set_limit(&self, limit: usize) {
        self.dealer.limit.store(limit, Relaxed);
    }

    /// The number of open connections, kept up to date.
    pub fn connections(&self) -> Arc<AtomicUsize> {
        Arc::clone(&self.dealer.open)
    }

    /// Gives every worker a job.
    pub fn assign(&self, job: impl Fn() -> Job) {
        self.dealer.workers.iter().for_each(|worker| hand(worker, job()));
    }

    /// Has the workers run `service` for the connections of `port`.
    pub fn serve(&mut self, port: TcpListener, service: Service) {
        let dealer = Arc::clone(&self.dealer);
        self.ports.spawn(async move { dealer.deal(&port, &service).await });
    }

    /// Closes the ports, and lets go of the workers.
    pub async fn close(mut self) {
        self.ports.shutdown().await;
    }
}

fn hand(worker: &Jobs, job: Job) {
    worker.send(job).expect("a worker runs until it is told to stop");
}

impl Dealer {
    /// Hands connections to the workers in turn.
    async fn deal(&self, port: &TcpListener, service: &Service) {
        let mut warned: Option<Instant> = None;
        for worker in self.workers.iter().cycle() {
            match self.accept(port, service).await {
                Ok((stream, seat)) => hand(worker, Job::Converse(stream, seat, service.clone())),
                Err(error) => {
                    if warned.is_none_or(|at| at.elapsed() > WARNING_INTERVAL) {
                        warned = Some(Instant::now());
                        warn!(%error, "turning connections away");
                    }
                    // Out of descriptors, accepting would fail again at once.
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            }
        }
    }

    async fn accept(&self, port: &TcpListener, service: &Service) -> io::Result<(TcpStream, Seat)> {
        let mut stream = port.accept().await?.0.into_std()?;
        let (already_open, seat) = (self.open.fetch_add(1, Relaxed), Seat(Arc::clone(&self.open)));
        let limit = self.limit.load(Relaxed);
        if already_open >= limit {
            if let Service::Redis(service) = service {
                // It fits in any new socket's buffer, and is only a courtesy.
                drop(stream.write_all(service.turn_away()));
            }
            return Err(io::Error::other(format!("proto-fd-max ({limit}) are open")));
        }
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        Ok((stream, seat))
    }
}
