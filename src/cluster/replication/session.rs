//! Making one replica agree with its master, whether it has missed nothing or everything.

use std::rc::Rc;
use std::sync::Arc;

use tokio::time::Instant;

use super::compare::{Peer, Walk};
use super::doubts::Doubts;
use super::lane::{GLANCE, Lane};
use super::shard::{Session, Shard, Trouble};
use super::span::{Point, Slice, Span};
use super::throttle::Cause;
use super::wire::{Answer, Query, Word};
use crate::cluster::map::Standing;
use crate::engine::Pace;
use crate::record::{CollectionId, PAGE_SET};

/// A copy in sync is mended in one commit while clients wait. If it would take more records than
/// this, it is demoted and mended while they are served.
const MOST_RECORDS_IN_SYNC: usize = 1024;
/// The same for a shard of many partitions, for each.
const MOST_RECORDS_A_PARTITION: usize = 32;
const MOST_BYTES_IN_SYNC: usize = 64 << 20;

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
            namespace.refresh(number, shard);
            namespace.inbox_of(number).attend_to(number);
        }
    }

    /// Runs `change` with the shard locked, if it still has the session.
    pub fn in_session<T>(
        &self,
        shard: usize,
        number: u64,
        change: impl FnOnce(&mut Shard, usize) -> T,
    ) -> Result<T, Failure> {
        let shard = &mut *self.namespace.shards[shard].lock();
        let position =
            shard.tenure().and_then(|it| it.sessions.iter().position(|it| it.number == number));
        Ok(change(shard, position.ok_or(Failure::Passing)?))
    }

    async fn agree(self: &Rc<Self>, shard: usize, number: u64) -> Result<(), Failure> {
        let (namespace, store) = (&self.namespace, &self.namespace.store);
        let (node, cause) = self.in_session(shard, number, |it, position| {
            let tenure = it.tenure().expect("it has a session");
            let is_short = tenure.entry.in_sync().count() < tenure.entry.wanted.len();
            let Session { node, standing, .. } = tenure.sessions[position];
            let cause =
                if is_short || standing == Standing::Lagging { Cause::Repair } else { Cause::Move };
            (node, Some(cause).filter(|_| standing != Standing::InSync))
        })?;
        let _turn = match cause {
            Some(cause) => self.copying[cause as usize].acquire().await.ok(),
            None => None,
        };
        if !namespace.local.hears(node) {
            return Err(Failure::Passing);
        }
        let link = self.link_to(node);
        let (opening, ours) = self.in_session(shard, number, |it, position| {
            let tenure = it.tenure().expect("it has a session");
            tenure.sessions[position].link = Some(Arc::clone(&link));
            let query =
                Query::Open { shard: shard as u16, version: tenure.entry.version, session: number };
            (link.ask(query), it.ledger.clone())
        })?;
        let Some(Answer::Opened(mut doubts)) = opening.await else { return Err(Failure::Passing) };
        // From here on, what the index lacks is on its way to the replica.
        store.flush_accepted().await.map_err(|_| Failure::Passing)?;
        doubts.merge(&ours.all(store), store);

        let peer = Peer { shard, session: number, link };
        match cause {
            None => self.mend_at_once(&peer, doubts).await?,
            Some(cause) => self.mend_in_slices(&peer, doubts, cause).await?,
        }
        let mended = self.in_session(shard, number, |it, position| {
            it.tenure().expect("it has a session").sessions[position].is_required = true;
            namespace.refresh(shard, it);
            peer.link.tell(shard, Word::Mended)
        })?;
        mended.outcome().await.map_err(|_| Failure::Passing)?;
        self.in_session(shard, number, |it, position| {
            let tenure = it.tenure().expect("it has a session");
            tenure.sessions[position].is_agreed = true;
            tenure.troubles.retain(|it| it.node != node);
            namespace.refresh(shard, it);
        })?;
        namespace.inbox_of(shard).attend_to(shard);
        Ok(())
    }

    /// A copy that could become master must never hold part of a commit.
    async fn mend_at_once(&self, peer: &Peer, doubts: Doubts) -> Result<(), Failure> {
        let (store, partitions) = (&self.namespace.store, self.namespace.partitions_of(peer.shard));
        let most = MOST_RECORDS_IN_SYNC.max(MOST_RECORDS_A_PARTITION * partitions.len());
        let is_small = |doubts: &Doubts| doubts.records(store) <= most;
        let doubts = self.with_pages(Some(doubts).filter(is_small).ok_or(Failure::Lasting)?).await;
        let mut walk =
            Walk::new(Some(doubts).filter(is_small).ok_or(Failure::Lasting)?.into_spans());
        let (mut records, mut bytes) = (Vec::new(), 0);
        while let Some(differences) = self.compare(peer, &mut walk, None).await? {
            for record in self.replacements(differences).await? {
                bytes += record.bytes().len();
                records.push(record);
            }
            if bytes > MOST_BYTES_IN_SYNC {
                return Err(Failure::Lasting);
            }
        }
        if !records.is_empty() {
            self.in_session(peer.shard, peer.session, |_, _| {
                peer.link.copy(&records, &self.namespace.local.tallies)
            })?;
        }
        Ok(())
    }

    async fn mend_in_slices(
        &self,
        peer: &Peer,
        doubts: Doubts,
        cause: Cause,
    ) -> Result<(), Failure> {
        let (mut walk, mut previous) =
            (Walk::new(self.with_pages(doubts).await.into_spans()), None);
        while let Some(differences) = self.compare(peer, &mut walk, Some(cause)).await? {
            if let Some(receipt) =
                std::mem::replace(&mut previous, self.send_current(peer, differences).await?)
            {
                receipt.outcome().await.map_err(|_| Failure::Passing)?;
            }
        }
        Ok(())
    }

    /// A node lets a collection's pages go with no write once it lacks the anchor. So where an
    /// anchor is in doubt, so are they.
    async fn with_pages(&self, mut doubts: Doubts) -> Doubts {
        let (store, disk, mut pace) = (&self.namespace.store, &self.worker.disk, Pace::default());
        if store.set_usage(PAGE_SET).objects == 0 {
            return doubts;
        }
        let mut anchors =
            std::collections::BTreeMap::<usize, foldhash::HashSet<CollectionId>>::new();
        for span in doubts.clone().into_spans().filter(|span| span.is_point()) {
            Slice::of(vec![span]).list(store, |listed| {
                if listed.summary.set == PAGE_SET && listed.digest.is_anchor() {
                    anchors
                        .entry(listed.digest.partition())
                        .or_default()
                        .insert(CollectionId::of(&listed.digest));
                }
                true
            });
            pace.spend(16, store, disk).await;
        }
        for (partition, collections) in anchors {
            let mut slice = Slice::of(vec![Span::partitions(partition..partition + 1)]);
            while !slice.spans.is_empty() {
                let (mut pages, mut count) = (Vec::new(), 0);
                slice.list(store, |listed| {
                    if listed.summary.set == PAGE_SET
                        && collections.contains(&CollectionId::of(&listed.digest))
                    {
                        pages.push(Point::of(&listed.digest));
                    }
                    count += 1;
                    count < 4096
                });
                slice.advance();
                pages.into_iter().for_each(|page| doubts.add(page, store));
                pace.spend(count, store, disk).await;
            }
        }
        doubts
    }
}
