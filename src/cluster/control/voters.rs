//! Making consensus's membership follow the map's: a few voters, and the rest learners.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::convert::Infallible;

use openraft::{ChangeMembers, LogIdOptionExt};
use tokio::time::{Instant, sleep};
use tracing::{debug, info};

use super::Control;
use super::consensus::Seat;
use super::member::{Member, Stage};
use crate::cluster::map::Presence;

pub const MAX_VOTERS: usize = 5;

/// A learner that lacks no more entries than this may be given a vote.
const CAUGHT_UP: u64 = 16;

/// A member, as the leader sees it.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub seat: Seat,
    pub rack: u32,
    pub votes: bool,
    pub leads: bool,
    pub is_witness: bool,
    pub is_up: bool,
    pub is_draining: bool,
    /// It is heard, and has the log.
    pub is_ready: bool,
}

/// A voter that is down only makes a majority larger, so it loses its vote if three others have
/// one, or if they would otherwise be no majority. Fewer than three survive no failure anyway.
pub fn choose(mut candidates: Vec<Candidate>, current: &BTreeSet<Seat>) -> BTreeSet<Seat> {
    candidates.retain(|it| it.votes || it.is_up && it.is_ready);
    if candidates.iter().filter(|it| it.is_up && it.is_ready).count() >= 3 {
        candidates.retain(|it| it.is_up || it.leads);
    }
    let mut chosen: Vec<Candidate> = Vec::new();
    while chosen.len() < MAX_VOTERS {
        let best = candidates.iter().enumerate().max_by_key(|(_, it)| {
            let neighbours = chosen.iter().filter(|other| other.rack == it.rack).count();
            (it.leads, it.is_up, !it.is_draining, Reverse(neighbours), it.is_witness, it.votes)
        });
        let Some((index, _)) = best else { break };
        chosen.push(candidates.remove(index));
    }
    let seats = |chosen: &[Candidate]| chosen.iter().map(|it| it.seat).collect::<BTreeSet<_>>();
    let can_shrink = seats(&chosen) != *current && chosen.iter().any(|it| it.is_ready);
    while can_shrink && chosen.iter().filter(|it| it.is_ready).count() <= chosen.len() / 2 {
        let Some(index) = chosen.iter().rposition(|it| !it.is_ready) else { break };
        chosen.remove(index);
    }
    seats(&chosen)
}

impl Member {
    pub(super) async fn keep_voters(&self, control: &Control) -> Infallible {
        let mut is_sound_at = Instant::now();
        loop {
            sleep(control.timing.beat).await;
            let is_in_touch = self.hearing.borrow().in_touch_for().is_some();
            if is_in_touch || !self.leads() {
                is_sound_at = Instant::now();
            } else if is_sound_at.elapsed() > control.timing.timeout {
                // The others follow it and cannot connect to it, so they would never elect another.
                let reachable = |seat: &Seat| self.hearing.borrow().gets_echoes_from(seat.node);
                if let Some(heir) = self.membership().voter_ids().find(reachable) {
                    let _ = self.raft.trigger().transfer_leader(heir).await;
                }
                is_sound_at = Instant::now();
            }
            if !self.leads() || !is_in_touch || control.cluster.map().version == 0 {
                continue;
            }
            let candidates = self.candidates(control);
            if let Some(heir) = self.heir(control, &candidates) {
                info!(node = %heir.node, "passing the lead on");
                let _ = self.raft.trigger().transfer_leader(heir).await;
                sleep(control.timing.timeout).await;
            } else if let Some(change) = self.next_change(candidates)
                && let Err(error) = self.raft.change_membership(change, true).await
            {
                debug!(%error, "the voters are unchanged");
            }
        }
    }

    fn candidates(&self, control: &Control) -> Vec<Candidate> {
        let (agreed, hearing, me) = (self.agreed.borrow(), self.hearing.borrow(), control.seat());
        let voters = self.membership().get_joint_config().last().cloned().unwrap_or_default();
        let has_log = |seat: &Seat| {
            self.metrics(|metrics| {
                let matched = metrics.replication.as_ref().and_then(|it| *it.get(seat)?);
                matched.is_some()
                    && matched.next_index() + CAUGHT_UP >= metrics.last_applied.next_index()
            })
        };
        let candidates = agreed.enrolments.iter().map(|(&node, enrolment)| {
            let (seat, member) = (enrolment.seat, &agreed.map.nodes[&node]);
            Candidate {
                seat,
                rack: member.rack,
                votes: voters.contains(&seat),
                leads: seat == me,
                is_witness: member.is_witness,
                is_up: member.presence == Presence::Up,
                is_draining: member.is_draining,
                is_ready: seat == me || hearing.hears(node) && has_log(&seat),
            }
        });
        candidates.collect()
    }

    /// Who is to lead in place of a node that is leaving.
    fn heir(&self, control: &Control, candidates: &[Candidate]) -> Option<Seat> {
        let is_fit = |it: &&Candidate| it.votes && it.is_up && it.is_ready;
        let heirs = candidates.iter().filter(is_fit).filter(|it| it.seat != control.seat());
        heirs.map(|it| it.seat).next().filter(|_| self.stage.get() != Stage::Staying)
    }

    fn next_change(&self, candidates: Vec<Candidate>) -> Option<ChangeMembers<Seat, ()>> {
        let membership = self.membership();
        let present: BTreeSet<_> = membership.nodes().map(|(seat, ())| *seat).collect();
        let enrolled: BTreeSet<_> = candidates.iter().map(|it| it.seat).collect();
        let voters = choose(candidates, membership.get_joint_config().last()?);
        if !enrolled.is_subset(&present) {
            Some(ChangeMembers::AddNodes(enrolled.into_iter().map(|seat| (seat, ())).collect()))
        } else if membership.get_joint_config()[..] != [voters.clone()] {
            let nodes: Vec<_> = voters.iter().map(|seat| seat.node).collect();
            (!voters.is_empty()).then(|| {
                info!(voters = ?nodes, "changing the voters");
                ChangeMembers::ReplaceAllVoters(voters)
            })
        } else {
            (present != enrolled).then(|| ChangeMembers::RemoveNodes(&present - &enrolled))
        }
    }
}
