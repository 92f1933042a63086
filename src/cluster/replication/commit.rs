//! The engine's reads and commits, as they pass through a master.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::MutexGuard;
use smallvec::SmallVec;
use std::sync::atomic::Ordering::SeqCst;
use tokio::sync::oneshot;

use super::Replicated;
use super::gate::Gate;
use super::mend::Errand;
use super::shard::{Role, Shard};
use super::span::Point;
use crate::engine::{Error, Receipt, Replication};
use crate::record::{Digest, OwnedRecord};

/// One shard's part of a commit.
pub struct Part<'a> {
    pub number: usize,
    pub shard: MutexGuard<'a, Shard>,
    pub records: SmallVec<[&'a OwnedRecord; 1]>,
}

impl Replicated {
    fn open_gate(&self, partition: usize, era: u64) -> Result<MutexGuard<'_, Gate>, Error> {
        let gate = self.gates[partition].lock();
        gate.is_open(era, || self.local.leases.now_ms()).then_some(gate).ok_or(Error::NotMaster)
    }

    /// Locks the shards of some records, in order.
    pub(super) fn lock_parts<'a>(&'a self, records: &'a [OwnedRecord]) -> SmallVec<[Part<'a>; 1]> {
        let numbered = records.iter().map(|it| (self.shard_of(it.digest().partition()), it));
        let mut numbered: SmallVec<[_; 2]> = numbered.collect();
        numbered.sort_by_key(|(number, _)| *number);
        let part = |run: &[(usize, &'a OwnedRecord)]| Part {
            number: run[0].0,
            shard: self.shards[run[0].0].lock(),
            records: run.iter().map(|(_, record)| *record).collect(),
        };
        numbered.chunk_by(|a, b| a.0 == b.0).map(part).collect()
    }
}

impl Replication for Replicated {
    fn era(&self) -> u64 {
        self.era.load(SeqCst)
    }

    fn serves(&self, partition: usize) -> bool {
        self.gates[partition].lock().is_open(u64::MAX, || self.local.leases.now_ms())
    }

    fn confirm(
        &self,
        digest: &Digest,
        era: u64,
        follow: &mut dyn FnMut(&Receipt),
    ) -> Result<(), Error> {
        self.open_gate(digest.partition(), era)?.receipts(Some(Point::of(digest))).for_each(follow);
        Ok(())
    }

    fn confirm_all(
        &self,
        partition: usize,
        era: u64,
        follow: &mut dyn FnMut(&Receipt),
    ) -> Result<(), Error> {
        self.open_gate(partition, era)?.receipts(None).for_each(follow);
        Ok(())
    }

    fn congestion(&self) -> Option<BoxFuture<'_, ()>> {
        self.congestion.is_on().then(|| self.congestion.ended().boxed())
    }

    fn commit(
        &self,
        records: &[OwnedRecord],
        grows: bool,
        era: u64,
        follow: &mut dyn FnMut(&Receipt),
        stage: &mut dyn FnMut(),
    ) -> Result<(), Error> {
        let mut parts = self.lock_parts(records);
        parts
            .iter_mut()
            .try_for_each(|it| it.shard.tenure().ok_or(Error::NotMaster)?.admit(grows, era))?;
        for Part { number, shard, records } in &mut parts {
            let Shard { ledger, role: Role::Master(tenure), .. } = &mut **shard else {
                unreachable!("it has admitted the commit")
            };
            let points = || records.iter().map(|record| Point::of(&record.digest()));
            points().for_each(|point| ledger.note(point));
            for session in &mut tenure.sessions {
                let Some(link) = session.link.as_ref().filter(|_| session.is_open) else {
                    continue;
                };
                let commit = session.is_required.then_some((*number as u16, tenure.entry.epoch));
                let receipt = link.send(records.iter().copied(), commit);
                if session.is_required {
                    points().for_each(|point| {
                        self.gates[point.partition()].lock().note(point, &receipt)
                    });
                    follow(&receipt);
                    session.latest = Some(receipt);
                }
            }
        }
        // Last, so that whoever can see the records can see their receipts.
        stage();
        Ok(())
    }

    fn restore(&self, digest: Digest) -> BoxFuture<'_, bool> {
        let (sender, outcome) = oneshot::channel();
        self.send_errand(self.shard_of(digest.partition()), Errand::Restore(digest, sender));
        async { outcome.await.unwrap_or(false) }.boxed()
    }
}
