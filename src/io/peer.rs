//! Connections between nodes, which must notice a peer that has vanished.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use rustix::net::sockopt;
use tokio::net::{TcpSocket, TcpStream, lookup_host};

use super::{Io, Socket};

/// A connection fails once its peer's kernel has acknowledged nothing for this long.
pub(super) const SILENCE_LIMIT: Duration = Duration::from_secs(30);
const PROBE_INTERVAL: Duration = Duration::from_secs(10);
/// How long one of a name's addresses gets, if there is another to try.
const TURN: Duration = Duration::from_millis(500);

impl Io {
    /// Connects to `host:port`, from `source` if that is of the same family.
    ///
    /// Until it is made, the connection is watched by the runtime that keeps this thread's timers,
    /// and a name is looked up on that runtime's blocking pool.
    pub async fn connect(&self, address: &str, source: Option<IpAddr>) -> io::Result<Socket> {
        let targets: Vec<_> = lookup_host(address).await?.collect();
        let (last, others) = targets.split_last().ok_or(ErrorKind::AddrNotAvailable)?;
        for target in others {
            if let Ok(Ok(stream)) = tokio::time::timeout(TURN, dial(*target, source)).await {
                return self.adopt_peer(stream);
            }
        }
        self.adopt_peer(dial(*last, source).await?)
    }

    /// Takes charge of a connection to or from another node.
    pub fn adopt_peer(&self, stream: TcpStream) -> io::Result<Socket> {
        stream.set_nodelay(true)?;
        sockopt::set_socket_keepalive(&stream, true)?;
        sockopt::set_tcp_keepidle(&stream, PROBE_INTERVAL)?;
        sockopt::set_tcp_keepintvl(&stream, PROBE_INTERVAL)?;
        sockopt::set_tcp_user_timeout(&stream, SILENCE_LIMIT.as_millis() as u32)?;
        self.adopt(Rc::new(stream.into_std()?))
    }
}

async fn dial(target: SocketAddr, source: Option<IpAddr>) -> io::Result<TcpStream> {
    let socket = if target.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // Or its remains could keep a restarted node from listening on the port that it happened to get.
    socket.set_reuseaddr(true)?;
    if let Some(source) = source.filter(|it| it.is_ipv4() == target.is_ipv4()) {
        socket.bind((source, 0).into())?;
    }
    socket.connect(target).await
}
