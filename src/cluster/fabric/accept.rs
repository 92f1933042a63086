//! Letting other nodes in, and keeping strangers from costing much.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::abortable;
use futures_util::stream::FuturesUnordered;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use super::tls::Tls;
use super::{Arrival, Channel, Fabric, Medium};
use crate::io::{Io, Socket};

/// A caller must prove itself before this many more have come, so that idle ones shut nobody out.
pub(super) const STRANGERS: usize = 256;
/// And within this time.
const PATIENCE: Duration = Duration::from_secs(10);
/// Out of descriptors, accepting would fail again at once.
const PAUSE: Duration = Duration::from_millis(10);

struct Caller {
    socket: Socket,
    tls: Option<Tls>,
    address: String,
}

impl Fabric {
    /// Gives `deal` each channel that another node opens. Its thread must not be on a ring.
    /// Ends only if the port cannot be watched.
    pub async fn accept(&self, io: &Io, deal: impl FnMut(Arrival)) -> io::Result<Infallible> {
        match &self.medium {
            Medium::Tcp { port, keys, .. } => {
                let port = TcpListener::from_std(port.try_clone()?)?;
                let next = async || {
                    let (stream, address) = port.accept().await?;
                    let (socket, tls) = (io.adopt_peer(stream)?, Some(keys.answer()?));
                    Ok(Caller { socket, tls, address: address.to_string() })
                };
                Ok(self.screen(next, deal).await)
            }
            Medium::Simulated(host) => {
                let next = async || {
                    Ok(Caller { socket: host.accept().await, tls: None, address: String::new() })
                };
                Ok(self.screen(next, deal).await)
            }
        }
    }

    async fn screen(
        &self,
        next: impl AsyncFn() -> io::Result<Caller>,
        mut deal: impl FnMut(Arrival),
    ) -> Infallible {
        let (mut handshakes, mut latest) = (FuturesUnordered::new(), VecDeque::new());
        loop {
            tokio::select! {
                biased;
                Some(ended) = handshakes.next() => {
                    if let Ok(Some(arrival)) = ended {
                        deal(arrival);
                    }
                }
                caller = next() => match caller {
                    Ok(caller) => {
                        let (handshake, handle) = abortable(self.admit(caller));
                        handshakes.push(handshake);
                        latest.push_back(handle);
                        latest.drain(..latest.len().saturating_sub(STRANGERS)).for_each(|it| it.abort());
                    }
                    Err(error) => {
                        self.report("any", &error);
                        sleep(PAUSE).await;
                    }
                },
            }
        }
    }

    async fn admit(&self, Caller { socket, tls, address }: Caller) -> Option<Arrival> {
        let handshake =
            async { self.greeting.answer(Channel::secure(socket, tls).await?).await?.park() };
        let admitted = timeout(PATIENCE, handshake).await.unwrap_or_else(|late| Err(late.into()));
        admitted.inspect_err(|error| self.report(address, error)).ok()
    }
}
