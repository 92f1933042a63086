//! Partitions without root: nodes reach each other through relays that can hold bytes back.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, SocketAddr};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

/// From which node's address to which.
type Way = (IpAddr, IpAddr);

/// A node connects from its own address, which is how a relay tells who is calling.
pub struct Relays {
    runtime: Runtime,
    cuts: watch::Sender<BTreeSet<Way>>,
}

impl Relays {
    pub fn new() -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_io().build().unwrap();
        Self { runtime, cuts: watch::Sender::default() }
    }

    /// Passes connections to `front` on to `back`.
    pub fn add(&self, front: SocketAddr, back: SocketAddr) {
        let (port, cuts) = (std::net::TcpListener::bind(front).unwrap(), self.cuts.subscribe());
        port.set_nonblocking(true).unwrap();
        self.runtime.spawn(async move {
            let port = TcpListener::from_std(port).unwrap();
            loop {
                let (caller, from) = port.accept().await.unwrap();
                tokio::spawn(relay(caller, from.ip(), back, cuts.clone()));
            }
        });
    }

    pub fn cut(&self, way: Way) {
        self.cuts.send_if_modified(|cuts| cuts.insert(way));
    }

    pub fn heal(&self) {
        self.cuts.send_modify(BTreeSet::clear);
    }
}

async fn relay(
    mut caller: TcpStream,
    from: IpAddr,
    back: SocketAddr,
    mut cuts: watch::Receiver<BTreeSet<Way>>,
) -> io::Result<()> {
    let (there, home) = ((from, back.ip()), (back.ip(), from));
    drop(cuts.wait_for(|cuts| !cuts.contains(&there) && !cuts.contains(&home)).await);
    let mut callee = TcpStream::connect(back).await?;
    caller.set_nodelay(true).and(callee.set_nodelay(true))?;
    let ((asked, answer), (answered, ask)) = (caller.split(), callee.split());
    tokio::join!(pump(asked, ask, there, cuts.clone()), pump(answered, answer, home, cuts));
    Ok(())
}

/// A cut holds back the end of the stream too.
async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    way: Way,
    mut cuts: watch::Receiver<BTreeSet<Way>>,
) {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = from.read(&mut buffer).await.unwrap_or(0);
        drop(cuts.wait_for(|cuts| !cuts.contains(&way)).await);
        if length == 0 || to.write_all(&buffer[..length]).await.is_err() {
            return drop(to.shutdown().await);
        }
    }
}
