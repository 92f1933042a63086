//! The one way to change a namespace: lock, read, and commit buffered writes atomically.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use smallvec::SmallVec;
use tokio::time::sleep;

use super::locks::{Lock, Place, WhenHot};
use super::{Error, Found, Loaded, Namespace, Receipt, Summary, Ticket, Tickets, Worker};
use crate::record::{CollectionId, Digest, Header, OwnedRecord, PAGE_SET, RecordWriter};
use crate::storage::{self, Commit, Store, View};

/// Clients retry at once, so prompt refusals would take the thread from the writers let in.
const REFUSAL_DELAY: Duration = Duration::from_millis(10);

/// A trim may write what it keeps anew, and free the old pages only later.
const RESERVE_GROWTH_BYTES: isize = 1 << 20;

/// How long a cluster keeps pages that were written ahead, if their root never comes.
const STAND_IN_MS: u64 = 60 * 60 * 1000;
/// How long after a collection expires a cluster lets a transaction that saw it in time commit.
const RENEWAL_MS: u64 = 2000;

/// What a commit is for, which decides whether a full store takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// It is refused if it leaves more data than there was.
    Add,
    /// It pops, trims or deletes, or changes only a few bytes.
    Remove,
}

/// A transaction whose caller finds its keys as it goes, and decides when to commit.
///
/// The caller writes only what it has locked: a key, or the pages of a key. Dropping it releases
/// the locks, and discards what it has not committed.
pub struct OpenTransaction<'a> {
    namespace: &'a Namespace,
    worker: &'a Worker,
    now_ms: Cell<Option<u64>>,
    places: RefCell<SmallVec<[Place; 1]>>,
    /// Each with whether it had an anchor.
    pins: RefCell<Vec<(CollectionId, bool)>>,
    commit: RefCell<Commit>,
    /// In bytes and in records.
    growth: Cell<(isize, isize)>,
    expects_eviction: bool,
    /// The rest is used only in a cluster.
    era: u64,
    /// The keys looked up since they were last confirmed.
    seen: RefCell<SmallVec<[Digest; 1]>>,
    receipts: RefCell<SmallVec<[Receipt; 1]>>,
}

impl<'a> OpenTransaction<'a> {
    pub(super) fn new(namespace: &'a Namespace, worker: &'a Worker) -> Self {
        let (now_ms, places, pins, commit, growth, expects_eviction, seen, receipts) =
            Default::default();
        let era = namespace.era();
        Self {
            namespace,
            worker,
            now_ms,
            places,
            pins,
            commit,
            growth,
            expects_eviction,
            era,
            seen,
            receipts,
        }
    }

    /// The storage that it works on.
    pub fn store(&self) -> &'a Store {
        self.namespace.store()
    }

    /// The thread that it runs on.
    pub fn worker(&self) -> &'a Worker {
        self.worker
    }

    /// The time by which it sees records expire. It stands still once it has its locks.
    pub fn now_ms(&self) -> u64 {
        let now_ms = self.now_ms.get().unwrap_or_else(|| self.namespace.now_ms());
        self.now_ms.set(Some(now_ms));
        now_ms
    }

    /// Waits for its first locks. `digests` must be sorted and distinct, which rules out deadlock.
    pub async fn lock(
        &mut self,
        digests: impl Iterator<Item = Digest>,
        lock: Lock,
        when_hot: WhenHot,
    ) -> Result<(), Error> {
        let namespace = self.namespace;
        let (limit, evicts) = {
            let config = namespace.config();
            let limit = config.transaction_pending_limit.filter(|_| when_hot == WhenHot::Refuse);
            (limit, config.eviction.is_some() && lock == Lock::Exclusive)
        };
        // Before taking any lock, since eviction leaves busy keys alone.
        self.expects_eviction = evicts && namespace.evictor.make_room(namespace.store()).await;
        let places = digests.map(|digest| namespace.locks.join(digest, lock, limit));
        let Some(places) = places.collect() else {
            namespace.key_busy.add(self.worker, 1);
            Box::pin(sleep(REFUSAL_DELAY)).await;
            return Err(Error::KeyBusy);
        };
        *self.places.get_mut() = places;
        for place in self.places.get_mut() {
            place.take_turn().await;
        }
        self.now_ms.set(None);
        Ok(())
    }

    /// Locks one more key, if that needs no waiting.
    pub fn try_lock(&self, digest: Digest, lock: Lock) -> bool {
        self.keep_if_free(self.namespace.locks.join(digest, lock, None))
    }

    /// Locks a key for writing, unless another writer is using it or waiting for its flush, or
    /// another node is its master.
    pub fn lock_if_idle(&self, digest: Digest) -> bool {
        self.namespace.serves(digest.partition())
            && self.keep_if_free(self.namespace.locks.join(digest, Lock::Exclusive, Some(0)))
    }

    fn keep_if_free(&self, place: Option<Place>) -> bool {
        let place = place.and_then(|mut place| place.try_turn().then_some(place));
        place.map(|place| self.places.borrow_mut().push(place)).is_some()
    }

    /// Keeps a collection's pages for as long as it lasts. Returns whether that has an anchor.
    pub fn pin(&self, collection: CollectionId) -> bool {
        let has_anchor = self.store().pin(collection);
        self.pins.borrow_mut().push((collection, has_anchor));
        has_anchor
    }

    /// Makes it stand or fall with an earlier write.
    pub fn follow(&self, ticket: &Ticket) {
        match ticket {
            Ticket::Flush(ticket) => self.follow_flush(ticket),
            Ticket::Copy(receipt) => self.follow_copy(receipt),
        }
    }

    fn follow_copy(&self, receipt: &Receipt) {
        let receipts = &mut *self.receipts.borrow_mut();
        if !receipts.contains(receipt) {
            receipts.retain(|earlier| !earlier.is_done());
            receipts.push(receipt.clone());
        }
    }

    fn follow_flush(&self, ticket: &storage::Ticket) {
        let after = &mut self.commit.borrow_mut().after;
        if !after.contains(ticket) {
            after.retain(|earlier| !earlier.is_published());
            after.push(ticket.clone());
        }
    }

    /// Looks up the latest version of a key. Without a lock, it may be of a commit whose other
    /// keys cannot be found yet.
    pub fn find(&self, digest: &Digest) -> Found {
        let found = self.store().find(digest, View::Latest);
        found.ticket().into_iter().for_each(|ticket| self.follow_flush(ticket));
        if self.namespace.replication().is_some() {
            self.seen.borrow_mut().push(*digest);
        }
        found
    }

    /// The record that a lookup found, unless it is deleted or has expired.
    pub async fn load(&self, digest: &Digest, found: &Found) -> Result<Option<Loaded>, Error> {
        self.namespace.load(self.worker, digest, found, || self.now_ms()).await
    }

    /// Like [`load`](Self::load), whether or not it has expired.
    pub async fn load_any(&self, digest: &Digest, found: &Found) -> Result<Option<Loaded>, Error> {
        self.namespace.load(self.worker, digest, found, || 0).await
    }

    /// Like [`load`](Self::load), but nearly always without going to a device.
    pub async fn summarize(
        &self,
        digest: &Digest,
        found: &Found,
    ) -> Result<Option<Summary<'a>>, Error> {
        self.namespace.summarize(self.worker, digest, found, || self.now_ms()).await
    }

    /// Stores a record in place of the version that was `found`, on commit.
    pub fn put(&self, plain: OwnedRecord, found: &Found) {
        let config = self.store().config();
        // One over the limit stays plain, so that the store refuses it.
        let codec = config.compression.filter(|_| plain.bytes().len() <= config.max_record_size);
        let record = codec.and_then(|codec| plain.record().compressed(codec)).unwrap_or(plain);
        self.grow(found.bytes(), record.bytes().len());
        self.commit.borrow_mut().records.push(record);
    }

    /// Deletes the version that was `found`, on commit.
    pub fn delete(&self, digest: Digest, found: &Found) {
        if !found.is_absent() {
            self.grow(found.bytes(), 0);
            self.commit.borrow_mut().records.push(RecordWriter::tombstone(digest, None));
        }
    }

    fn grow(&self, old_bytes: usize, new_bytes: usize) {
        let (bytes, records) = self.growth.get();
        let more_records = isize::from(new_bytes > 0) - isize::from(old_bytes > 0);
        self.growth.set((bytes + new_bytes as isize - old_bytes as isize, records + more_records));
    }

    /// Fails if what it has read may not be told to a client, because this node is not the master.
    pub fn confirm(&self) -> Result<(), Error> {
        let Some(replication) = self.namespace.replication() else { return Ok(()) };
        let follow = &mut |receipt: &Receipt| self.follow_copy(receipt);
        self.seen.take().iter().try_for_each(|digest| replication.confirm(digest, self.era, follow))
    }

    /// Like [`confirm`](Self::confirm), after counting or listing the records of a partition.
    pub fn confirm_listing(&self, partition: usize) -> Result<(), Error> {
        let Some(replication) = self.namespace.replication() else { return Ok(()) };
        replication.confirm_all(partition, self.era, &mut |receipt| self.follow_copy(receipt))
    }

    /// Confirms its reads, and hands the writes so far to the log, as one atomic commit. It may
    /// then go on, and whatever it commits later survives only if this does.
    ///
    /// On replicas, that holds within each shard.
    pub async fn commit(&self, intent: Intent) -> Result<(), Error> {
        self.confirm()?;
        if self.commit.borrow().records.is_empty() {
            return Ok(());
        }
        let (mut commit, (bytes, records)) = (self.commit.take(), self.growth.take());
        commit.grows = intent == Intent::Add && bytes > 0;
        commit.adds_key = intent == Intent::Add && records > 0;
        commit.frees = intent == Intent::Remove && bytes <= RESERVE_GROWTH_BYTES;
        commit.expects_eviction = self.expects_eviction;
        let replicated = self.namespace.replication().map(|it| (it, commit.records.clone()));
        if let Some(congestion) = replicated.as_ref().and_then(|(it, _)| it.congestion()) {
            congestion.await;
        }
        let grows = commit.grows && !commit.expects_eviction;
        let gate = |stage: &mut dyn FnMut()| {
            let Some((replication, records)) = &replicated else {
                stage();
                return Ok(());
            };
            if self.has_outlived_a_collection() {
                return Err(Error::NotMaster);
            }
            replication.commit(records, grows, self.era, &mut |it| self.follow_copy(it), stage)
        };
        let ticket = self.store().append(self.worker.number, commit, gate).await?;
        self.commit.borrow_mut().after.push(ticket);
        Ok(())
    }

    /// Commits pages of a pinned collection whose root and anchor are to come in a later commit.
    pub async fn commit_ahead(
        &self,
        collection: CollectionId,
        intent: Intent,
    ) -> Result<(), Error> {
        // Replicas know nothing of pins.
        if self.namespace.replication().is_some() {
            let (digest, expires_ms) = (collection.anchor(), self.namespace.now_ms() + STAND_IN_MS);
            let header = Header {
                digest,
                generation: 0,
                updated_ms: 0,
                expires_ms: Some(expires_ms),
                set: PAGE_SET,
            };
            let stand_in = RecordWriter::new(&header, None, 0).finish().expect("it is small");
            self.put(stand_in, &self.find(&digest));
        }
        self.commit(intent).await?;
        self.store().suspect_orphans(collection.partition());
        Ok(())
    }

    /// Whether it saw a collection in time that may since have expired, so long ago that replicas
    /// could let its pages go before a renewal reached them.
    fn has_outlived_a_collection(&self) -> bool {
        self.pins.borrow().iter().filter(|(_, had_anchor)| *had_anchor).any(|(collection, _)| {
            let lapsed_ms = self.namespace.now_ms().saturating_sub(RENEWAL_MS);
            self.now_ms() < lapsed_ms
                && !self.store().surely_lives_at(&collection.anchor(), lapsed_ms)
        })
    }

    /// The writes that must succeed before anyone hears of what it saw or committed.
    pub fn tickets(&self) -> Tickets {
        self.gather(self.commit.borrow().after.clone(), self.receipts.borrow().clone())
    }

    /// Lets the next transactions on its keys build on it in memory, and so share its device
    /// write. Returns its [`tickets`](Self::tickets).
    pub fn unlock(&self) -> Tickets {
        self.places.borrow_mut().iter_mut().for_each(Place::end_turn);
        self.gather(std::mem::take(&mut self.commit.borrow_mut().after), self.receipts.take())
    }

    fn gather(
        &self,
        flushes: impl IntoIterator<Item = storage::Ticket>,
        copies: impl IntoIterator<Item = Receipt>,
    ) -> Tickets {
        // Copies first: they end later, so whoever waits in order is woken once.
        let all =
            copies.into_iter().map(Ticket::Copy).chain(flushes.into_iter().map(Ticket::Flush));
        if self.namespace.waits_for_flushes() { all.collect() } else { Tickets::new() }
    }

    /// Unlocks, and waits until the index shows what it committed, whatever the durability.
    pub async fn publish(&self) -> Result<(), Error> {
        drop(self.places.take());
        for ticket in &self.commit.take().after {
            self.store().flush_now(ticket).await?;
        }
        Ok(())
    }
}

impl Drop for OpenTransaction<'_> {
    fn drop(&mut self) {
        let store = self.store();
        self.pins.get_mut().iter().for_each(|(collection, _)| store.unpin(*collection));
    }
}
