//! A node that is in a cluster: starting consensus, registering, proposing and leaving.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::io::ErrorKind;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use openraft::rt::WatchReceiver;
use openraft::type_config::alias::StoredMembershipOf;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::Control;
use super::consensus::{Metrics, Network, Raft, Types, settings};
use super::founding::Charter;
use super::hearing::Hearing;
use super::log::Log;
use super::machine::{Agreed, LEADER, Machine, Verdict};
use super::wire::{Call, Proposal};
use crate::cluster::map::{Command, Map, NodeId, Presence, Refusal, Shard, StoreState};

/// A node that has handed over stays listed for this long. Aerospike clients poll once a second, and
/// one that drops a node before it has the new map fails that node's partitions meanwhile.
pub const LAST_POLL: Duration = Duration::from_millis(1200);

pub struct Member {
    pub charter: Charter,
    pub raft: Raft,
    pub agreed: Rc<RefCell<Agreed>>,
    /// Those that it sends heartbeats to.
    pub peers: RefCell<BTreeSet<NodeId>>,
    pub hearing: RefCell<Hearing>,
    /// Its own, and when they were added up.
    pub stores: RefCell<Option<(Instant, BTreeMap<String, StoreState>)>>,
    pub stage: Cell<Stage>,
    /// A peer has a newer map, in which this node is down or gone.
    pub is_disowned: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Staying,
    Leaving,
    /// It has handed over all that it can.
    Departed,
}

impl Member {
    pub(super) async fn start(control: &Control, charter: Charter) -> anyhow::Result<Self> {
        let Control { cluster, timing, journal, links, .. } = control;
        links.enter(charter.id);
        for founder in charter.founders.iter().filter(|_| journal.saved().snapshot.is_none()) {
            links.learn(founder.registration.node, &founder.registration.addresses.fabric, false);
        }
        let (follower, news) = (Arc::clone(cluster), Rc::clone(&control.news));
        let machine = Machine::new(Rc::clone(journal), move |map| {
            let last = follower.map();
            if map.version >= last.version.max(1) && !Arc::ptr_eq(map, &last) {
                follower.follow(Arc::clone(map));
                news.notify_waiters();
            }
        })?;
        let (agreed, seat) = (machine.agreed(), control.seat());
        let network = Network { links: Rc::clone(links), timing: *timing };
        let (settings, log) = (Arc::new(settings(*timing).validate()?), Log(Rc::clone(journal)));
        let raft = Raft::new(seat, settings, network, log, machine).await.map_err(stopped)?;
        Ok(Self {
            charter,
            raft,
            agreed,
            peers: RefCell::default(),
            hearing: Hearing::new(cluster.me, timing.timeout).into(),
            stores: RefCell::default(),
            stage: Stage::Staying.into(),
            is_disowned: false.into(),
        })
    }

    /// Does all that a member does, until it cannot.
    pub(super) async fn serve(&self, control: &Control) -> anyhow::Result<()> {
        let mut duties = FuturesUnordered::from_iter([
            self.keep_in_touch(control).map(Ok).boxed_local(),
            self.search(control).map(Ok).boxed_local(),
            self.stay_registered(control).boxed_local(),
            self.forward_requests(control).map(Ok).boxed_local(),
            self.steer(control).map(Ok).boxed_local(),
            self.keep_voters(control).map(Ok).boxed_local(),
            self.watch_for_failure().boxed_local(),
            give_way_to_successor(control).boxed_local(),
        ]);
        duties.select_next_some().await.map(|never| match never {})
    }

    pub(super) fn metrics<T>(&self, read: impl FnOnce(&Metrics) -> T) -> T {
        read(&self.raft.metrics().borrow_watched())
    }

    pub(super) fn leader(&self) -> Option<NodeId> {
        self.metrics(|it| it.current_leader.map(|seat| seat.node))
    }

    pub(super) fn membership(&self) -> Arc<StoredMembershipOf<Types>> {
        self.metrics(|it| Arc::clone(&it.membership_config))
    }

    async fn watch_for_failure(&self) -> anyhow::Result<Infallible> {
        let mut metrics = self.raft.metrics();
        while metrics.changed().await.is_ok() {
            metrics.borrow_watched().running_state.clone().map_err(stopped)?;
        }
        Err(stopped("it has ended"))
    }

    async fn stay_registered(&self, control: &Control) -> anyhow::Result<Infallible> {
        let Control { cluster, timing, .. } = control;
        let is_known = |map: &Map| map.knows(cluster.me, cluster.incarnation);
        let mut is_due = false;
        loop {
            let map = cluster.map();
            let listed = map.nodes.get(&cluster.me).map(|it| it.incarnation);
            if listed == Some(cluster.incarnation) {
                if !control.was_known.replace(true) {
                    info!(nodes = map.nodes.len(), "the cluster has admitted this node");
                }
            } else if listed.is_some() && control.was_known.get() {
                bail!(
                    "another process has registered as this node; was its work directory copied?"
                );
            }
            is_due |= cluster.control.take_must_register() | self.is_disowned.take();
            if self.stage.get() != Stage::Staying || is_known(&map) && !is_due {
                control.end_wait();
            } else {
                let proposal = Proposal::Register(Box::new(control.application()));
                match self.submit(control, proposal).await {
                    Verdict::Done => {
                        let _ = timeout(timing.timeout, control.until_map(is_known)).await;
                        self.is_disowned.set(false);
                        is_due = false;
                    }
                    Verdict::Refused(refusal)
                        if is_known(&cluster.map()) && !self.is_disowned.get() =>
                    {
                        warn!(%refusal, "the cluster refuses what was reloaded");
                        is_due = false;
                    }
                    Verdict::Refused(refusal) => bail!("the cluster refuses this node: {refusal}"),
                    other => control.wait_for(other.into_need()),
                }
            }
            sleep(timing.beat).await;
        }
    }

    async fn forward_requests(&self, control: &Control) -> Infallible {
        loop {
            let requests = Command::Requests(control.cluster.requests().await);
            let pause = sleep(control.timing.beat);
            self.submit(control, Proposal::Command(requests)).await;
            pause.await;
        }
    }

    /// Tries an operator's command until it has reached a leader, or a few timeouts have passed.
    pub(super) async fn propose(&self, control: &Control, command: Command) -> Result<(), Refusal> {
        let deadline = Instant::now() + control.timing.timeout * 3;
        loop {
            return Err(Refusal(
                match self.submit(control, Proposal::Command(command.clone())).await {
                    Verdict::Done => return Ok(()),
                    Verdict::Refused(refusal) => return Err(refusal),
                    Verdict::Unknown => {
                        "the leader was lost, so this may or may not take effect".into()
                    }
                    _ if Instant::now() < deadline => {
                        sleep(control.timing.beat).await;
                        continue;
                    }
                    other => format!("nothing was done: this node waits for {}", other.into_need()),
                },
            ));
        }
    }

    /// Makes one try. Without a leader that it hears, it asks any node for one.
    async fn submit(&self, control: &Control, proposal: Proposal) -> Verdict {
        let leader = self.leader();
        if leader == Some(control.cluster.me) {
            return self.decide(control, proposal).await;
        }
        let first = leader.filter(|node| self.hearing.borrow().hears(*node));
        let first = first.or_else(|| fastrand::choice(control.links.directory()).map(|it| it.0));
        let replaced = async {
            while self.leader().is_none_or(|it| Some(it) == leader || Some(it) == first) {
                sleep(control.timing.beat).await;
            }
        };
        tokio::select! {
            biased;
            verdict = control.submit_through(first, proposal) => verdict,
            () = replaced => Verdict::Unknown,
        }
    }

    /// The caller limits its time.
    pub(super) async fn leave(&self, control: &Control) {
        let Control { cluster, timing, .. } = control;
        let (node, incarnation) = (cluster.me, cluster.incarnation);
        self.stage.set(Stage::Leaving);
        loop {
            let map = cluster.map();
            let is_in_touch = self.hearing.borrow().in_touch_for().is_some();
            if !is_in_touch || !map.knows(node, incarnation) {
                return;
            } else if map.nodes[&node].presence == Presence::Up {
                self.submit(control, Proposal::Command(Command::Leave { node, incarnation })).await;
            } else {
                let stays = |it: NodeId| map.nodes[&it].presence == Presence::Up;
                let can_go = |it: &Shard| it.master == node && it.in_sync().any(stays);
                let is_done = !map.namespaces.values().flat_map(|it| &it.shards).any(can_go);
                if is_done && self.stage.get() == Stage::Leaving {
                    sleep(LAST_POLL).await;
                    self.stage.set(Stage::Departed);
                }
            }
            sleep(timing.beat / 2).await;
        }
    }
}

impl Control {
    /// Sends a proposal to a node, and on to the leader that that names.
    pub(super) async fn submit_through(
        &self,
        first: Option<NodeId>,
        proposal: Proposal,
    ) -> Verdict {
        let Some(mut node) = first else { return Verdict::Needs(LEADER.to_owned()) };
        let call = Call::Propose(proposal);
        for _ in 0..2 {
            match self.links.call(node, &call, self.timing.timeout * 3).await {
                Ok(Verdict::Elsewhere(leader)) => node = leader,
                Ok(verdict) => return verdict,
                Err(error) if error.kind() == ErrorKind::NotConnected => {
                    return Verdict::Needs(format!("{LEADER}; cannot use node {node}: {error}"));
                }
                Err(_) => return Verdict::Unknown,
            }
        }
        Verdict::Elsewhere(node)
    }
}

/// Saving the successor ends the journal, and with it this life of the control plane.
async fn give_way_to_successor(control: &Control) -> anyhow::Result<Infallible> {
    let successor = control.links.successor.wait().await.clone();
    if successor.abandoned.contains(&control.cluster.me) {
        bail!(
            "the cluster was recovered without this node; to add it as a new one, empty its work \
             directory and its devices"
        );
    }
    warn!("the cluster was recovered on another node; this one follows");
    control.journal.rewrite(|saved| saved.successor = Some(successor)).await?;
    std::future::pending().await
}

fn stopped(reason: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("consensus has stopped: {reason}")
}
