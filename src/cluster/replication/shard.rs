//! What a node knows of one shard. It sits behind a lock, under which commits take their order.

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::doubts::Ledger;
use super::gate::Terms;
use super::link::Link;
use super::throttle::Cause;
use super::wire::Word;
use crate::cluster::map::{self, NodeId, Standing, Wish};
use crate::engine::{Error, Receipt};
use crate::storage::Store;

#[derive(Default)]
pub struct Shard {
    pub ledger: Ledger,
    pub role: Role,
    /// `None` while this node has no part in the namespace.
    pub listing: Option<Listing>,
    /// The epoch and number of the latest session that it has had as a replica.
    pub last_session: (u64, u64),
}

/// What the map says of a shard and this node.
#[derive(Clone, Copy)]
pub struct Listing {
    pub version: u64,
    pub epoch: u64,
    pub master: NodeId,
    pub standing: Option<Standing>,
    /// Others have it in sync, and this node is not to have it at all.
    pub is_surplus: bool,
}

#[derive(Default)]
pub enum Role {
    /// It takes no writes, and may be a copy that waits for its master.
    #[default]
    Idle,
    /// The map does not list it, so its records are to be deleted.
    Surplus(Option<AbortOnDropHandle<()>>),
    Replica(Following),
    Master(Box<Tenure>),
}

pub struct Following {
    pub epoch: u64,
    /// The number of the one connection whose commits it takes.
    pub connection: u64,
    pub is_mended: bool,
}

/// One epoch as master.
pub struct Tenure {
    /// The shard in the map.
    pub entry: map::Shard,
    /// When this node learned of the epoch, by the leases' clock.
    pub since_ms: u64,
    pub start: Start,
    pub has_enough_copies: bool,
    pub has_full_replica: bool,
    pub sessions: SmallVec<[Session; 2]>,
    /// The copies whose last session failed.
    pub troubles: Vec<Trouble>,
    /// What it last asked for, at which version of the shard, and when.
    pub asked: Option<(Wish, u64, Instant)>,
    /// The copies that it has asked to have admitted, each at a version of the shard.
    pub nominees: BTreeMap<NodeId, u64>,
    /// How many damaged records are being replaced, which holds back other writes.
    pub restoring: u32,
    /// The receipts of the ledger's older writes, and of those that have joined its doubts unsettled.
    pub awaited: SmallVec<[Receipt; 2]>,
}

pub enum Start {
    Pending,
    /// The task that flushes what it took as a replica, and waits out its grants.
    Running(#[expect(dead_code, reason = "it is held, not read")] AbortOnDropHandle<()>),
    /// In this era.
    Done(u64),
}

/// A master's dealings with one replica over one link.
pub struct Session {
    pub number: u64,
    pub node: NodeId,
    /// The copy's, when the session began.
    pub standing: Standing,
    /// Which run of the node it is with.
    pub incarnation: u64,
    /// From when the replica is asked to open it.
    pub link: Option<Arc<Link>>,
    /// The rate that it mends at; `None` for a copy in sync.
    pub cause: Option<Cause>,
    /// The replica has opened it, and gets every commit.
    pub is_open: bool,
    /// Commits wait for it, and reads need its lease.
    pub is_required: bool,
    /// It has all that the master has, bar commits on their way.
    pub is_agreed: bool,
    /// It may have doubts that it has not been told to forget.
    pub has_doubts: bool,
    /// Of the last that was sent of what a handover waits for.
    pub latest: Option<Receipt>,
    pub _task: AbortOnDropHandle<()>,
}

pub struct Trouble {
    pub node: NodeId,
    /// When it is given up on, if writes wait for it.
    pub deadline: Instant,
    pub next_try: Instant,
}

impl Shard {
    pub fn tenure(&mut self) -> Option<&mut Tenure> {
        if let Role::Master(tenure) = &mut self.role { Some(tenure) } else { None }
    }

    /// Ends the sessions that `is_over` picks. Returns whether there were any.
    pub fn end_sessions(
        &mut self,
        shard: usize,
        store: &Store,
        is_over: impl Fn(&Session) -> bool,
    ) -> bool {
        let Role::Master(tenure) = &mut self.role else { return false };
        let (before, mut is_unsettled) = (tenure.sessions.len(), false);
        for session in tenure.sessions.iter().filter(|it| is_over(it)) {
            session.link.iter().for_each(|link| drop(link.tell(shard, Word::Close)));
            is_unsettled |= session.is_required && tenure.entry.standing(session.node).is_some();
        }
        tenure.sessions.retain(|session| !is_over(session));
        if is_unsettled {
            self.ledger.unsettle(store);
            tenure.await_latest();
        }
        tenure.sessions.len() < before
    }
}

impl Tenure {
    pub fn new(entry: map::Shard, since_ms: u64) -> Self {
        let (sessions, troubles, asked, nominees, restoring, awaited) = Default::default();
        let (start, has_enough_copies, has_full_replica) = (Start::Pending, false, false);
        Self {
            entry,
            since_ms,
            start,
            has_enough_copies,
            has_full_replica,
            sessions,
            troubles,
            asked,
            nominees,
            restoring,
            awaited,
        }
    }

    /// The other copies that the map lists.
    pub fn replicas(&self) -> impl Iterator<Item = map::Replica> {
        self.entry.copies.iter().copied().filter(|it| it.node != self.entry.master)
    }

    pub fn session_with(&self, node: NodeId) -> Option<&Session> {
        self.sessions.iter().find(|session| session.node == node)
    }

    /// Whether a copy is in sync, or may be by a map that this node has not seen.
    pub fn needs(&self, replica: map::Replica) -> bool {
        replica.standing == Standing::InSync
            || self.nominees.get(&replica.node) == Some(&self.entry.version)
    }

    /// Whether every copy that could become master has what this one has.
    pub fn is_agreed(&self) -> bool {
        let is_agreed = |node| self.session_with(node).is_some_and(|session| session.is_agreed);
        matches!(self.start, Start::Done(_))
            && self.replicas().all(|it| !self.needs(it) || is_agreed(it.node))
    }

    pub fn has_lagging_copy(&self) -> bool {
        self.replicas().any(|it| it.standing == Standing::Lagging)
    }

    /// The receipts of the last commit.
    pub fn latest(&self) -> impl Iterator<Item = &Receipt> {
        self.sessions.iter().filter_map(|session| session.latest.as_ref())
    }

    /// Keeps the ledger as it is until every commit so far has reached the replicas in session.
    pub fn await_latest(&mut self) {
        self.awaited = self.latest().cloned().collect();
    }

    /// Whether the ledger may let anything go.
    pub fn is_settled(&self) -> bool {
        self.is_agreed() && self.awaited.iter().all(Receipt::is_resolved)
    }

    /// The rate at which a copy is mended; `None` for one in sync.
    pub fn cause_for(&self, standing: Standing) -> Option<Cause> {
        match standing {
            Standing::InSync => None,
            Standing::Joining if self.entry.in_sync().count() >= self.entry.wanted.len() => {
                Some(Cause::Move)
            }
            Standing::Joining | Standing::Lagging => Some(Cause::Repair),
        }
    }

    /// The era since which it has been served, if it is now.
    fn served_since(&self) -> Option<u64> {
        let Start::Done(era) = self.start else { return None };
        (self.is_agreed() && self.entry.successor.is_none() && self.restoring == 0).then_some(era)
    }

    pub fn terms(&self) -> Option<Terms> {
        let links =
            self.sessions.iter().filter(|it| it.is_required).filter_map(|it| it.link.as_ref());
        Some(Terms {
            since_era: self.served_since()?,
            leases: links.map(|it| it.lease.clone()).collect(),
        })
    }

    /// Whether it takes a commit of a transaction that began in `era`.
    pub fn admit(&self, grows: bool, era: u64) -> Result<(), Error> {
        match self.served_since() {
            None => Err(Error::NotMaster),
            Some(since) if since > era => Err(Error::NotMaster),
            _ if !self.has_enough_copies => Err(Error::TooFewCopies),
            _ if grows && self.has_full_replica => Err(Error::Full),
            _ => Ok(()),
        }
    }
}
