//! A machine whose drives outlast the nodes that run on it.

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use drumlin::config::{self, Storage};
use drumlin::engine::{Engine, Error, Namespace, Statistics, WhenHot, Worker};
use drumlin::io::simulated::{Drive, Faults};
use drumlin::io::{CacheFile, Clock, Device, Disk};
use drumlin::record::{Digest, Header, OwnedRecord, RecordWriter};
use drumlin::storage::{Members, Memory, OpenError, Opened, Recovery, Snapshotter, Store};
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::runtime::Builder;
use tokio::task::{JoinHandle, LocalSet, spawn_local};

pub const BLOCK_BYTES: u32 = 32 << 10;
pub const WORKERS: usize = 5;

pub struct Machine {
    pub drives: Vec<Drive>,
    pub config: config::Namespace,
    pub now_ms: u64,
    pub accept_loss: bool,
    pub snapshot: Arc<Mutex<Option<Bytes>>>,
    /// How many of the last drives are left out when the rest are formatted.
    pub spares: usize,
    block_bytes: u32,
}

pub struct Node {
    pub engine: Arc<Engine>,
    pub workers: Vec<Rc<Worker>>,
    /// It is for the test to run, or to ask for snapshots.
    pub snapshotter: Option<Snapshotter>,
    background: Vec<JoinHandle<()>>,
}

impl Machine {
    pub fn new(drives: u64, blocks_each: u64, sector_bytes: usize, seed: u64) -> Self {
        Self::with_blocks_of(BLOCK_BYTES, drives, blocks_each, sector_bytes, seed)
    }

    pub fn with_blocks_of(
        block_bytes: u32,
        drives: u64,
        blocks_each: u64,
        sector_bytes: usize,
        seed: u64,
    ) -> Self {
        let size = (1 << 20) + blocks_each * u64::from(block_bytes);
        Self {
            block_bytes,
            drives: (0..drives).map(|n| Drive::new(size, sector_bytes, seed << 8 | n)).collect(),
            config: config::Namespace {
                cache_size: 0,
                ..config::Namespace::new("test", Storage::Devices(Vec::new()))
            },
            now_ms: 1_800_000_000_000,
            accept_loss: false,
            snapshot: Arc::default(),
            spares: 0,
        }
    }

    /// Another machine with what this one's drives hold, and no snapshot.
    pub fn without_snapshot(&self) -> Self {
        let drives: Vec<_> = self.drives.iter().map(Drive::duplicate).collect();
        drives.iter().for_each(|drive| drive.set_faults(Faults::default()));
        Self { drives, config: self.config.clone(), snapshot: Arc::default(), ..*self }
    }

    pub fn devices(&self) -> Vec<Arc<Device>> {
        let open = |(n, drive)| Arc::new(Device::simulated(&format!("drive{n}"), drive));
        self.drives.iter().cloned().enumerate().map(open).collect()
    }

    /// One drive with room for a stream on every worker.
    pub fn roomy() -> Self {
        Self::new(1, 750, 512, 0)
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
        let devices = self.devices();
        let named = devices.iter().map(|device| (device.path(), Some(Arc::clone(device))));
        let named: Vec<(&Path, _)> = named.collect();
        let members = match Members::assemble("test", named, None)? {
            Some(members) => members,
            None => {
                let seed = blake3::hash(&self.now_ms.to_le_bytes()).into();
                Members::create(
                    "test",
                    devices[..devices.len() - self.spares].to_vec(),
                    self.block_bytes,
                    seed,
                )?
            }
        };
        let (clock, accept_loss) = (Clock::simulated(self.now_ms), self.accept_loss);
        let recovery = Recovery {
            threads: WORKERS,
            clock,
            accept_loss,
            is_in_cluster: false,
            memory: Memory::new(1 << 30),
        };
        let snapshots = Some(CacheFile::Simulated(Arc::clone(&self.snapshot)));
        let Opened { store, keeper, snapshotter } =
            Store::open(&self.config, members, snapshots, &recovery)?;
        let engine = Arc::new(Engine::new(vec![Namespace::new(store, WORKERS)], WORKERS));
        let worker = |number| Rc::new(Worker { number, disk: Rc::new(Disk::simulated()) });
        let workers: Vec<_> = (0..WORKERS).map(worker).collect();
        let mut background = vec![spawn_local(async { keeper.run(&Disk::simulated()).await })];
        for worker in &workers {
            let (engine, worker) = (Arc::clone(&engine), Rc::clone(worker));
            background.push(spawn_local(async move { engine.run_on(&worker).await }));
        }
        Ok(Node { engine, workers, snapshotter: Some(snapshotter), background })
    }
}

impl Node {
    pub fn namespace(&self) -> &Namespace {
        self.engine.namespace(b"test").unwrap()
    }

    pub async fn take_snapshot(&mut self) {
        self.snapshotter.as_mut().unwrap().take(&Disk::simulated()).await;
    }

    /// Has snapshots taken when a real node would take them.
    pub fn schedule_snapshots(&mut self) {
        let snapshotter = self.snapshotter.take().unwrap();
        self.background.push(spawn_local(async { snapshotter.run(&Disk::simulated()).await }));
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

    pub async fn put_for(&self, key: u32, value: &[u8], lifetime_ms: u64) -> Result<(), Error> {
        let (namespace, keys) = (self.namespace(), [digest(key)]);
        let write = namespace.transact(&self.workers[0], &keys, WhenHot::Wait, async |writes| {
            writes.put(record(key, value, Some(namespace.now_ms() + lifetime_ms)));
            Ok(())
        });
        write.await
    }

    /// Puts these keys from many connections at once. All must succeed.
    pub async fn put_all(&self, keys: impl IntoIterator<Item = u32>, value: &[u8]) {
        let puts = stream::iter(keys).map(|key| self.put(key, value)).buffer_unordered(32);
        puts.try_collect::<()>().await.unwrap();
    }

    /// Which of these keys exist.
    pub async fn present(&self, keys: Range<u32>) -> Vec<u32> {
        let reads = join_all(keys.clone().map(|key| self.get(key))).await;
        keys.zip(reads).filter_map(|(key, read)| read.unwrap().map(|_| key)).collect()
    }

    pub fn statistics(&self) -> Statistics {
        self.namespace().statistics()
    }

    pub async fn delete(&self, key: u32) -> Result<(), Error> {
        self.write(&[(key, None)]).await
    }

    pub async fn get(&self, key: u32) -> Result<Option<Vec<u8>>, Error> {
        let loaded = self.namespace().read(&self.workers[0], &digest(key)).await?;
        Ok(loaded.map(|loaded| loaded.record().value.to_vec()))
    }
}

pub fn some(value: &[u8]) -> Result<Option<Vec<u8>>, Error> {
    Ok(Some(value.to_vec()))
}

/// Those of `SEEDS=FIRST..END`, or else `usual`.
pub fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return usual };
    let (first, end) = text.split_once("..").expect("SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

pub async fn pause(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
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
