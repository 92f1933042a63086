//! What only the leader does: deciding proposals, steering the map, and starting the clock.

use std::convert::Infallible;
use std::time::Duration;

use openraft::errors::{ClientWriteError, RaftError};
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::Control;
use super::consensus::Sealed;
use super::machine::{Action, Application, LEADER, Verdict};
use super::member::{Member, Stage};
use super::wire::Proposal;
use crate::cluster::map::{Map, Observations, Policy};

/// How often the stores' figures are brought up to date in the map.
const FIGURES_INTERVAL: Duration = Duration::from_secs(1);

impl Member {
    /// Whether this node leads, and has applied all that earlier leaders committed.
    pub(super) fn leads(&self) -> bool {
        self.metrics(|it| {
            let is_current = it.last_applied.is_some_and(|id| id.leader_id == it.vote.leader_id);
            it.state.is_leader() && is_current
        })
    }

    /// Answers a proposal, from this node or another.
    pub(super) async fn decide(&self, control: &Control, proposal: Proposal) -> Verdict {
        let is_ready = self.leads() && self.hearing.borrow().in_touch_for().is_some();
        if !is_ready || control.cluster.map().version == 0 {
            return self.elsewhere(control);
        }
        let decision = async {
            match proposal {
                Proposal::Command(command) => self.write(control, Action::Command(command)).await,
                Proposal::Register(application) => self.admit(control, *application).await,
            }
        };
        timeout(control.timing.timeout * 2, decision).await.unwrap_or(Verdict::Unknown)
    }

    fn elsewhere(&self, control: &Control) -> Verdict {
        let other = self.leader().filter(|node| *node != control.cluster.me);
        other.map_or_else(|| Verdict::Needs(LEADER.to_owned()), Verdict::Elsewhere)
    }

    /// Calls the node back first. One that the leader cannot reach would only be marked as down.
    async fn admit(&self, control: &Control, application: Application) -> Verdict {
        let (node, incarnation) =
            (application.registration.node, application.registration.incarnation);
        let replaces = control.cluster.map().nodes.get(&node).map(|it| it.incarnation);
        if (node, incarnation) != (control.cluster.me, control.cluster.incarnation) {
            let address = &application.registration.addresses.fabric;
            let found = control.links.probe(address).await.map(|it| it.application.registration);
            let fault = match found {
                Ok(it) if (it.node, it.incarnation) == (node, incarnation) => None,
                Ok(_) => Some("another process answers there".to_owned()),
                Err(error) => Some(error.to_string()),
            };
            if let Some(fault) = fault {
                return Verdict::Needs(format!(
                    "the leader to reach this node at {address}: {fault}"
                ));
            }
        }
        let verdict = self.write(control, Action::Register { application, replaces }).await;
        // A refused node stops, and its vote may be needed to take its vote away.
        let still_votes = self
            .metrics(|it| it.committed_membership_config.voter_ids().any(|seat| seat.node == node));
        match still_votes && !control.cluster.map().nodes.contains_key(&node) {
            true => Verdict::Needs("the other nodes to vote without this one".to_owned()),
            false => verdict,
        }
    }

    async fn write(&self, control: &Control, action: Action) -> Verdict {
        match self.raft.client_write(Sealed::new(&action)).await {
            Ok(response) => response.data,
            Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_))) => {
                self.elsewhere(control)
            }
            Err(_) => Verdict::Unknown,
        }
    }

    pub(super) async fn steer(&self, control: &Control) -> Infallible {
        let Control { cluster, timing, .. } = control;
        let mut figures_due = Instant::now();
        loop {
            sleep(timing.beat / 2).await;
            if !self.leads() {
                continue;
            }
            let map = cluster.map();
            self.hearing.borrow_mut().review(&map, self.membership().get_joint_config());
            let Some(in_touch_for) = self.hearing.borrow().in_touch_for() else { continue };
            let action = if map.version == 0 {
                self.charter.founding()
            } else if let Some(now_ms) = control.time.now_ms() {
                let are_figures_due = figures_due <= Instant::now();
                if are_figures_due {
                    figures_due = Instant::now() + FIGURES_INTERVAL;
                }
                let seen = Observations { now_ms, are_figures_due, ..self.observe(control, &map) };
                let repair_delay = cluster.config.lock().0.repair_delay;
                let policy = Policy { failure_timeout: timing.timeout, repair_delay };
                let Some(command) = map.steer(&seen, policy) else { continue };
                Action::Command(command)
            } else {
                let hearing = self.hearing.borrow();
                if in_touch_for >= timing.timeout || map.nodes.keys().all(|it| hearing.hears(*it)) {
                    control.time.start(hearing.echoes().map(|(_, echo)| echo.time));
                }
                continue;
            };
            if let Verdict::Refused(refusal) = self.write(control, action).await {
                warn!(%refusal, "the map refused the leader's own command");
                sleep(timing.timeout).await;
            }
        }
    }

    fn observe(&self, control: &Control, map: &Map) -> Observations {
        let (cluster, hearing) = (&control.cluster, self.hearing.borrow());
        let mut seen = Observations::default();
        for (&node, member) in &map.nodes {
            let (silence, stores, has_departed) = if (node, member.incarnation)
                == (cluster.me, cluster.incarnation)
            {
                (Duration::ZERO, Some(self.stores(control)), self.stage.get() == Stage::Departed)
            } else {
                let echo = hearing.echo_of(node, member.incarnation).map(|it| &it.1);
                let silence = hearing.silence(node, member.incarnation);
                (
                    silence,
                    echo.and_then(|it| it.stores.clone()),
                    echo.is_some_and(|it| it.has_departed),
                )
            };
            seen.silences.insert(node, silence);
            seen.stores.extend(stores.map(|stores| (node, stores)));
            seen.departed.extend(has_departed.then_some(node));
        }
        seen
    }
}
