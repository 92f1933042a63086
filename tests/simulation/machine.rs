//! A machine whose drives outlast the nodes that run on it.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use drumlin::config::{self, Storage};
use drumlin::engine::{Engine, Error, Namespace, WhenHot, Worker};
use drumlin::io::simulated::{Drive, Faults};
use drumlin::io::{Clock, Device, Disk};
use drumlin::record::{Digest, Header, OwnedRecord, RecordWriter};
use drumlin::storage::{Members, OpenError, Recovery, Store};
use futures_util::future::join_all;
use tokio::runtime::Builder;
use tokio::task::{JoinHandle, LocalSet, spawn_local};

pub const BLOCK_BYTES: u32 = 32 << 10;
pub const WORKERS: usize = 3;

pub struct Machine {
    pub drives: Vec<Drive>,
    pub config: config::Namespace,
    pub now_ms: u64,
    pub accept_loss: bool,
}

pub struct Node {
    engine: Arc<Engine>,
    pub workers: Vec<Rc<Worker>>,
    background: Vec<JoinHandle<()>>,
}

impl Machine {
    pub fn new(drives: u64, blocks_each: u64, sector_bytes: usize, seed: u64) -> Self {
        let size = (1 << 20) + blocks_each * u64::from(BLOCK_BYTES);
        Self {
            drives: (0..drives).map(|n| Drive::new(size, sector_bytes, seed << 8 | n)).collect(),
            config: config::Namespace::new("test", Storage::Devices(Vec::new())),
            now_ms: 1_800_000_000_000,
            accept_loss: false,
        }
    }

    /// One drive with room for a stream on every worker.
    pub fn roomy() -> Self {
        Self::new(1, 400, 512, 0)
    }

    /// Starts a node and runs `life`. Unless that stops the node, its end is a `kill -9`.
    pub fn run<T>(&mut self, life: impl AsyncFnOnce(&mut Node) -> T) -> Result<T, OpenError> {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build();
        let (outcome, now_ms) = LocalSet::new().block_on(&runtime.unwrap(), async {
            let mut node = self.start()?;
            Ok((life(&mut node).await, node.namespace().now_ms()))
        })?;
        self.now_ms = now_ms;
        Ok(outcome)
    }

    pub fn cut_power(&self) {
        for drive in &self.drives {
            drive.cut_power();
            drive.set_faults(Faults::default());
        }
    }

    fn start(&self) -> Result<Node, OpenError> {
        let open = |(n, drive)| Arc::new(Device::simulated(&format!("drive{n}"), drive));
        let devices: Vec<_> = self.drives.iter().cloned().enumerate().map(open).collect();
        let named = devices.iter().map(|device| (device.path(), Some(Arc::clone(device))));
        let named: Vec<(&Path, _)> = named.collect();
        let members = match Members::assemble("test", named, None)? {
            Some(members) => members,
            None => {
                let seed = blake3::hash(&self.now_ms.to_le_bytes()).into();
                Members::create("test", devices, BLOCK_BYTES, seed)?
            }
        };
        let (clock, accept_loss) = (Clock::simulated(self.now_ms), self.accept_loss);
        let recovery = Recovery { threads: WORKERS, clock, accept_loss };
        let (store, keeper) = Store::open(&self.config, members, &recovery)?;
        let engine = Arc::new(Engine::new(vec![Namespace::new(store, WORKERS)], WORKERS));
        let worker = |number| Rc::new(Worker { number, disk: Rc::new(Disk::simulated()) });
        let workers: Vec<_> = (0..WORKERS).map(worker).collect();
        let mut background = vec![spawn_local(async { keeper.run(&Disk::simulated()).await })];
        for worker in &workers {
            let (engine, worker) = (Arc::clone(&engine), Rc::clone(worker));
            background.push(spawn_local(async move { engine.flush_on(&worker).await }));
        }
        Ok(Node { engine, workers, background })
    }
}

impl Node {
    pub fn namespace(&self) -> &Namespace {
        self.engine.namespace(b"test").unwrap()
    }

    pub async fn stop(&mut self) {
        self.engine.close();
        join_all(self.background.drain(..)).await.into_iter().for_each(Result::unwrap);
    }

    /// Commits values, or deletions for `None`, as one transaction.
    pub async fn write(&self, writes: &[(u32, Option<&[u8]>)]) -> Result<(), Error> {
        let digests: Vec<_> = writes.iter().map(|(key, _)| digest(*key)).collect();
        let worker = &self.workers[writes[0].0 as usize % WORKERS];
        let namespace = self.namespace();
        namespace
            .transact(worker, &digests, WhenHot::Wait, async |transaction| {
                for (key, value) in writes {
                    match value {
                        Some(value) => transaction.put(record(*key, value, None)),
                        None => transaction.delete(digest(*key)),
                    }
                }
                Ok(())
            })
            .await
    }

    pub async fn put(&self, key: u32, value: &[u8]) -> Result<(), Error> {
        self.write(&[(key, Some(value))]).await
    }

    pub async fn delete(&self, key: u32) -> Result<(), Error> {
        self.write(&[(key, None)]).await
    }

    pub async fn get(&self, key: u32) -> Result<Option<Vec<u8>>, Error> {
        let loaded = self.namespace().read(&self.workers[0], &digest(key)).await?;
        Ok(loaded.map(|loaded| loaded.record().value.to_vec()))
    }
}

pub fn digest(key: u32) -> Digest {
    Digest(*blake3::hash(&key.to_le_bytes()).as_bytes().first_chunk().unwrap())
}

pub fn record(key: u32, value: &[u8], expires_ms: Option<u64>) -> OwnedRecord {
    let set = [&b""[..], b"inbox", b"sessions"][key as usize % 3];
    let header = Header { digest: digest(key), generation: 1, updated_ms: 0, expires_ms, set };
    let mut writer = RecordWriter::new(&header, None, value.len());
    writer.extend(value);
    writer.finish().unwrap()
}
