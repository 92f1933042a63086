//! The Redis protocol, from a connection's bytes to engine calls and back. It has no sockets.
//!
//! A [`Session`] cuts one connection's input into requests, `executor` runs them in transactions,
//! and `command` has their handlers. In a cluster, `routing` first finds their node, and `bus`
//! carries what all nodes must hear. `docs/redis.md` states what clients can rely on.

mod bus;
mod client;
mod command;
mod error;
pub(crate) mod executor;
mod glob;
mod keyspace;
mod link;
mod notify;
mod number;
mod placement;
mod pubsub;
mod resp;
mod routing;
mod script;
mod session;
mod settings;
mod slowlog;
mod statistics;
mod upkeep;
mod uptime;
mod value;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::BytesMut;
use tracing::warn;

pub use session::{Next, Session};

use crate::cluster::Cluster;
use crate::cluster::fabric::Channel;
use crate::config::{Config, RedisMode};
use crate::engine::{Engine, Namespace, Worker};
use client::{Client, Clients, Pause};
use command::Request;
use error::{Abort, Error, Result};
use keyspace::{DATABASES, Spaces};
use link::Opening;
use pubsub::PubSub;
use resp::{Protocol, Reply};
use settings::Settings;
use slowlog::SlowLog;
use statistics::{Figure, Statistics};
use uptime::Uptime;

/// The Redis release whose dialect is spoken. Clients choose what to send by it.
const VERSION: &str = "7.4.0";

/// The state that all connections to one namespace share, on every thread.
pub struct Service {
    engine: Arc<Engine>,
    /// The namespace's place in the engine.
    position: usize,
    cluster: Option<Arc<Cluster>>,
    mode: RedisMode,
    /// Tells this run from others, as 40 hex digits.
    run_id: String,
    settings: Arc<Settings>,
    clients: Clients,
    pause: Pause,
    pubsub: PubSub,
    scripts: script::Scripts,
    statistics: Statistics,
    slowlog: SlowLog,
    uptime: Uptime,
    shared: executor::Shared,
}

impl Service {
    /// Serves the namespace of `engine` that has this name.
    pub async fn open(
        engine: Arc<Engine>,
        cluster: Option<Arc<Cluster>>,
        name: &str,
    ) -> anyhow::Result<Self> {
        let found = engine.namespaces().enumerate().find(|(_, it)| it.name() == name);
        let (position, namespace) = found.context("no such namespace")?;
        let file = namespace.config().redis.clone().context("not a Redis namespace")?;
        let settings = Arc::new(Settings::new(&file));
        let spaces = match (file.mode, &cluster) {
            (RedisMode::Standalone, None) => Spaces::open(namespace, engine.workers()).await?,
            (RedisMode::Standalone, Some(_)) => Spaces::unread(engine.workers()),
            _ => Spaces::fixed(namespace, engine.workers()).await?,
        };
        Ok(Self {
            position,
            cluster,
            mode: file.mode,
            scripts: script::Scripts::default(),
            shared: executor::Shared::new(spaces, engine.workers()),
            run_id: std::iter::repeat_with(|| fastrand::digit(16)).take(40).collect(),
            clients: Clients::default(),
            pause: Pause::default(),
            pubsub: PubSub::new(Arc::clone(&settings)),
            settings,
            statistics: Statistics::new(engine.workers()),
            slowlog: SlowLog::default(),
            uptime: Uptime::default(),
            engine,
        })
    }

    /// Where its keys are.
    pub fn namespace(&self) -> &Namespace {
        self.engine.namespaces().nth(self.position).expect("namespaces are never removed")
    }

    /// Starts a connection that a client at `address` made to `local_address`.
    pub fn connect<'a>(
        &'a self,
        worker: &'a Worker,
        address: SocketAddr,
        local_address: SocketAddr,
    ) -> Session<'a> {
        self.statistics.add(worker, Figure::Connections, 1);
        let peer = self.clients.add(address, local_address, self.uptime.seconds());
        Session::new(self, worker, Client::new(peer, self))
    }

    /// Answers another node's channel for this namespace, until it ends.
    pub async fn serve_node(&self, worker: &Worker, channel: Channel) -> io::Result<()> {
        let mut input = BytesMut::new();
        let ended = match link::frame::receive(&channel, &mut input).await?.0 {
            Opening::Orders => session::host(self, worker, &channel, input).await,
            Opening::Notes { follows_gap } => bus::listen(self, &channel, input, follows_gap).await,
        };
        match ended {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => channel.close().await,
            ended => ended,
        }
    }

    /// Counts a connection that the node has no room for. Returns what to tell it.
    pub fn turn_away(&self) -> &'static [u8] {
        self.statistics.count_rejected_connection();
        b"-ERR max number of clients reached\r\n"
    }

    /// Does this worker's share of the background work. Ends when the namespace closes.
    pub async fn run_on(&self, worker: &Worker) {
        upkeep::run_on(self, worker).await;
    }

    /// Keeps the coarse clock that spares requests from reading a real one. Never ends.
    pub async fn keep_time(self: Arc<Self>) {
        self.uptime.run(|| self.statistics.totals().commands()).await;
    }

    /// Puts in force what has changed in the node's file.
    pub fn follow(&self, config: &Config) {
        let name = self.namespace().name();
        let Some(file) = config.namespace(name).and_then(|it| it.redis.as_ref()) else { return };
        self.settings.follow(file, config.service.proto_fd_max);
        upkeep::hold_expired_if_wanted(self);
        if !file.address.ip().is_loopback() && !self.settings.has_password() {
            let fate = if self.settings.current().protected_mode { "refused" } else { "let in" };
            warn!(
                namespace = name,
                "there is no `requirepass`; other machines' clients are {fate}"
            );
        }
    }

    /// Whether its slots may have different masters.
    fn is_spread(&self) -> bool {
        self.mode != RedisMode::Standalone
    }

    /// Counts a command that has run, and keeps it in the slow log if it belongs there.
    fn record(
        &self,
        worker: &Worker,
        client: &Client,
        request: Request<'_>,
        elapsed: Duration,
        error: Option<&[u8]>,
    ) {
        self.statistics.count_call(worker, request.command, elapsed, error);
        if self.settings.is_slow(elapsed) {
            let capacity = self.settings.current().slowlog_max_len;
            self.slowlog.add(request, elapsed, &client.peer, capacity);
        }
    }
}
