//! Accepting connections.

use std::cell::Cell;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Context;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpSocket};
use tracing::warn;

use super::worker::Workers;

const BACKLOG: u32 = 4096;
/// How long a silent peer goes before TCP asks whether it is still there.
const KEEPALIVE: Duration = Duration::from_secs(60);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// Claims the address of a `[network]` setting. Connections are refused until [`listen`].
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

pub struct Listener {
    socket: TcpListener,
    open: Arc<AtomicUsize>,
    limit: Cell<usize>,
}

impl Listener {
    pub fn new(socket: TcpListener, limit: usize) -> Self {
        Self { socket, open: Arc::default(), limit: Cell::new(limit) }
    }

    /// Connections that are already open stay so, even above a lower limit.
    pub fn set_limit(&self, limit: usize) {
        self.limit.set(limit);
    }

    /// The number of open connections, kept up to date.
    pub fn connections(&self) -> Arc<AtomicUsize> {
        Arc::clone(&self.open)
    }

    /// Hands connections to the workers in turn, for as long as it is polled.
    pub async fn deal_to(&self, workers: &Workers) {
        let mut warned: Option<Instant> = None;
        for worker in workers.iter().cycle() {
            match self.accept().await {
                Ok((stream, seat)) => worker.hand(stream, seat),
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

    async fn accept(&self) -> io::Result<(TcpStream, Seat)> {
        let (stream, _) = self.socket.accept().await?;
        let (already_open, seat) = (self.open.fetch_add(1, Relaxed), Seat(self.connections()));
        let limit = self.limit.get();
        if already_open >= limit {
            return Err(io::Error::other(format!("proto-fd-max ({limit}) are open")));
        }
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        Ok((stream.into_std()?, seat))
    }
}
