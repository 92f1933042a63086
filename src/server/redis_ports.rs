//! Giving each Redis namespace its port, at start-up and on a reload alike.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use tokio::net::TcpSocket;
use tracing::info;

use super::listener::{self, Listener};
use super::namespaces::Namespaces;
use super::peers::Responder;
use super::worker::{Job, Service};
use crate::cluster::fabric::Purpose;
use crate::config::{self, Config};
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
pub struct RedisPorts(Vec<Port>);

struct Port {
    service: Arc<redis::Service>,
    address: SocketAddr,
    /// Until it is listened on.
    socket: Option<TcpSocket>,
}

impl RedisPorts {
    /// Starts the services of namespaces that have been started. Only other nodes can reach them.
    pub async fn prepare(
        &mut self,
        claims: Vec<Claim>,
        namespaces: &Namespaces,
        config: &Config,
        listener: &Listener,
    ) -> anyhow::Result<()> {
        for Claim { namespace, socket } in claims {
            let (engine, cluster) = (Arc::clone(&namespaces.engine), namespaces.cluster.clone());
            let service = redis::Service::open(engine, cluster, &namespace).await;
            let service = Arc::new(service.with_context(|| format!("namespace {namespace}"))?);
            service.follow(config);
            listener.assign(|| Job::Maintain(Arc::clone(&service)));
            let responder = Responder::Redis(Arc::clone(&service));
            listener.switchboard.offer(Purpose::Redis { namespace }, responder);
            tokio::spawn(Arc::clone(&service).keep_time());
            self.0.push(Port { service, address: socket.local_addr()?, socket: Some(socket) });
        }
        Ok(())
    }

    /// Lets clients in to those that are prepared.
    pub fn open(&mut self, listener: &mut Listener) -> anyhow::Result<()> {
        for Port { service, address, socket } in &mut self.0 {
            let Some(socket) = socket.take() else { continue };
            listener.serve(listener::listen(socket)?, Service::Redis(Arc::clone(service)));
            info!(namespace = service.namespace().name(), %address, "serving Redis clients");
        }
        Ok(())
    }

    /// Puts a reloaded file's settings in force.
    pub fn follow(&self, config: &Config) {
        self.0.iter().for_each(|port| port.service.follow(config));
    }

    /// Each namespace's name and address.
    pub fn bound(&self) -> impl Iterator<Item = (&str, SocketAddr)> {
        self.0.iter().map(|port| (port.service.namespace().name(), port.address))
    }

    /// As in `sessions=127.0.0.1:6379,inbox=127.0.0.1:6380`.
    pub fn addresses(&self) -> String {
        let named = self.bound().map(|(name, address)| format!("{name}={address}"));
        named.collect::<Vec<_>>().join(",")
    }
}
