//! A node's life in its cluster: the control thread, its rates, being admitted, and leaving.

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use parking_lot::Mutex;
use tokio::net::TcpSocket;
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::info;

use super::addresses::OwnHost;
use super::listener;
use super::peers::{Switchboard, WAITING_CHANNELS};
use super::work_directory::WorkDirectory;
use crate::cluster::control::{self, StateFolder};
use crate::cluster::fabric::{Arrival, Fabric, Purpose};
use crate::cluster::map::Addresses;
use crate::cluster::{Cluster, Setup};
use crate::config::{self, Config};
use crate::io::{Io, Reactor};
use crate::storage::{Recovery, Store};

/// How long a node that has left goes on forwarding. Clients poll for the map once a second.
const LINGER: Duration = Duration::from_millis(2500);
const RATE_INTERVAL: Duration = Duration::from_secs(1);
const ADMISSION_POLL: Duration = Duration::from_millis(20);

/// What the main thread keeps of a node's cluster.
pub struct Membership {
    pub cluster: Arc<Cluster>,
    host: OwnHost,
    addresses: Mutex<Addresses>,
    folder: StateFolder,
}

/// Runs the control plane and accepts channels, until this is dropped.
pub struct ControlThread {
    ended: oneshot::Receiver<anyhow::Error>,
    _stop: DropGuard,
}

impl Membership {
    /// Listens on `fabric`. `aerospike` is the address that is bound for clients.
    pub async fn new(
        config: &Config,
        settings: &config::Cluster,
        (fabric, aerospike): (TcpSocket, SocketAddr),
        directory: &WorkDirectory,
        recovery: &Recovery,
    ) -> anyhow::Result<Self> {
        let (node, bound) = (directory.node_id()?, fabric.local_addr()?);
        let port = listener::listen(fabric)?.into_std()?;
        let slow_part = spawn_blocking({
            let (network, settings) = (config.network.clone(), settings.clone());
            move || {
                let fabric = Fabric::new(&settings.name, &settings.secret, node, port)?;
                anyhow::Ok((fabric, OwnHost::find(&network, &settings)?))
            }
        });
        let ((fabric, host), network) = (slow_part.await??, &config.network);
        let alternate = network.alternate_access_address.as_ref();
        let addresses = Addresses {
            fabric: host.advertise(network.fabric_access_address.as_ref(), bound),
            aerospike: host.advertise(network.access_address.as_ref(), aerospike),
            aerospike_alternate: alternate.map(|it| it.or_port(aerospike.port())),
            ..Addresses::default()
        };
        info!(cluster = settings.name, %node, fabric = addresses.fabric, "joining");
        let cluster = Cluster::new(Setup {
            node,
            incarnation: getrandom::u64()?,
            config: settings.clone(),
            addresses: addresses.clone(),
            fabric,
            clock: recovery.clock,
            workers: recovery.threads,
        });
        if directory.identity.has_been_in_a_cluster() {
            cluster.control.forbid_founding();
        }
        let folder = StateFolder::At(directory.cluster_folder());
        Ok(Self { cluster, host, addresses: Mutex::new(addresses), folder })
    }

    /// Tells the cluster of the settings in force, and of the bound address of each Redis namespace.
    pub fn follow<'a>(&self, config: &Config, ports: impl Iterator<Item = (&'a str, SocketAddr)>) {
        let mut addresses = self.addresses.lock();
        for (name, bound) in ports {
            let given =
                config.namespace(name).and_then(|it| it.redis.as_ref()?.access_address.as_ref());
            addresses.redis.insert(name.to_owned(), self.host.advertise(given, bound));
        }
        let settings = config.cluster.clone().expect("no reload takes a node out of its cluster");
        self.cluster.reconfigure(settings, addresses.clone());
    }

    /// Refuses a store that a reload has opened, if the cluster would.
    pub fn vet(&self, store: &Store) -> anyhow::Result<()> {
        let (map, name) = (self.cluster.map(), &store.config().name);
        match map.danger_to_records(self.cluster.me, name, store.id().0, store.objects()) {
            Some(why) => bail!("this node has records in namespace {name}, {why}"),
            None => Ok(()),
        }
    }

    pub fn start(&self, switchboard: Arc<Switchboard>) -> anyhow::Result<ControlThread> {
        let (cluster, folder) = (Arc::clone(&self.cluster), self.folder.clone());
        let ((report_end, ended), stop) = (oneshot::channel(), CancellationToken::new());
        let guard = stop.clone().drop_guard();
        let run = move || match Reactor::portable() {
            Err(error) => drop(report_end.send(error.into())),
            Ok(reactor) => reactor.run(async |io| {
                tokio::select! {
                    error = control_plane(&cluster, &io, folder, &switchboard) => {
                        drop(report_end.send(error));
                    }
                    () = stop.cancelled() => {}
                }
            }),
        };
        thread::Builder::new()
            .name("control".into())
            .spawn(run)
            .context("cannot start a thread")?;
        Ok(ControlThread { ended, _stop: guard })
    }

    /// Waits until the node may serve, and has its work directory remember that it may have.
    pub async fn be_admitted(&self, directory: Arc<Mutex<WorkDirectory>>) -> anyhow::Result<()> {
        while !self.cluster.is_admitted() {
            sleep(ADMISSION_POLL).await;
        }
        // Aerospike clients are turned away by a master that serves nothing yet.
        let config::Cluster { name, failure_timeout, .. } = self.cluster.config();
        let taken_up = async {
            while !self.cluster.serves_its_shards() {
                sleep(ADMISSION_POLL).await;
            }
        };
        drop(timeout(2 * failure_timeout, taken_up).await);
        spawn_blocking(move || directory.lock().remember_cluster(name)).await?
    }

    /// Hands the node's partitions over, and gives its clients time to find them.
    pub async fn leave(&self) {
        if self.cluster.is_admitted() {
            self.cluster.control.leave().await;
            sleep(LINGER).await;
        }
    }
}

impl ControlThread {
    /// Waits until the node cannot be part of the cluster, and says why.
    pub async fn failure(&mut self) -> anyhow::Error {
        (&mut self.ended).await.unwrap_or_else(|_| anyhow!("the control thread panicked"))
    }
}

/// Gives `decide` the cluster state of a stopped node, which cannot start meanwhile.
pub fn recover(
    config: &Config,
    decide: impl FnOnce(control::Recovery) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let directory = WorkDirectory::claim(&config.service.work_directory)?;
    let folder = StateFolder::At(directory.cluster_folder());
    decide(control::Recovery::read(folder, directory.node_id()?)?)
}

async fn control_plane(
    cluster: &Arc<Cluster>,
    io: &Io,
    folder: StateFolder,
    switchboard: &Switchboard,
) -> anyhow::Error {
    let (channels, incoming) = mpsc::channel(WAITING_CHANNELS);
    let deal = |arrival: Arrival| match arrival.purpose() {
        Purpose::Control => drop(arrival.open(io).map(|channel| channels.try_send(channel))),
        _ => switchboard.deal(arrival),
    };
    tokio::select! {
        error = control::run(Arc::clone(cluster), io.clone(), folder, incoming) => error,
        Err(error) = cluster.fabric.accept(io, deal) => anyhow!(error).context("cannot watch `fabric`"),
        error = keep_rates(cluster) => error,
    }
}

async fn keep_rates(cluster: &Cluster) -> anyhow::Error {
    let mut maps = cluster.watch();
    loop {
        let (config, map) = (cluster.config(), cluster.map());
        let scheduled = || {
            config.migrate_schedule.rate_at(jiff::ZonedDateTime::now().time(), config.migrate_rate)
        };
        let migrate = if map.is_paused { Some(0) } else { map.migrate_rate.or_else(scheduled) };
        cluster.set_rates(migrate, config.repair_rate);
        drop(timeout(RATE_INTERVAL, maps.changed()).await);
    }
}
