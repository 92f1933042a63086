//! Reads and transactions on one namespace.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::OptionFuture;
use smallvec::SmallVec;

use super::eviction::{self, Evictor};
use super::loaded::Loader;
use super::locks::{Lock, Locks, WhenHot};
use super::rate_limit::{Access, OverRateLimit, RateLimit, RateStatistics};
use super::{
    Counter, Error, Intent, Loaded, OpenTransaction, Receipt, Replication, SetStatistics, Summary,
    Transaction, Worker,
};
use crate::config::{self, Durability, Eviction};
use crate::record::Digest;
use crate::storage::{self, Found, Store, View};

/// A key space with its own storage and limits.
pub struct Namespace {
    name: String,
    is_redis: bool,
    store: Arc<Store>,
    /// Which versions count as written.
    view: View,
    replication: OnceLock<Arc<dyn Replication>>,
    loader: Loader,
    pub(super) locks: Locks,
    pub(super) evictor: Evictor,
    pub(super) key_busy: Counter,
    read_rate: RateLimit,
    write_rate: RateLimit,
}

/// A namespace's figures at one moment: those of its store, and its own.
#[derive(Clone, Copy, Debug)]
pub struct Statistics {
    store: storage::Statistics,
    /// Transactions refused because their key was hot.
    pub key_busy: u64,
    /// Records deleted to make room.
    pub evicted: u64,
    /// What `read-rate-limit` has done.
    pub read_rate: RateStatistics,
    /// What `write-rate-limit` has done.
    pub write_rate: RateStatistics,
}

impl Deref for Statistics {
    type Target = storage::Statistics;

    fn deref(&self) -> &Self::Target {
        &self.store
    }
}

impl Namespace {
    /// A namespace over an open store, for `workers` threads.
    pub fn new(store: Arc<Store>, workers: usize) -> Self {
        let config = store.config();
        Self {
            name: config.name.clone(),
            is_redis: config.redis.is_some(),
            store,
            view: if config.durability == Durability::Sync { View::Durable } else { View::Latest },
            replication: OnceLock::new(),
            loader: Loader::default(),
            locks: Locks::new(workers),
            evictor: Evictor::new(workers),
            key_busy: Counter::new(workers),
            read_rate: RateLimit::new(config.read_rate_limit, workers),
            write_rate: RateLimit::new(config.write_rate_limit, workers),
        }
    }

    /// Makes it part of a cluster, before it serves any request.
    ///
    /// # Panics
    /// If it is already.
    pub fn replicate(&self, replication: Arc<dyn Replication>) {
        assert!(self.replication.set(replication).is_ok(), "it is in a cluster already");
    }

    pub(super) fn replication(&self) -> Option<&dyn Replication> {
        self.replication.get().map(|it| &**it)
    }

    /// Whether a request for a partition would be served here now. Always, on a lone node.
    pub fn serves(&self, partition: usize) -> bool {
        self.replication().is_none_or(|it| it.serves(partition))
    }

    /// Changes whenever this node takes a partition over, whose records another has been writing.
    pub fn era(&self) -> u64 {
        self.replication().map_or(0, Replication::era)
    }

    /// The name that clients use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it has the `redis` setting, which no reload changes.
    pub fn is_redis(&self) -> bool {
        self.is_redis
    }

    /// The settings in force. Not to be held for long.
    pub fn config(&self) -> impl Deref<Target = Arc<config::Namespace>> + use<> {
        self.store.config()
    }

    /// Puts new thresholds and limits in force.
    pub fn reconfigure(&self, config: config::Namespace) {
        self.read_rate.set(config.read_rate_limit);
        self.write_rate.set(config.write_rate_limit);
        self.store.reconfigure(config);
        self.evictor.wake();
    }

    /// The time by which its records expire, in Unix milliseconds.
    pub fn now_ms(&self) -> u64 {
        self.store.now_ms()
    }

    /// Its figures.
    pub fn statistics(&self) -> Statistics {
        let mut store = self.store.statistics();
        store.totals.damaged_reads += self.loader.damaged_reads();
        Statistics {
            store,
            key_busy: self.key_busy.total(),
            evicted: self.evictor.evicted.total(),
            read_rate: self.read_rate.statistics(),
            write_rate: self.write_rate.statistics(),
        }
    }

    /// The figures of each of its sets.
    pub fn sets(&self) -> Vec<SetStatistics> {
        self.store.sets()
    }

    /// Waits until the rate limits allow a request whose client gives up after `timeout`.
    /// A protocol calls this once before each request; the node's own work is not limited.
    pub async fn admit(
        &self,
        worker: &Worker,
        access: Access,
        timeout: Option<Duration>,
    ) -> Result<(), OverRateLimit> {
        let limit = match access {
            Access::Read => &self.read_rate,
            Access::Write => &self.write_rate,
        };
        limit.admit(worker, timeout).await
    }

    /// The record under a key, unless there is none or it has expired.
    pub async fn read(&self, worker: &Worker, digest: &Digest) -> Result<Option<Loaded>, Error> {
        self.look(digest, async |it| self.load(worker, digest, it, || self.now_ms()).await).await
    }

    /// Like [`read`](Self::read), but nearly always without going to a device.
    pub async fn summary(
        &self,
        worker: &Worker,
        digest: &Digest,
    ) -> Result<Option<Summary<'_>>, Error> {
        self.look(digest, async |it| self.summarize(worker, digest, it, || self.now_ms()).await)
            .await
    }

    pub(super) async fn load(
        &self,
        worker: &Worker,
        digest: &Digest,
        found: &Found,
        now_ms: impl Fn() -> u64,
    ) -> Result<Option<Loaded>, Error> {
        let load = async |it: &Found| {
            self.loader.load(&self.store, &worker.disk, digest, it, &now_ms).await
        };
        match load(found).await {
            Err(error) => Box::pin(self.load_restored(digest, found, error, load)).await,
            loaded => loaded,
        }
    }

    pub(super) async fn summarize(
        &self,
        worker: &Worker,
        digest: &Digest,
        found: &Found,
        now_ms: impl Fn() -> u64,
    ) -> Result<Option<Summary<'_>>, Error> {
        let load = async |it: &Found| self.store.summarize(&worker.disk, digest, it, &now_ms).await;
        match load(found).await {
            Err(error) => Box::pin(self.load_restored(digest, found, error, load)).await,
            loaded => loaded,
        }
    }

    /// Tries a key that failed to read once more, if a replica can supply it.
    async fn load_restored<T>(
        &self,
        digest: &Digest,
        found: &Found,
        error: Error,
        load: impl AsyncFn(&Found) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match self.replication() {
            Some(replication) if replication.restore(*digest).await => {
                load(&self.store.find(digest, found.view())).await
            }
            _ => Err(error),
        }
    }

    /// In a cluster, a write that is durable here may yet be undone by a failover.
    async fn look<T>(
        &self,
        digest: &Digest,
        load: impl AsyncFn(&Found) -> Result<Option<T>, Error>,
    ) -> Result<Option<T>, Error> {
        let (era, mut receipts) = (self.era(), SmallVec::<[Receipt; 1]>::new());
        let loaded = self.look_here(digest, load).await;
        if let Some(replication) = self.replication() {
            replication.confirm(digest, era, &mut |receipt| receipts.push(receipt.clone()))?;
            for receipt in receipts.iter().filter(|_| self.waits_for_flushes()) {
                Box::pin(receipt.outcome()).await.map_err(|_| Error::NotMaster)?;
            }
        }
        loaded
    }

    /// A record that is found never waits for a writer. But one that seems to have expired may be
    /// getting a longer life from a writer that saw it in time, so a miss takes its turn.
    async fn look_here<T>(
        &self,
        digest: &Digest,
        load: impl AsyncFn(&Found) -> Result<Option<T>, Error>,
    ) -> Result<Option<T>, Error> {
        let loaded = load(&self.store.find(digest, self.view)).await?;
        if loaded.is_some() || !self.store.has_expiring_records() {
            return Ok(loaded);
        }
        let mut place = self.locks.join(*digest, Lock::Shared, None).expect("there is no limit");
        place.take_turn().await;
        if let (View::Durable, Some(ticket)) =
            (self.view, self.store.find(digest, View::Latest).ticket())
        {
            // Whatever becomes of the flush, the durable view is right afterwards.
            let _ = ticket.outcome().await;
        }
        Box::pin(load(&self.store.find(digest, self.view))).await
    }

    /// Locks `digests`, runs `body`, and commits its writes atomically if it succeeds.
    ///
    /// The locks are released before the flush, so the next transaction on a key builds on this
    /// one's result in memory and shares its device write. Even a refusal by `body` is therefore
    /// held back until what it saw is durable.
    pub async fn transact<T, E: From<Error>>(
        &self,
        worker: &Worker,
        digests: &[Digest],
        when_hot: WhenHot,
        body: impl AsyncFnOnce(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let (mut digests, mut open) = (SmallVec::<[_; 1]>::from_slice(digests), self.begin(worker));
        digests.sort_unstable();
        digests.dedup();
        open.lock(digests.iter().copied(), Lock::Exclusive, when_hot).await?;
        let answer = body(&mut Transaction::new(&open, &digests)).await;
        match answer.is_ok() {
            true => open.commit(Intent::Add).await?,
            false => open.confirm()?,
        }
        for ticket in &open.unlock() {
            ticket.outcome().await?;
        }
        answer
    }

    /// Starts a transaction that has locked nothing yet.
    pub fn begin<'a>(&'a self, worker: &'a Worker) -> OpenTransaction<'a> {
        OpenTransaction::new(self, worker)
    }

    /// Whether a write counts only once it is durable.
    pub fn waits_for_flushes(&self) -> bool {
        self.view == View::Durable
    }

    /// Evicts whenever that is called for, until it is closed. `evict` deletes what it can of the
    /// records that it is given, and returns how many that was once the index shows it.
    ///
    /// The protocol of a namespace with paged values runs this itself, on one worker.
    pub async fn run_eviction(
        &self,
        worker: &Worker,
        evict: impl AsyncFn(Vec<Digest>, Eviction) -> Result<u64, Error>,
    ) {
        self.evictor.run(self, worker, evict).await;
    }

    /// All that one of `workers` does for it besides serving requests.
    pub(super) async fn run_on(&self, worker: &Worker, workers: usize) {
        let evict = async |digests, policy| eviction::delete(self, worker, digests, policy).await;
        let evicts = worker.number + 1 == workers && !self.is_redis;
        let evicting = evicts.then(|| self.run_eviction(worker, evict));
        tokio::join!(biased; self.store.run_on(worker.number, &worker.disk), OptionFuture::from(evicting));
    }

    /// Its storage.
    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }
}
