//! Making one replica agree with its master, whether it has missed nothing or everything.

use std::rc::Rc;
use std::sync::Arc;

use tokio::time::Instant;

use super::collections::Collections;
use super::compare::{Peer, Walk};
use super::doubts::{Doubts, Ledger};
use super::lane::{GLANCE, Lane};
use super::shard::{Role, Session, Shard, Tenure, Trouble};
use super::throttle::Cause;
use super::wire::{Answer, Query, Word};
use crate::cluster::map::Standing;

/// A copy in sync is mended in one commit while clients wait. If it would take more records than
/// this, it is demoted and mended while they are served.
const MOST_RECORDS_IN_SYNC: usize = 1024;
/// The same for a shard of many partitions, for each.
const MOST_RECORDS_A_PARTITION: usize = 32;
const MOST_BYTES_IN_SYNC: usize = 64 << 20;
/// Of the index, to be searched for pages.
const MOST_ENTRIES_IN_SYNC: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Another try may well succeed.
    Passing,
    /// Writes should not wait for the copy.
    Lasting,
}

impl Lane {
    pub async fn run_session(self: Rc<Self>, shard: usize, number: u64) {
        if let Err(failure) = self.agree(shard, number).await {
            self.fail_sessions(shard, failure, |session| session.number == number);
        }
    }

    pub fn fail_sessions(
        &self,
        number: usize,
        failure: Failure,
        has_failed: impl Fn(&Session) -> bool,
    ) {
        let (namespace, now) = (&self.namespace, Instant::now());
        let shard = &mut *namespace.shards[number].lock();
        let Some(tenure) = shard.tenure() else { return };
        for session in tenure.sessions.iter().filter(|it| has_failed(it)) {
            let (node, timeout) = (session.node, namespace.local.failure_timeout);
            let earlier = tenure.troubles.extract_if(.., |it| it.node == node).next();
            let pause = match (&earlier, session.standing) {
                (None, _) => std::time::Duration::ZERO,
                (Some(_), Standing::InSync) => GLANCE,
                (Some(_), _) => timeout / 4,
            };
            let deadline = if failure == Failure::Lasting {
                now
            } else {
                earlier.map_or(now + timeout, |it| it.deadline)
            };
            tenure.troubles.push(Trouble { node, deadline, next_try: now + pause });
        }
        if shard.end_sessions(number, &namespace.store, has_failed) {
            namespace.refresh(number, shard.tenure().as_deref());
            namespace.inbox_of(number).attend_to(number);
        }
    }

    /// Runs `change` with the shard locked, if it still has the session. That is at `position`.
    pub fn in_session<T>(
        &self,
        shard: usize,
        number: u64,
        change: impl FnOnce(&mut Tenure, usize, &Ledger) -> T,
    ) -> Result<T, Failure> {
        let Shard { role: Role::Master(tenure), ledger, .. } =
            &mut *self.namespace.shards[shard].lock()
        else {
            return Err(Failure::Passing);
        };
        let position = tenure.sessions.iter().position(|it| it.number == number);
        Ok(change(tenure, position.ok_or(Failure::Passing)?, ledger))
    }

    async fn agree(self: &Rc<Self>, shard: usize, number: u64) -> Result<(), Failure> {
        let (namespace, store) = (&self.namespace, &self.namespace.store);
        let (node, cause) = self
            .in_session(shard, number, |it, at, _| (it.sessions[at].node, it.sessions[at].cause))?;
        let _turn = match cause {
            Some(cause) => self.catching_up[cause as usize].acquire().await.ok(),
            None => None,
        };
        if !namespace.local.hears(node) {
            return Err(Failure::Passing);
        }
        let peer =
            Peer { shard, session: number, link: self.link_to(node), is_in_sync: cause.is_none() };
        let opening = self.in_session(shard, number, |tenure, at, _| {
            tenure.sessions[at].link = Some(Arc::clone(&peer.link));
            peer.link.ask(Query::Open {
                shard: shard as u16,
                version: tenure.entry.version,
                session: number,
            })
        })?;
        let Some(Answer::Opened(mut doubts)) = opening.await else { return Err(Failure::Passing) };
        let ours = self.in_session(shard, number, |tenure, at, ledger| {
            tenure.sessions[at].is_open = true;
            ledger.clone()
        })?;
        // From here on, what the index lacks is on its way to the replica.
        self.flush().await?;
        doubts.merge(&ours.all(store), store);
        match cause {
            None => self.mend_at_once(&peer, doubts).await?,
            Some(cause) => self.mend_in_slices(&peer, doubts, cause).await?,
        }

        let mended = self.in_session(shard, number, |tenure, at, _| {
            tenure.sessions[at].is_required = true;
            // The replica's doubts now include commits that may not be durable anywhere else.
            tenure.await_latest();
            namespace.refresh(shard, Some(tenure));
            peer.link.tell(shard, Word::Mended)
        })?;
        self.flush().await?;
        mended.outcome().await.map_err(|_| Failure::Passing)?;
        self.in_session(shard, number, |tenure, at, _| {
            tenure.sessions[at].is_agreed = true;
            tenure.troubles.retain(|it| it.node != node);
            namespace.refresh(shard, Some(tenure));
        })?;
        namespace.inbox_of(shard).attend_to(shard);
        Ok(())
    }

    async fn flush(&self) -> Result<(), Failure> {
        self.namespace.store.flush_accepted().await.map_err(|_| Failure::Passing)
    }

    /// A copy that could become master must never hold part of a commit.
    async fn mend_at_once(&self, peer: &Peer, mut doubts: Doubts) -> Result<(), Failure> {
        let (store, partitions) = (&self.namespace.store, self.namespace.partitions_of(peer.shard));
        let most = MOST_RECORDS_IN_SYNC.max(MOST_RECORDS_A_PARTITION * partitions.len());
        let (mut records, mut bytes, mut anchored) = (Vec::new(), 0, Collections::default());
        while !doubts.is_empty() {
            if doubts.records(store) > most {
                return Err(Failure::Lasting);
            }
            let (mut walk, mut missing) = (Walk::new(doubts.into_spans()), Collections::default());
            while let Some(differences) = self.compare(peer, &mut walk, None).await? {
                for (version, theirs) in differences.keys {
                    let Some(record) =
                        self.sound(peer, version, theirs).await?.map(|it| it.replacement())
                    else {
                        continue;
                    };
                    let (digest, set) = (record.digest(), record.record().header.set);
                    if theirs.is_none() && anchored.add_if_anchor(digest, set) {
                        missing.add_if_anchor(digest, set);
                    }
                    bytes += record.bytes().len();
                    records.push(record);
                }
                if bytes > MOST_BYTES_IN_SYNC {
                    return Err(Failure::Lasting);
                }
            }
            if missing.records_to_search(store) > MOST_ENTRIES_IN_SYNC {
                return Err(Failure::Lasting);
            }
            doubts = Doubts::default();
            missing.doubt_pages(&mut doubts, store, &self.worker.disk).await;
        }
        if !records.is_empty() {
            let tallies = &self.namespace.local.tallies;
            self.in_session(peer.shard, peer.session, |_, _, _| {
                peer.link.copy(peer.shard, &records, tallies)
            })?;
        }
        Ok(())
    }

    async fn mend_in_slices(
        &self,
        peer: &Peer,
        mut doubts: Doubts,
        cause: Cause,
    ) -> Result<(), Failure> {
        let (store, disk) = (&self.namespace.store, &self.worker.disk);
        let _turn = match doubts.records(store) {
            0 => None,
            _ => self.copying[cause as usize].acquire().await.ok(),
        };
        // Whether or not the replica has them, since an earlier try may have sent only the anchor.
        Collections::anchored_in(&doubts, store, disk)
            .await
            .doubt_pages(&mut doubts, store, disk)
            .await;
        let (mut walk, mut previous) = (Walk::new(doubts.into_spans()), None);
        while let Some(differences) = self.compare(peer, &mut walk, Some(cause)).await? {
            let latest = self.send_current(peer, differences).await?;
            if let Some(receipt) = std::mem::replace(&mut previous, latest) {
                receipt.outcome().await.map_err(|_| Failure::Passing)?;
            }
        }
        Ok(())
    }
}
