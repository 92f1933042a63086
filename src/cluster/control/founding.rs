//! Finding the cluster: joining one through a seed, or founding one with all the seeds.
//!
//! A seed pledges itself to a charter when every seed says that it is in no cluster, and adopts
//! the charter when a later round shows all of them pledged to it. Two charters cannot both be
//! adopted: a seed stays pledged to one from before that round until it has adopted it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::bail;
use futures_util::future::join_all;
use openraft::{Entry, EntryPayload, LogId, Membership, Vote};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use tracing::info;

use super::Control;
use super::consensus::{STATE_VERSION, Seat};
use super::journal::Saved;
use super::machine::{Action, Agreed, Application, Enrolment, Verdict};
use super::voters::MAX_VOTERS;
use super::wire::Proposal;
use crate::cluster::map::NodeId;

/// What tells a cluster from any other of the same name.
#[derive(Clone, Serialize, Deserialize)]
pub struct Charter {
    pub id: u128,
    /// As they were then. A recovered cluster has none.
    pub founders: Vec<Application>,
    /// The ids of the clusters that it was recovered from.
    pub former: Vec<u128>,
    /// The nodes that were given up in doing so.
    pub abandoned: Vec<NodeId>,
}

/// The reply to a probe.
#[derive(Serialize, Deserialize)]
pub struct Standing {
    pub application: Application,
    pub seeds: BTreeSet<String>,
    pub pledge: Option<u128>,
    /// Of the cluster that it is in.
    pub charter: Option<Charter>,
    /// Where it takes the other members to be.
    pub directory: Vec<(NodeId, String)>,
}

/// What came of a round of probes.
enum Progress {
    Adopt(Charter),
    WaitFor(String),
}

impl Charter {
    /// Its id follows from the founders' seats, so that each of them arrives at the same one.
    fn of(founders: Vec<Application>) -> Self {
        let seats: Vec<_> = founders.iter().map(|it| it.enrolment.seat).collect();
        Self { id: id_for(&seats), founders, former: Vec::new(), abandoned: Vec::new() }
    }

    pub fn founding(&self) -> Action {
        Action::Found { id: self.id, founders: self.founders.clone() }
    }

    /// Gives each founder the log that `Raft::initialize` would give the first. That call makes
    /// entries that conflict, and a leader that died while replacing them would leave no voters.
    fn adopt(self, saved: &mut Saved) {
        if let Some(first) = self.seats().next()
            && self.seats().any(|seat| seat.key == saved.key)
        {
            let vote = Vote::new_committed(0, first);
            let voters = self.seats().take(MAX_VOTERS).collect();
            let payload = EntryPayload::Membership(Membership::new_with_defaults(vec![voters], []));
            saved.entries.insert(0, Entry { log_id: LogId::new(vote.leader_id, 0), payload });
            saved.vote = Some(vote);
        }
        saved.charter = Some(self);
    }

    fn seats(&self) -> impl Iterator<Item = Seat> {
        self.founders.iter().map(|it| it.enrolment.seat)
    }
}

pub fn id_for(seats: &[Seat]) -> u128 {
    let hash = blake3::hash(&postcard::to_allocvec(seats).expect("it is plain data"));
    u128::from_le_bytes(*hash.as_bytes().first_chunk().expect("it has 32 bytes"))
}

impl Control {
    pub(super) fn seat(&self) -> Seat {
        Seat { node: self.cluster.me, key: self.journal.saved().key }
    }

    pub(super) fn application(&self) -> Application {
        let enrolment = Enrolment { seat: self.seat(), state_version: STATE_VERSION };
        Application { registration: self.cluster.registration(), enrolment }
    }

    pub(super) fn standing(&self) -> Standing {
        Standing {
            application: self.application(),
            seeds: self.seeds(),
            pledge: self.pledge.get(),
            charter: self.journal.saved().charter.clone(),
            directory: self.links.directory(),
        }
    }

    fn seeds(&self) -> BTreeSet<String> {
        self.cluster.config().seeds.into_iter().collect()
    }

    pub(super) async fn probe_seeds(&self) -> Vec<(String, io::Result<Standing>)> {
        let probe = async |seed: String| {
            let standing = self.links.probe(&seed).await;
            (seed, standing)
        };
        join_all(self.seeds().into_iter().map(probe)).await
    }

    /// Returns once this node is durably in a cluster.
    pub(super) async fn find_cluster(&self) -> anyhow::Result<Charter> {
        loop {
            if let Some(charter) = self.journal.saved().charter.clone() {
                self.end_wait();
                return Ok(charter);
            }
            match self.look_around().await? {
                Progress::Adopt(charter) => {
                    info!(id = format_args!("{:x}", charter.id), "this node is now in a cluster");
                    self.journal.rewrite(|saved| charter.adopt(saved)).await?;
                }
                Progress::WaitFor(what) => {
                    self.wait_for(what);
                    sleep(self.timing.beat).await;
                }
            }
        }
    }

    async fn look_around(&self) -> anyhow::Result<Progress> {
        let (mut answers, mut silent) = (Vec::new(), Vec::new());
        for (seed, standing) in self.probe_seeds().await {
            match standing {
                Ok(standing) => answers.push((seed, standing)),
                Err(error) => silent.push(format!("{seed} ({error})")),
            }
        }
        let charters = || answers.iter().filter_map(|(_, it)| it.charter.as_ref());
        if let Some(newest) = charters().max_by_key(|it| it.former.len()) {
            if charters().any(|it| it.id != newest.id && !newest.former.contains(&it.id)) {
                return Ok(Progress::WaitFor(
                    "the seeds to be in one cluster: they are in several of this name".to_owned(),
                ));
            }
            return self.join(newest.clone(), &answers).await;
        } else if !silent.is_empty() {
            return Ok(Progress::WaitFor(format!(
                "a seed that is in the cluster, or for all seeds, to found it; no answer from {}",
                silent.join(", ")
            )));
        } else if self.cluster.control.was_member.load(Relaxed) {
            return Ok(Progress::WaitFor(
                "a seed that is in the cluster that this node was in; add one to `seeds`"
                    .to_owned(),
            ));
        }
        self.found(answers)
    }

    fn found(&self, answers: Vec<(String, Standing)>) -> anyhow::Result<Progress> {
        let seeds = self.seeds();
        if let Some((seed, other)) = answers.iter().find(|(_, it)| it.seeds != seeds) {
            return Ok(Progress::WaitFor(format!(
                "the seeds to have one list: {seed} has {:?}, and this node {seeds:?}",
                other.seeds
            )));
        }
        let pledges: BTreeSet<_> = answers.iter().map(|(_, it)| it.pledge).collect();
        // Two addresses may be the same node.
        let founders = answers.into_iter().map(|(_, it)| it.application);
        let founders: BTreeMap<_, _> = founders.map(|it| (it.enrolment.seat, it)).collect();
        if !founders.contains_key(&self.seat()) {
            return Ok(Progress::WaitFor("the seeds to found the cluster".to_owned()));
        } else if founders.keys().map(|it| it.node).collect::<BTreeSet<_>>().len() < founders.len()
        {
            bail!("two seeds have the same node name; was a work directory copied?");
        }
        let charter = Charter::of(founders.into_values().collect());
        if let Verdict::Refused(refusal) = Agreed::default().apply(charter.founding()) {
            bail!("the seeds cannot found a cluster: {refusal}");
        }
        self.pledge.set(Some(charter.id));
        Ok(match pledges.into_iter().eq([Some(charter.id)]) {
            true => Progress::Adopt(charter),
            false => Progress::WaitFor("the seeds to agree on the founders".to_owned()),
        })
    }

    /// It registers before it adopts the charter, so that a node that is refused can still serve
    /// its records alone.
    async fn join(
        &self,
        charter: Charter,
        answers: &[(String, Standing)],
    ) -> anyhow::Result<Progress> {
        if charter.seats().any(|seat| seat == self.seat()) {
            return Ok(Progress::Adopt(charter));
        }
        self.links.enter(charter.id);
        let mut members = Vec::new();
        for (seed, standing) in answers {
            if standing.charter.as_ref().is_some_and(|it| it.id == charter.id) {
                self.links.learn_from(seed, standing);
                members.push(standing.application.registration.node);
            }
        }
        let proposal = Proposal::Register(Box::new(self.application()));
        Ok(match self.submit_through(fastrand::choice(members), proposal).await {
            Verdict::Done => Progress::Adopt(charter),
            Verdict::Refused(refusal) => bail!("this node cannot join the cluster: {refusal}"),
            other => Progress::WaitFor(other.into_need()),
        })
    }
}
