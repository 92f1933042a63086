//! One pipeline at a time, over a connection that is made again when it fails.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio::time::{Instant, Sleep, sleep, timeout};

use super::command::Commands;
use super::connection::{Connection, Element};
use crate::cli::bench::Arguments;
use crate::cli::bench::client::with_port;
use crate::cli::bench::request::{Failure, Outcome, Request};

const DEFAULT_PORT: u16 = 6379;

pub struct Server {
    address: SocketAddr,
    password: Option<String>,
    key_prefix: String,
    inbox_ttl: Duration,
    timeout: Duration,
}

pub struct Client {
    server: Arc<Server>,
    connection: Option<Connection>,
    /// One timer for every pipeline: postponing it is far cheaper than making another.
    deadline: Pin<Box<Sleep>>,
    commands: Commands,
}

impl Server {
    /// Settles on the first of the host's addresses that accepts a connection.
    pub async fn find(arguments: &Arguments) -> anyhow::Result<Self> {
        let host = with_port(&arguments.host, DEFAULT_PORT);
        let socket = connect(&host, arguments.timeout).await;
        Ok(Self {
            address: socket.with_context(|| format!("cannot use {host}"))?.peer_addr()?,
            password: arguments.password.clone(),
            key_prefix: arguments.set.clone(),
            inbox_ttl: arguments.ttl,
            timeout: arguments.timeout,
        })
    }

    async fn log_in(&self) -> anyhow::Result<Connection> {
        let mut connection = Connection::new(connect(self.address, self.timeout).await?)?;
        match &self.password {
            Some(password) => connection.queue(&[b"AUTH", password.as_bytes()]),
            // Shows at once whether a password is needed, or the server is not a Redis at all.
            None => connection.queue(&[b"PING"]),
        }
        match timeout(self.timeout, connection.next()).await.unwrap_or(Err(Failure::TIMEOUT)) {
            Ok(Element::Status) => Ok(connection),
            Ok(Element::Error(text)) => bail!("{}", String::from_utf8_lossy(text)),
            Ok(_) => bail!(Failure::BAD_REPLY),
            Err(failure) => bail!(failure),
        }
    }
}

async fn connect(address: impl ToSocketAddrs, limit: Duration) -> anyhow::Result<TcpStream> {
    Ok(timeout(limit, TcpStream::connect(address))
        .await
        .context("no answer within --timeout")??)
}

impl Client {
    pub async fn connect(server: &Arc<Server>) -> anyhow::Result<Self> {
        let connection = server.log_in().await;
        let connection = connection.with_context(|| format!("cannot use {}", server.address))?;
        Ok(Self {
            server: Arc::clone(server),
            connection: Some(connection),
            deadline: Box::pin(sleep(server.timeout)),
            commands: Commands::new(&server.key_prefix, server.inbox_ttl),
        })
    }

    /// Sends `requests` together, and puts the outcome of each in the empty `outcomes`.
    pub async fn execute(&mut self, requests: &[Request], outcomes: &mut Vec<Outcome>) {
        if let Err(failure) = self.exchange(requests, outcomes).await {
            // A late reply would answer the next request, and a late push could follow the next.
            self.connection = None;
            self.commands.change_sender();
            outcomes.resize(requests.len(), Outcome::Failed(failure));
        }
    }

    async fn exchange(
        &mut self,
        requests: &[Request],
        outcomes: &mut Vec<Outcome>,
    ) -> Result<(), Failure> {
        let connection = match &mut self.connection {
            Some(connection) => connection,
            // Boxed, to keep the future of every other exchange small.
            none => {
                none.insert(Box::pin(self.server.log_in()).await.or(Err(Failure::UNREACHABLE))?)
            }
        };
        requests.iter().for_each(|&request| self.commands.queue(request, connection));
        self.deadline.as_mut().reset(Instant::now() + self.server.timeout);
        let replies = async {
            for &request in requests {
                outcomes.push(self.commands.outcome(request, connection).await?);
            }
            Ok(())
        };
        tokio::select! {
            biased;
            result = replies => result,
            () = &mut self.deadline => Err(Failure::TIMEOUT),
        }
    }
}
