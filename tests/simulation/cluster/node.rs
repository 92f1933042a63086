//! One machine of a simulated cluster, and the process that runs on it.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use drumlin::cluster::control::{self, StateFolder};
use drumlin::cluster::fabric::{Arrival, Fabric, Purpose};
use drumlin::cluster::map::{Addresses, NodeId};
use drumlin::cluster::{Cluster, Setup};
use drumlin::config;
use drumlin::engine::{Engine, Namespace, Worker};
use drumlin::io::simulated::{Drive, Network};
use drumlin::io::{CacheFile, Clock, Device, Disk, Io};
use drumlin::storage::{Members, Memory, Opened, Recovery, Store};
use futures_util::future::join_all;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, LocalSet, spawn_local};
use tracing::{error_span, info};

use crate::machine::BLOCK_BYTES;

/// What outlasts a process.
#[derive(Clone)]
pub struct Machine {
    pub id: NodeId,
    pub address: String,
    pub config: config::Cluster,
    pub namespace: config::Namespace,
    pub shards: u16,
    pub workers: usize,
    /// How far its system clock is ahead.
    pub skew_ms: i64,
    pub drive: Drive,
    pub state: StateFolder,
    pub doubts: CacheFile,
    pub snapshot: CacheFile,
}

/// A running node. Its tasks are in a set of their own, so that it can be paused or killed.
pub struct Process {
    pub cluster: Arc<Cluster>,
    pub engine: Arc<Engine>,
    pub workers: Vec<Rc<Worker>>,
    /// Why its control plane has ended.
    pub failure: Rc<RefCell<Option<String>>>,
    tasks: RefCell<Option<LocalSet>>,
    /// Those that end when its engine is closed.
    background: RefCell<Vec<JoinHandle<()>>>,
    is_paused: Cell<bool>,
    driver: Cell<Option<Waker>>,
}

/// With room for a stream on each worker.
pub fn blank_drive(workers: usize) -> Drive {
    let blocks = 150 * workers as u64 + 10;
    Drive::new((1 << 20) + blocks * u64::from(BLOCK_BYTES), 4096, fastrand::u64(..))
}

impl Machine {
    /// Opens its store, formatting a blank drive.
    pub fn open(&self, clock: Clock, is_in_cluster: bool) -> Opened {
        let device = Arc::new(Device::simulated("drive", self.drive.clone()));
        let named = vec![(device.path(), Some(Arc::clone(&device)))];
        let members = Members::assemble("test", named, None).unwrap().unwrap_or_else(|| {
            let seed = std::array::from_fn(|_| fastrand::u8(..));
            Members::create("test", vec![Arc::clone(&device)], BLOCK_BYTES, seed).unwrap()
        });
        let (threads, memory) = (self.workers, Memory::new(1 << 30));
        let recovery = Recovery { threads, clock, accept_loss: false, is_in_cluster, memory };
        Store::open(&self.namespace, members, Some(self.snapshot.clone()), &recovery).unwrap()
    }

    /// Puts a node together as the server does.
    pub fn start(&self, network: &Network, now_ms: u64) -> Rc<Process> {
        let span = error_span!("node", id = %self.id);
        let _entered = span.clone().entered();
        let clock = Clock::simulated(now_ms.saturating_add_signed(self.skew_ms));
        let cluster = Cluster::new(Setup {
            node: self.id,
            incarnation: fastrand::u64(..),
            config: self.config.clone(),
            addresses: Addresses { fabric: self.address.clone(), ..Addresses::default() },
            fabric: Fabric::simulated(&self.config.name, self.id, network.host(&self.address)),
            clock,
            workers: self.workers,
        });
        let worker = |number| Rc::new(Worker { number, disk: Rc::new(Disk::simulated()) });
        let process = Rc::new(Process {
            cluster,
            engine: Arc::new(Engine::new(Vec::new(), self.workers)),
            workers: (0..self.workers).map(worker).collect(),
            failure: Rc::default(),
            tasks: Some(LocalSet::new()).into(),
            background: RefCell::default(),
            is_paused: false.into(),
            driver: Cell::default(),
        });
        if !self.config.witness {
            self.add_namespace(&process, self.open(clock, true));
        }
        process.spawn(Rc::clone(&process).run_control(self.state.clone()));
        let driven = Rc::clone(&process);
        spawn_local(poll_fn(move |context| {
            driven.driver.set(Some(context.waker().clone()));
            // The set is busy for as long as it is polled, so its own tasks must not use it.
            match &mut *driven.tasks.borrow_mut() {
                None => Poll::Ready(()),
                Some(_) if driven.is_paused.get() => Poll::Pending,
                Some(tasks) => span.in_scope(|| Pin::new(tasks).poll(context)),
            }
        }));
        info!(address = self.address, "started");
        process
    }

    fn add_namespace(&self, process: &Process, Opened { store, keeper, snapshotter }: Opened) {
        let namespace = Namespace::new(store, self.workers);
        let replicator = process.cluster.add(&namespace, self.shards, self.doubts.clone());
        process.cluster.control.limit_restart_gap(self.namespace.max_restart_gap);
        process.engine.add(namespace);
        let background = &mut *process.background.borrow_mut();
        for worker in &process.workers {
            let (engine, replicator) = (Arc::clone(&process.engine), replicator.clone());
            let (one, other) = (Rc::clone(worker), Rc::clone(worker));
            background.push(process.spawn(async move { engine.run_on(&one).await }));
            background.push(process.spawn(async move { replicator.run_on(&other).await }));
        }
        background.extend([
            process.spawn(async { keeper.run(&Disk::simulated()).await }),
            process.spawn(async { snapshotter.run(&Disk::simulated()).await }),
            process.spawn(async move { replicator.keep_notes().await }),
        ]);
    }
}

impl Process {
    pub fn namespace(&self) -> Option<&Namespace> {
        self.engine.namespace(b"test")
    }

    pub fn is_alive(&self) -> bool {
        self.tasks.borrow().is_some()
    }

    pub fn spawn<T: 'static>(&self, task: impl Future<Output = T> + 'static) -> JoinHandle<T> {
        self.tasks.borrow().as_ref().expect("it is alive").spawn_local(task)
    }

    pub fn set_paused(&self, is_paused: bool) {
        self.is_paused.set(is_paused);
        self.driver.take().into_iter().for_each(Waker::wake);
    }

    pub fn kill(&self) {
        drop(self.tasks.take());
        self.set_paused(false);
    }

    /// Does what SIGTERM does, up to the exit.
    pub fn stop(self: &Rc<Self>) -> JoinHandle<()> {
        let process = Rc::clone(self);
        self.spawn(async move {
            process.cluster.control.leave().await;
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..300))).await;
            process.engine.close();
            join_all(process.background.take()).await;
        })
    }

    async fn run_control(self: Rc<Self>, folder: StateFolder) {
        let io = Io { disk: Rc::new(Disk::simulated()) };
        let (channels, incoming) = mpsc::channel(1024);
        let deal = |arrival: Arrival| {
            let channel = arrival.open(&io).unwrap();
            if *channel.purpose() == Purpose::Control {
                return drop(channels.try_send(channel));
            }
            let cluster = Arc::clone(&self.cluster);
            let worker = Rc::clone(&self.workers[fastrand::usize(..self.workers.len())]);
            spawn_local(async move { cluster.serve_master(&worker, channel).await });
        };
        let error = tokio::select! {
            biased;
            error = control::run(Arc::clone(&self.cluster), io.clone(), folder, incoming) => error,
            Err(error) = self.cluster.fabric.accept(&io, deal) => error.into(),
        };
        info!("ended: {error:#}");
        self.failure.replace(Some(format!("{error:#}")));
    }
}
