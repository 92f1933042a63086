//! Giving each Redis namespace its port, at start-up and on a reload alike.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use tokio::net::TcpSocket;
use tracing::info;

use super::listener::{self, Listener};
use super::worker::Service;
use crate::config::{self, Config};
use crate::engine::Engine;
use crate::redis;

/// A namespace's address, bound but not yet listened on.
pub struct Claim {
    namespace: String,
    socket: TcpSocket,
}

pub fn claim(namespaces: &[config::Namespace]) -> anyhow::Result<Vec<Claim>> {
    let addresses = namespaces.iter().filter_map(|it| Some((&it.name, it.redis.as_ref()?.address)));
    let claim = |(name, address): (&String, _)| {
        let socket = listener::bind(&format!("namespace.{name}.redis"), address)?;
        Ok(Claim { namespace: name.clone(), socket })
    };
    addresses.map(claim).collect()
}

#[derive(Default)]
pub struct RedisPorts(Vec<(Arc<redis::Service>, SocketAddr)>);

impl RedisPorts {
    /// Serves namespaces that `engine` has by now.
    pub async fn open(
        &mut self,
        claims: Vec<Claim>,
        engine: &Arc<Engine>,
        config: &Config,
        listener: &mut Listener,
    ) -> anyhow::Result<()> {
        for Claim { namespace, socket } in claims {
            let service = redis::Service::open(Arc::clone(engine), &namespace).await;
            let service = Arc::new(service.with_context(|| format!("namespace {namespace}"))?);
            service.follow(config);
            let address = socket.local_addr()?;
            listener.serve(listener::listen(socket)?, Service::Redis(Arc::clone(&service)));
            info!(namespace, %address, "serving Redis clients");
            tokio::spawn(Arc::clone(&service).keep_time());
            self.0.push((service, address));
        }
        Ok(())
    }

    /// Puts a reloaded file's settings in force.
    pub fn follow(&self, config: &Config) {
        self.0.iter().for_each(|(service, _)| service.follow(config));
    }

    /// As in `sessions=127.0.0.1:6379,inbox=127.0.0.1:6380`.
    pub fn addresses(&self) -> String {
        let named =
            self.0.iter().map(|(it, address)| format!("{}={address}", it.namespace().name()));
        named.collect::<Vec<_>>().join(",")
    }
}
