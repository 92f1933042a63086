//! Reads and transactions on one namespace.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use smallvec::SmallVec;
use tokio::time::sleep;

use super::eviction::Evictor;
use super::loaded::Loader;
use super::locks::{Locks, Place, WhenHot};
use super::rate_limit::{Access, OverRateLimit, RateLimit, RateStatistics};
use super::{Counter, Error, Loaded, SetStatistics, Summary, Transaction, Worker};
use crate::config::{self, Durability};
use crate::record::Digest;
use crate::storage::{self, Found, Store, Ticket, View};

/// Clients retry at once, so prompt refusals would take the thread from the writers let in.
const REFUSAL_DELAY: Duration = Duration::from_millis(10);

/// A key space with its own storage and limits.
pub struct Namespace {
    name: String,
    store: Arc<Store>,
    /// Which versions count as written.
    view: View,
    loader: Loader,
    locks: Locks,
    evictor: Evictor,
    key_busy: Counter,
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
            store,
            view: if config.durability == Durability::Sync { View::Durable } else { View::Latest },
            loader: Loader::default(),
            locks: Locks::new(workers),
            evictor: Evictor::new(workers),
            key_busy: Counter::new(workers),
            read_rate: RateLimit::new(config.read_rate_limit, workers),
            write_rate: RateLimit::new(config.write_rate_limit, workers),
        }
    }

    /// The name that clients use.
    pub fn name(&self) -> &str {
        &self.name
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
        let (store, disk) = (&self.store, &worker.disk);
        self.look(digest, async |found| self.loader.load(store, disk, digest, found).await).await
    }

    /// Like [`read`](Self::read), but nearly always without going to a device.
    pub async fn summary(
        &self,
        worker: &Worker,
        digest: &Digest,
    ) -> Result<Option<Summary<'_>>, Error> {
        let disk = &worker.disk;
        self.look(digest, async |found| self.store.summarize(disk, digest, found).await).await
    }

    /// A record that is found never waits for a writer. But one that seems to have expired may be
    /// getting a longer life from a writer that saw it in time, so a miss takes its turn.
    async fn look<T>(
        &self,
        digest: &Digest,
        load: impl AsyncFn(&Found) -> Result<Option<T>, Error>,
    ) -> Result<Option<T>, Error> {
        let loaded = load(&self.store.find(digest, self.view)).await?;
        if loaded.is_some() || !self.store.has_expiring_records() {
            return Ok(loaded);
        }
        let place = self.locks.join_to_read(*digest);
        let _turn = place.turn().await;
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
        // Locking in one order rules out deadlock.
        let mut digests = SmallVec::<[Digest; 1]>::from_slice(digests);
        digests.sort_unstable();
        digests.dedup();
        let (limit, evicts) = {
            let config = self.config();
            (
                config.transaction_pending_limit.filter(|_| when_hot == WhenHot::Refuse),
                config.eviction.is_some(),
            )
        };
        // Before taking any lock, since eviction leaves busy keys alone.
        let expects_eviction = evicts && self.evictor.make_room(&self.store).await;
        let places = digests.iter().map(|digest| self.locks.join(*digest, limit));
        let Some(places) = places.collect::<Option<SmallVec<[_; 1]>>>() else {
            self.key_busy.add(worker, 1);
            Box::pin(sleep(REFUSAL_DELAY)).await;
            return Err(Error::KeyBusy.into());
        };
        let (answer, awaited) =
            self.commit(worker, &digests, &places, expects_eviction, body).await?;
        if self.view == View::Durable {
            for ticket in &awaited {
                ticket.outcome().await?;
            }
        }
        answer
    }

    /// Like [`transact`](Self::transact) on those of `digests` that no one else is writing, which
    /// `body` is given. Returns once the index shows the result.
    pub(super) async fn transact_on_idle<T>(
        &self,
        worker: &Worker,
        mut digests: Vec<Digest>,
        body: impl AsyncFnOnce(&mut Transaction<'_>, &[Digest]) -> T,
    ) -> Result<T, Error> {
        digests.sort_unstable();
        let mut places = Vec::new();
        digests.retain(|digest| {
            self.locks.join(*digest, Some(0)).map(|place| places.push(place)).is_some()
        });
        let body = async |transaction: &mut Transaction<'_>| Ok(body(transaction, &digests).await);
        let (answer, awaited) = self.commit(worker, &digests, &places, false, body).await?;
        drop(places);
        for ticket in &awaited {
            self.store.flush_now(ticket).await?;
        }
        answer
    }

    /// Returns the answer of `body`, and the flushes that it stands or falls with.
    async fn commit<T, E>(
        &self,
        worker: &Worker,
        digests: &[Digest],
        places: &[Place<'_>],
        expects_eviction: bool,
        body: impl AsyncFnOnce(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<(Result<T, E>, SmallVec<[Ticket; 1]>), Error> {
        let mut turns = SmallVec::<[_; 1]>::new();
        for place in places {
            turns.push(place.turn().await);
        }
        let mut transaction = Transaction::begin(&self.store, &self.loader, &worker.disk, digests);
        let answer = body(&mut transaction).await;
        let mut commit = transaction.into_commit();
        if answer.is_err() || commit.records.is_empty() {
            return Ok((answer, commit.after));
        }
        commit.expects_eviction = expects_eviction;
        Ok((answer, SmallVec::from([self.store.append(worker.number, commit).await?])))
    }

    /// All that one of `workers` does for it besides serving requests.
    pub(super) async fn run_on(&self, worker: &Worker, workers: usize) {
        let evicting = (worker.number + 1 == workers).then(|| self.evictor.run(self, worker));
        tokio::join!(biased; self.store.run_on(worker.number, &worker.disk), OptionFuture::from(evicting));
    }

    /// Its storage.
    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }
}
