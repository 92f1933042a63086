//! The state machine: the map, and each member's seat.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{
    EntryOf, LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf,
};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot, StoredMembership};
use serde::{Deserialize, Serialize};

use super::consensus::{Sealed, Seat, Types};
use super::journal::Journal;
use crate::cluster::map::{Command, Map, NodeId, Refusal, Registration};

pub const LEADER: &str = "a leader, which takes a majority of the voters";

/// What an entry of the log holds.
#[derive(Serialize, Deserialize)]
pub enum Action {
    Found {
        id: u128,
        founders: Vec<Application>,
    },
    Register {
        application: Application,
        /// The incarnation that the map had when the leader made sure that this one was running.
        /// A registration that was held up thus never replaces that of a later run.
        replaces: Option<u64>,
    },
    Command(Command),
}

/// A node's registration, and what consensus needs to know of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Application {
    pub registration: Registration,
    pub enrolment: Enrolment,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Enrolment {
    pub seat: Seat,
    /// The highest that its release knows.
    pub state_version: u16,
}

/// What came of a proposal.
#[derive(Debug, Serialize, Deserialize)]
pub enum Verdict {
    Done,
    Refused(Refusal),
    /// Nothing was done, for lack of this.
    Needs(String),
    /// Nothing was done, since another node leads.
    Elsewhere(NodeId),
    /// It may or may not take effect.
    Unknown,
}

impl Verdict {
    /// What a node that will try again is waiting for.
    pub fn into_need(self) -> String {
        match self {
            Self::Needs(what) => what,
            _ => LEADER.to_owned(),
        }
    }
}

/// What a snapshot holds.
#[derive(Default, Serialize, Deserialize)]
pub struct Agreed {
    pub map: Arc<Map>,
    pub enrolments: BTreeMap<NodeId, Enrolment>,
}

impl Agreed {
    pub fn restore(snapshot: Option<&(SnapshotMetaOf<Types>, Sealed)>) -> io::Result<Self> {
        snapshot.map_or_else(|| Ok(Self::default()), |(_, sealed)| sealed.open())
    }

    pub fn apply_entry(&mut self, entry: &EntryOf<Types>) -> io::Result<Verdict> {
        match &entry.payload {
            EntryPayload::Normal(sealed) => Ok(self.apply(sealed.open()?)),
            _ => Ok(Verdict::Done),
        }
    }

    pub fn apply(&mut self, action: Action) -> Verdict {
        let (command, enrolments) = match action {
            Action::Found { .. } if self.map.version > 0 => return Verdict::Done,
            Action::Found { id, founders } => {
                let (founders, enrolments) =
                    founders.into_iter().map(|it| (it.registration, it.enrolment)).unzip();
                (Command::Found { id, founders }, enrolments)
            }
            Action::Register { application, replaces } => {
                let Application { registration, enrolment } = application;
                let current = self.map.nodes.get(&registration.node).map(|it| it.incarnation);
                if current != replaces && current != Some(registration.incarnation) {
                    return Verdict::Needs("an earlier registration to settle".to_owned());
                }
                (Command::Register(registration), vec![enrolment])
            }
            Action::Command(command) => (command, Vec::new()),
        };
        if let Err(refusal) = Arc::make_mut(&mut self.map).apply(&command) {
            return Verdict::Refused(refusal);
        }
        self.enrolments.extend(enrolments.into_iter().map(|it| (it.seat.node, it)));
        self.enrolments.retain(|node, _| self.map.nodes.contains_key(node));
        Verdict::Done
    }
}

type Follow = dyn Fn(&Arc<Map>);

pub struct Machine {
    journal: Rc<Journal>,
    agreed: Rc<RefCell<Agreed>>,
    /// How far `agreed` has come.
    meta: SnapshotMetaOf<Types>,
    follow: Box<Follow>,
}

impl Machine {
    /// Starts from the journal's snapshot. `follow` is shown the map after each batch of entries.
    pub fn new(journal: Rc<Journal>, follow: impl Fn(&Arc<Map>) + 'static) -> io::Result<Self> {
        let snapshot = journal.saved().snapshot.clone();
        let agreed = Agreed::restore(snapshot.as_ref())?;
        follow(&agreed.map);
        let meta = snapshot.map(|it| it.0).unwrap_or_default();
        Ok(Self { journal, agreed: Rc::new(agreed.into()), meta, follow: Box::new(follow) })
    }

    pub fn agreed(&self) -> Rc<RefCell<Agreed>> {
        Rc::clone(&self.agreed)
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Sealed;
    type SnapshotBuilder = Draft;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.meta.last_log_id, self.meta.last_membership.clone()))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin,
    {
        let entries: Vec<_> = entries.try_collect().await?;
        let mut replies = Vec::new();
        for (entry, responder) in entries {
            let verdict = self.agreed.borrow_mut().apply_entry(&entry)?;
            self.meta.last_log_id = Some(entry.log_id);
            if let EntryPayload::Membership(membership) = entry.payload {
                self.meta.last_membership = StoredMembership::new(Some(entry.log_id), membership);
            }
            replies.extend(responder.map(|responder| (responder, verdict)));
        }
        (self.follow)(&self.agreed.borrow().map);
        replies.into_iter().for_each(|(responder, verdict)| responder.send(verdict));
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Draft {
        let (journal, meta) = (Rc::clone(&self.journal), self.meta.clone());
        Draft { journal, meta, sealed: Sealed::new(&*self.agreed.borrow()) }
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        sealed: Sealed,
    ) -> io::Result<()> {
        let agreed: Agreed = sealed.open()?;
        let journal = Rc::clone(&self.journal);
        Draft { journal, meta: meta.clone(), sealed }.build_snapshot().await?;
        (self.follow)(&agreed.map);
        self.agreed.replace(agreed);
        self.meta = meta.clone();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Sealed>>> {
        let saved = self.journal.saved().snapshot.clone();
        Ok(saved.map(|(meta, snapshot)| Snapshot { meta, snapshot }))
    }
}

/// A snapshot that has yet to be saved.
pub struct Draft {
    journal: Rc<Journal>,
    meta: SnapshotMetaOf<Types>,
    sealed: Sealed,
}

impl RaftSnapshotBuilder<Types> for Draft {
    type SnapshotData = Sealed;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Sealed>> {
        let Self { journal, meta, sealed } = self;
        let saving = journal.rewrite(|saved| {
            // One from the leader may have overtaken it.
            if saved.snapshot.as_ref().is_none_or(|it| it.0.last_log_id <= meta.last_log_id) {
                saved.snapshot = Some((meta.clone(), sealed.clone()));
            }
        });
        saving.await?;
        Ok(Snapshot { meta: meta.clone(), snapshot: sealed.clone() })
    }
}
