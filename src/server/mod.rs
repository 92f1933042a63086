//! Builds a node from its configuration, and starts and stops its threads.
//!
//! The main thread is the control plane: signals, HTTP, timers, and accepting connections, which
//! it deals out to the workers. Each namespace also has a thread for its storage keeper.

mod connection;
mod listener;
mod stores;
mod work_directory;
mod worker;

use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tracing::{info, warn};

pub use stores::{check, format};

use crate::admin::{self, Health};
use crate::aerospike::{NodeInfo, Service};
use crate::config::Config;
use crate::engine::{Engine, Namespace};
use crate::io::{Clock, Disk};
use crate::storage::{Keeper, Recovery};
use listener::Listener;
use work_directory::WorkDirectory;
use worker::Workers;

/// Runs a node until SIGTERM or SIGINT. `accept_loss` is that of [`Recovery`].
pub fn run(config: Config, accept_loss: bool) -> anyhow::Result<()> {
    let files = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }) {
        warn!(%error, limit = files.current, "cannot raise the limit on open files");
    }
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(serve(Arc::new(config), accept_loss));
    // Recovery may still be running, and is safe to abandon at any point.
    runtime.shutdown_background();
    outcome
}

async fn serve(config: Arc<Config>, accept_loss: bool) -> anyhow::Result<()> {
    let mut stop = pin!(stop_signal()?);
    let threads = config.service.threads.map_or_else(thread::available_parallelism, Ok)?;
    let threads = NonZeroUsize::get(threads);
    // Ports are claimed first, since recovery can be long and a clash should not wait for it.
    let aerospike = listener::bind("aerospike", config.network.aerospike)?;
    let admin = listener::listen(listener::bind("admin", config.network.admin)?)?;
    let (aerospike_address, admin_address) = (aerospike.local_addr()?, admin.local_addr()?);
    let health = Health::default();
    tokio::spawn(admin::serve(admin, health.clone()));
    info!(version = env!("CARGO_PKG_VERSION"), admin = %admin_address, "starting");

    let recovery = Recovery { threads, clock: Clock::system(), accept_loss };
    let opening = tokio::task::spawn_blocking({
        let config = Arc::clone(&config);
        move || {
            let mut directory = WorkDirectory::claim(&config.service.work_directory)?;
            anyhow::Ok((stores::open(&config, &mut directory, &recovery)?, directory))
        }
    });
    let (stores, directory) = tokio::select! {
        opened = opening => opened??,
        () = &mut stop => return Ok(()),
    };

    let (stores, keepers): (Vec<_>, Vec<_>) = stores.into_iter().unzip();
    let namespaces = stores.into_iter().map(|store| Namespace::new(store, threads)).collect();
    let engine = Arc::new(Engine::new(namespaces, threads));
    let listener = Listener::new(listener::listen(aerospike)?, config.service.proto_fd_max);
    let node = NodeInfo {
        name: directory.node_name().to_owned(),
        port: aerospike_address.port(),
        connections: listener.connections(),
    };
    let service = Arc::new(Service::new(Arc::clone(&engine), node));
    let workers = Workers::start(&engine, &service, config.service.io).await?;
    let keepers = keepers.into_iter().map(spawn_keeper).collect::<Result<Vec<_>, _>>()?;
    health.set_serving(true);
    info!(
        node = directory.node_name(), aerospike = %aerospike_address, admin = %admin_address,
        threads, io = workers.io_path(), "ready"
    );

    tokio::select! {
        () = listener.deal_to(&workers) => {}
        () = stop => info!("stopping"),
    }
    health.set_serving(false);
    drop(listener);
    let workers = workers.finish_requests().await;
    engine.close();
    // Joined from another thread, since this one must keep the workers' timers running.
    let threads = workers.into_iter().chain(keepers);
    let join = move || threads.map(JoinHandle::join).all(|ended| ended.is_ok());
    anyhow::ensure!(tokio::task::spawn_blocking(join).await?, "a thread panicked");
    info!("stopped");
    Ok(())
}

fn stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

fn spawn_keeper(keeper: Keeper) -> anyhow::Result<JoinHandle<()>> {
    let timers = Handle::current();
    let run = move || timers.block_on(keeper.run(&Disk::blocking()));
    thread::Builder::new().name("keeper".into()).spawn(run).context("cannot start a thread")
}
