//! Builds a node from its configuration, and starts and stops its threads.
//!
//! The main thread is the control plane: signals, HTTP, timers, and accepting connections, which
//! it deals out to the workers. Each namespace also has a thread for its storage keeper, and
//! one for its snapshots.

mod connection;
mod control;
mod devices;
mod listener;
mod namespaces;
mod redis_ports;
mod stores;
mod work_directory;
mod worker;

use std::pin::pin;
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tracing::{info, warn};

pub use stores::{blank_device, check, format, inspect};

use crate::admin::{self, Health};
use crate::aerospike::{self, NodeInfo};
use crate::config::{Config, Source};
use crate::storage::Recovery;
use control::Control;
use devices::Rearrangement;
use listener::Listener;
use namespaces::Namespaces;
use redis_ports::RedisPorts;
use work_directory::WorkDirectory;
use worker::{Service, Workers};

/// How many of an operator's actions may wait for the one in progress.
const WAITING_ORDERS: usize = 16;

/// Runs a node until SIGTERM or SIGINT, starting with the `config` that `source` gave.
/// `accept_loss` is that of [`Recovery`].
pub fn run(source: Source, config: Config, accept_loss: bool) -> anyhow::Result<()> {
    let files = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }) {
        warn!(%error, limit = files.current, "cannot raise the limit on open files");
    }
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(serve(source, config, accept_loss));
    // After a failed start, threads may still be recovering or using its timers. All of them are
    // safe to abandon at any point.
    std::mem::forget(runtime);
    outcome
}

async fn serve(source: Source, config: Config, accept_loss: bool) -> anyhow::Result<()> {
    let mut stop = pin!(stop_signal()?);
    // Caught from the start, since by default it would end a recovery.
    let hangups = signal(SignalKind::hangup())?;
    let recovery = stores::recovery(&config, accept_loss)?;
    let threads = recovery.threads;
    // Ports are claimed first, since recovery can be long and a clash should not wait for it.
    let aerospike = listener::bind("aerospike", config.network.aerospike)?;
    let redis_claims = redis_ports::claim(&config.namespaces)?;
    let admin = listener::listen(listener::bind("admin", config.network.admin)?)?;
    let (aerospike_address, admin_address) = (aerospike.local_addr()?, admin.local_addr()?);
    let health = Health::default();
    let (order_sender, orders) = mpsc::channel(WAITING_ORDERS);
    tokio::spawn(admin::serve(admin, health.clone(), order_sender));
    info!(version = env!("CARGO_PKG_VERSION"), admin = %admin_address, "starting");

    let opening = tokio::task::spawn_blocking({
        let (config, recovery) = (config.clone(), recovery.clone());
        move || {
            let mut directory = WorkDirectory::claim(&config.service.work_directory)?;
            anyhow::Ok((stores::open(&config.namespaces, &mut directory, &recovery)?, directory))
        }
    });
    let (stores, directory) = tokio::select! {
        opened = opening => opened??,
        () = &mut stop => return Ok(()),
    };

    let mut namespaces = Namespaces::new(threads);
    stores.into_iter().try_for_each(|opened| namespaces.start(opened))?;
    let engine = Arc::clone(&namespaces.engine);
    let rearranging = tokio::task::spawn_blocking({
        let (engine, config, mut directory) = (Arc::clone(&engine), config.clone(), directory);
        move || {
            let examined = Rearrangement::examine_all(&engine, &config)?;
            examined.into_iter().try_for_each(|it| it.apply(&mut directory)).map(|()| directory)
        }
    });
    let directory = tokio::select! {
        rearranged = rearranging => rearranged??,
        () = &mut stop => return Ok(()),
    };
    let workers = Workers::start(&engine, config.service.io).await?;
    let mut listener = Listener::new(workers.jobs(), config.service.proto_fd_max);
    let node = NodeInfo {
        name: directory.node_name().to_owned(),
        port: aerospike_address.port(),
        connections: listener.connections(),
    };
    let service = Arc::new(aerospike::Service::new(Arc::clone(&engine), None, node));
    let mut redis_ports = RedisPorts::default();
    redis_ports.open(redis_claims, &engine, &config, &mut listener).await?;
    listener.serve(listener::listen(aerospike)?, Service::Aerospike(service));
    health.set_serving(true);
    info!(
        node = directory.node_name(), aerospike = %aerospike_address, admin = %admin_address,
        redis = redis_ports.addresses(), threads, io = workers.io_path(), "ready"
    );

    // Shared, so that the directory stays claimed until the last write.
    let directory = Arc::new(Mutex::new(directory));
    let control = Control {
        source,
        config,
        // `--accept-loss` was said of the devices that the node started with.
        recovery: Recovery { accept_loss: false, ..recovery },
        directory: Arc::clone(&directory),
        namespaces: &mut namespaces,
        listener: &mut listener,
        redis_ports,
    };
    tokio::select! {
        () = control.obey(orders, hangups) => {}
        () = stop => info!("stopping"),
    }
    health.set_serving(false);
    listener.close().await;
    let workers = workers.finish_requests().await;
    // Joined from another thread, since this one must keep the workers' timers running.
    let threads = workers.into_iter().chain(namespaces.close());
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
