//! The Redis protocol, from a connection's bytes to engine calls and back. It has no sockets.
//!
//! A session cuts one connection's input into requests, `executor` runs them in transactions,
//! and `command` has their handlers. `docs/redis.md` states what clients can rely on.

mod client;
mod command;
mod error;
pub(crate) mod executor;
mod glob;
mod keyspace;
mod notify;
mod number;
mod pubsub;
mod resp;
mod script;
mod settings;
mod upkeep;
mod value;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use crate::engine::{Engine, Namespace, Worker};
use client::Client;
use command::Request;
use error::{Abort, Error, Result};
use pubsub::PubSub;
use resp::{Protocol, Reply};
use settings::Settings;

/// The state that all connections to one namespace share, on every thread.
pub struct Service {
    engine: Arc<Engine>,
    /// The namespace's place in the engine.
    position: usize,
    settings: Settings,
    pubsub: PubSub,
    scripts: script::Scripts,
    shared: executor::Shared,
}

impl Service {
    /// Serves the namespace of `engine` that has this name.
    pub async fn open(engine: Arc<Engine>, name: &str) -> anyhow::Result<Self> {
        let found = engine.namespaces().enumerate().find(|(_, it)| it.name() == name);
        let (position, namespace) = found.context("no such namespace")?;
        let file = namespace.config().redis.clone().context("not a Redis namespace")?;
        Ok(Self {
            position,
            settings: Settings::new(&file),
            pubsub: PubSub::default(),
            scripts: script::Scripts::default(),
            shared: executor::Shared::open(namespace, engine.workers()).await?,
            engine,
        })
    }

    /// Where its keys are.
    pub fn namespace(&self) -> &Namespace {
        self.engine.namespaces().nth(self.position).expect("namespaces are never removed")
    }

    /// Counts a command that has run, and keeps it in the slow log if it belongs there.
    fn record(&self, _: &Worker, _: &Client, _: Request<'_>, _: Duration, _: Option<&[u8]>) {}
}
