//! Damage: replacing a master's record by a replica's, and checking copies that should be equal.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tracing::warn;

use super::Replicated;
use super::compare::{Differences, Peer, Version, Walk};
use super::lane::Lane;
use super::session::Failure;
use super::span::{Point, Span};
use super::throttle::Cause;
use super::wire::{Answer, Entry, Query};
use crate::cluster::map::{NodeId, Standing};
use crate::record::{CollectionId, Digest, OwnedRecord};
use crate::storage::Commit;

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
const LOOKS_BETWEEN_TRIES: u32 = 60;
const MOST_EXAMPLES: usize = 16;
/// Nodes' clocks may be this far apart.
const CLOCK_SLACK_MS: u64 = 1000;

/// Work for the lane of a shard's master.
pub enum Errand {
    Restore(Digest, oneshot::Sender<bool>),
    /// Some copy has lost records with these first four bytes of digest.
    Loss(u32),
    Check {
        repair: bool,
        outcome: oneshot::Sender<Comparison>,
    },
}

/// How the copies of some shards compare.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Comparison {
    /// The shards that were compared.
    pub shards: u32,
    /// Their records, once for each replica.
    pub records: u64,
    /// How many of those differ, are missing on one side, or are damaged.
    pub differences: u64,
    /// The first few: the replica, and the digest.
    pub examples: Vec<(NodeId, [u8; 20])>,
}

impl Comparison {
    /// Adds that of other shards.
    pub fn add(&mut self, other: Self) {
        self.shards += other.shards;
        self.records += other.records;
        self.differences += other.differences;
        self.examples.extend(other.examples);
        self.examples.truncate(MOST_EXAMPLES);
    }
}

/// Holds back a shard's commits, since a key's unflushed versions must all be in one stream.
struct Pause<'a> {
    namespace: &'a Replicated,
    shard: usize,
    epoch: u64,
}

impl Pause<'_> {
    fn count(&self, change: i32) {
        let shard = &mut *self.namespace.shards[self.shard].lock();
        if let Some(tenure) = shard.tenure().filter(|it| it.entry.epoch == self.epoch) {
            tenure.restoring = tenure.restoring.saturating_add_signed(change);
            self.namespace.refresh(self.shard, Some(tenure));
        }
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.count(-1);
    }
}

impl Replicated {
    /// Compares the copies in sync of those of some shards that this node is master of.
    pub async fn check(&self, shards: Range<usize>, repair: bool) -> Comparison {
        let outcomes = shards.take_while(|it| *it < self.shards.len()).map(|shard| {
            let (outcome, comparison) = oneshot::channel();
            self.send_errand(shard, Errand::Check { repair, outcome });
            comparison
        });
        let mut all = Comparison::default();
        futures_util::future::join_all(outcomes)
            .await
            .into_iter()
            .flatten()
            .for_each(|it| all.add(it));
        all
    }

    /// Has `report` see to each loss in the shards that pass a test, and again now and then in
    /// case that did not succeed. Never ends.
    pub(super) async fn watch_losses<E>(
        &self,
        test: impl Fn(usize) -> bool,
        report: impl AsyncFn(u32) -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            let mut reported = BTreeSet::new();
            for _ in 0..LOOKS_BETWEEN_TRIES {
                tokio::time::sleep(BETWEEN_LOOKS).await;
                for prefix in self.store.lost_prefixes() {
                    if test(self.shard_of(Digest::from_prefix(prefix).partition()))
                        && reported.insert(prefix)
                    {
                        report(prefix).await?;
                    }
                }
            }
        }
    }

    pub(super) fn report_loss(&self, prefix: u32) {
        self.send_errand(
            self.shard_of(Digest::from_prefix(prefix).partition()),
            Errand::Loss(prefix),
        );
    }
}

impl Lane {
    pub async fn run_errand(self: Rc<Self>, shard: usize, errand: Errand) {
        // Whoever asked may have gone.
        match errand {
            Errand::Restore(digest, outcome) => _ = outcome.send(self.restore(shard, digest).await),
            Errand::Loss(prefix) => _ = self.check(shard, Span::of_prefix(prefix), true).await,
            Errand::Check { repair, outcome } => {
                let span = Span::partitions(self.namespace.partitions_of(shard));
                _ = self.check(shard, span, repair).await.map(|it| outcome.send(it));
            }
        }
    }

    /// The epoch, the open sessions of the copies in sync, and whether all of those agree.
    fn peers_in_sync(&self, shard: usize) -> Option<(u64, Vec<Peer>, bool)> {
        let mut state = self.namespace.shards[shard].lock();
        let tenure = state.tenure()?;
        let in_sync = tenure
            .sessions
            .iter()
            .filter(|it| tenure.entry.standing(it.node) == Some(Standing::InSync));
        let peers = in_sync.filter_map(|it| {
            Some(Peer {
                shard,
                session: it.number,
                link: Arc::clone(it.link.as_ref().filter(|_| it.is_open)?),
                is_in_sync: true,
            })
        });
        Some((tenure.entry.epoch, peers.collect(), tenure.is_agreed()))
    }

    /// Returns whether the key is worth reading again.
    async fn restore(&self, shard: usize, digest: Digest) -> bool {
        let (namespace, store) = (&*self.namespace, &self.namespace.store);
        let Version { found, record, .. } = Version::read(store, &self.worker.disk, digest).await;
        if record.as_ref().is_ok_and(|it| it.as_ref().is_none_or(is_readable)) {
            return true;
        }
        let Some((epoch, peers, _)) = self.peers_in_sync(shard) else { return false };
        for peer in peers {
            let Ok(fetching) =
                self.in_session(shard, peer.session, |_, _, _| peer.link.ask(Query::Fetch(digest)))
            else {
                continue;
            };
            let Some(Answer::Fetched(bytes)) = fetching.await else { continue };
            let Some(record) =
                OwnedRecord::parse(bytes.into()).ok().filter(|it| it.digest() == digest)
            else {
                continue;
            };
            let pause = Pause { namespace, shard, epoch };
            pause.count(1);
            let commit = Commit { records: [record].into(), is_copy: true, ..Commit::default() };
            let gate = |stage: &mut dyn FnMut()| {
                let state = &mut *namespace.shards[shard].lock();
                let is_master = state.tenure().is_some_and(|it| it.entry.epoch == epoch);
                if !is_master || !store.is_unchanged(&digest, &found) || found.ticket().is_some() {
                    return Err(crate::engine::Error::NotMaster);
                }
                state.ledger.note(Point::of(&digest));
                stage();
                Ok(())
            };
            let Ok(ticket) = store.append(self.worker.number, commit, gate).await else {
                return !store.is_unchanged(&digest, &found);
            };
            warn!(namespace = namespace.name, ?digest, node = %peer.link.peer, "took a damaged record from a replica");
            namespace.local.tallies.restored.fetch_add(1, Relaxed);
            return store.flush_now(&ticket).await.is_ok();
        }
        false
    }

    async fn check(&self, shard: usize, span: Span, repair: bool) -> Result<Comparison, Failure> {
        let _turn = self.copying[Cause::Repair as usize].acquire().await;
        let (_, peers, _) = self.peers_in_sync(shard).filter(|it| it.2).ok_or(Failure::Passing)?;
        let mut all = Comparison { shards: 1, ..Comparison::default() };
        for peer in &peers {
            let mut walk = Walk::new([span].into_iter());
            while let Some(Differences { records, keys }) =
                self.compare(peer, &mut walk, Some(Cause::Repair)).await?
            {
                let keys = self.lasting(peer, keys).await?;
                let examples = keys.iter().map(|(it, _)| (peer.link.peer, it.digest.0)).collect();
                all.add(Comparison {
                    shards: 0,
                    records: records as u64,
                    differences: keys.len() as u64,
                    examples,
                });
                if repair
                    && let Some(receipt) =
                        self.send_current(peer, Differences { records, keys }).await?
                {
                    receipt.outcome().await.map_err(|_| Failure::Passing)?;
                }
            }
            // Otherwise it may have been compared with a copy that no longer got the commits.
            self.in_session(shard, peer.session, |_, _, _| ())?;
        }
        Ok(all)
    }

    /// Those of the differences that clients could see, and that no write under way explains.
    async fn lasting(
        &self,
        peer: &Peer,
        keys: Vec<(Version, Option<Entry>)>,
    ) -> Result<Vec<(Version, Option<Entry>)>, Failure> {
        let (store, mut lasting) = (&self.namespace.store, Vec::new());
        for (Version { digest, found, .. }, _) in keys {
            let mut walk = Walk::new([Span::at(Point::of(&digest))].into_iter());
            while let Some(again) = self.compare(peer, &mut walk, None).await? {
                let Some((ours, theirs)) = again.keys.into_iter().find(|it| it.0.digest == digest)
                else {
                    continue;
                };
                let is_dead = self.is_dead(digest, [ours.entry(), theirs]).await;
                if !is_dead && found.ticket().is_none() && store.is_unchanged(&digest, &found) {
                    lasting.push((ours, theirs));
                }
            }
        }
        Ok(lasting)
    }

    /// Whether a key counts on neither side. Each node lets such records go in its own time.
    async fn is_dead(&self, digest: Digest, sides: [Option<Entry>; 2]) -> bool {
        let (store, anchor) = (&self.namespace.store, CollectionId::of(&digest).anchor());
        let has_expired =
            |it: Entry| it.expires_ms.is_some_and(|ms| ms <= store.now_ms() + CLOCK_SLACK_MS);
        let is_page = sides.iter().flatten().any(|it| it.is_page) && digest != anchor;
        sides.into_iter().flatten().all(has_expired)
            || is_page
                && Version::read(store, &self.worker.disk, anchor)
                    .await
                    .entry()
                    .is_none_or(has_expired)
    }

    /// Has each loss in a shard that it is master of mended, once a replica can help.
    pub async fn mend_own_losses(&self) {
        let namespace = &self.namespace;
        let can_mend = |shard| {
            shard % namespace.inboxes.len() == self.worker.number
                && self
                    .peers_in_sync(shard)
                    .is_some_and(|(_, peers, is_agreed)| is_agreed && !peers.is_empty())
        };
        let report = async |prefix| {
            namespace.report_loss(prefix);
            Ok::<_, Infallible>(())
        };
        let Ok(()) = namespace.watch_losses(can_mend, report).await;
    }
}

pub fn is_readable(record: &OwnedRecord) -> bool {
    record.record().decompress_value().is_ok()
}
