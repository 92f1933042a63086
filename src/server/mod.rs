//! Builds a node from its configuration, and starts and stops its threads.
//!
//! The main thread handles signals, HTTP and timers, and accepts connections, which it deals out to
//! the workers. Each namespace also has a thread for its storage keeper, and one for its snapshots.
//! In a cluster it has a third for its note of doubts, and the node has a control thread.

mod addresses;
mod connection;
mod control;
mod devices;
mod listener;
mod membership;
mod namespaces;
mod peers;
mod redis_ports;
mod stores;
mod work_directory;
mod worker;

use std::future::pending;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tracing::{info, warn};

pub use membership::recover;
pub use stores::{blank_device, check, format, inspect};

use crate::admin::{self, Health};
use crate::aerospike::{self, NodeInfo};
use crate::cluster::fabric::Purpose;
use crate::config::{Config, Source};
use crate::storage::Recovery;
use control::Control;
use devices::Rearrangement;
use listener::Listener;
use membership::{ControlThread, Membership};
use namespaces::Namespaces;
use peers::Responder;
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
    let fabric = config.cluster.as_ref().map(|_| listener::bind("fabric", config.network.fabric));
    let fabric = fabric.transpose()?;
    let admin = listener::listen(listener::bind("admin", config.network.admin)?)?;
    let (aerospike_address, admin_address) = (aerospike.local_addr()?, admin.local_addr()?);
    let health = Health::default();
    let (order_sender, orders) = mpsc::channel(WAITING_ORDERS);
    let admin_cluster = Arc::new(OnceLock::new());
    tokio::spawn(admin::serve(admin, health.clone(), order_sender, Arc::clone(&admin_cluster)));
    info!(version = env!("CARGO_PKG_VERSION"), admin = %admin_address, "starting");

    let opening = tokio::task::spawn_blocking({
        let (config, recovery) = (config.clone(), recovery.clone());
        move || {
            let mut directory = WorkDirectory::claim(&config.service.work_directory)?;
            directory.identity.check_cluster(&config)?;
            anyhow::Ok((stores::open(&config.namespaces, &mut directory, &recovery)?, directory))
        }
    });
    let (stores, directory) = tokio::select! {
        opened = opening => opened??,
        () = &mut stop => return Ok(()),
    };

    let mut membership = None;
    if let Some((settings, fabric)) = config.cluster.as_ref().zip(fabric) {
        let ports = (fabric, aerospike_address);
        membership = Some(Membership::new(&config, settings, ports, &directory, &recovery).await?);
    }
    let cluster = membership.as_ref().map(|it| Arc::clone(&it.cluster));
    let mut namespaces = Namespaces::new(threads, cluster.clone());
    stores.into_iter().try_for_each(|opened| namespaces.start(opened, &directory))?;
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
    let mut listener = Listener::new(&workers, config.service.proto_fd_max);
    namespaces.replicate(&listener);
    let name = directory.node_name().to_owned();
    let node = NodeInfo {
        name: name.clone(),
        port: aerospike_address.port(),
        connections: listener.connections(),
    };
    let service = Arc::new(aerospike::Service::new(engine, cluster, node));
    listener.switchboard.offer(Purpose::Aerospike, Responder::Aerospike(Arc::clone(&service)));
    let mut redis_ports = RedisPorts::default();
    redis_ports.prepare(redis_claims, &namespaces, &config, &listener).await?;
    let start_control = |membership: &Membership| {
        membership.follow(&config, redis_ports.bound());
        membership.start(Arc::clone(&listener.switchboard))
    };
    let mut control_thread = membership.as_ref().map(start_control).transpose()?;
    if let Some(Membership { cluster, .. }) = &membership {
        admin_cluster.get_or_init(|| Arc::clone(cluster));
        tokio::spawn(admin::cluster::log_alarms(Arc::clone(cluster)));
    }

    // Shared, so that the directory stays claimed until the last write.
    let directory = Arc::new(Mutex::new(directory));
    let life = async {
        if let Some(membership) = &membership {
            membership.be_admitted(Arc::clone(&directory)).await?;
        }
        redis_ports.open(&mut listener)?;
        listener.serve(listener::listen(aerospike)?, Service::Aerospike(service));
        health.set_serving(true);
        info!(
            node = name, aerospike = %aerospike_address, admin = %admin_address,
            redis = redis_ports.addresses(), threads, io = workers.io_path(), "ready"
        );
        let control = Control {
            source,
            config,
            // `--accept-loss` was said of the devices that the node started with.
            recovery: Recovery { accept_loss: false, ..recovery },
            directory: Arc::clone(&directory),
            namespaces: &mut namespaces,
            listener: &mut listener,
            redis_ports,
            membership: membership.as_ref(),
        };
        control.obey(orders, hangups).await;
        Ok(())
    };
    let outcome = tokio::select! {
        ended = life => ended,
        error = failure(control_thread.as_mut()) => Err(error),
        () = stop => Ok(()),
    };
    info!("stopping");
    health.set_serving(false);
    if let Some(membership) = membership.filter(|_| outcome.is_ok()) {
        membership.leave().await;
    }
    listener.close().await;
    let workers = workers.finish_requests().await;
    // Joined from another thread, since this one must keep the workers' timers running.
    let threads = workers.into_iter().chain(namespaces.close());
    let join = move || threads.map(JoinHandle::join).all(|ended| ended.is_ok());
    anyhow::ensure!(tokio::task::spawn_blocking(join).await?, "a thread panicked");
    // Only now, as the last requests needed their leases.
    drop(control_thread);
    outcome.inspect(|()| info!("stopped"))
}

async fn failure(control_thread: Option<&mut ControlThread>) -> anyhow::Error {
    match control_thread {
        Some(thread) => thread.failure().await,
        None => pending().await,
    }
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
