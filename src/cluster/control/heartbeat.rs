//! Heartbeats, from each member to every other, on lines of their own.
//!
//! Only an echo counts as hearing a node, and only if that node gets echoes too. So one that can be
//! reached, or connected to, in just one direction is silent.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::io;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until, timeout_at};
use tracing::{debug, info, warn};

use super::Control;
use super::member::{Member, Stage};
use super::time::Reading;
use super::wire::Call;
use crate::cluster::Grant;
use crate::cluster::map::{NodeId, StoreState};

#[derive(Serialize, Deserialize)]
pub struct Beat {
    incarnation: u64,
    /// Of the map that it follows.
    version: u64,
    /// Every voter does, since it may have to mark a dead leader as down.
    wants_stores: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Echo {
    pub incarnation: u64,
    grant: Option<Grant>,
    /// Its map is newer than the caller's, and does not have that run of the caller up.
    disowns: bool,
    /// Its own heartbeats to the caller are being answered.
    pub is_mutual: bool,
    pub has_departed: bool,
    pub time: Reading,
    pub stores: Option<BTreeMap<String, StoreState>>,
}

impl Member {
    pub(super) fn echo(&self, control: &Control, from: NodeId, beat: &Beat) -> Echo {
        let (cluster, map) = (&control.cluster, control.cluster.map());
        let disowns = map.version > beat.version && !map.knows(from, beat.incarnation);
        // A lease for a node that is down would only hold up those that take over from it.
        let may_grant = !disowns && map.knows(cluster.me, cluster.incarnation);
        Echo {
            incarnation: cluster.incarnation,
            grant: may_grant.then(|| cluster.leases.grant(from, beat.version)),
            disowns,
            is_mutual: self.hearing.borrow().gets_echoes_from(from),
            has_departed: self.stage.get() == Stage::Departed,
            time: control.time.reading(),
            stores: beat.wants_stores.then(|| self.stores(control)),
        }
    }

    /// This node's, added up no more than twice a beat.
    pub(super) fn stores(&self, control: &Control) -> BTreeMap<String, StoreState> {
        let cached = &mut *self.stores.borrow_mut();
        cached.take_if(|(at, _)| at.elapsed() >= control.timing.beat / 2);
        cached.get_or_insert_with(|| (Instant::now(), control.cluster.stores())).1.clone()
    }

    /// Keeps a heartbeat going to each other member, and reviews what they show.
    pub(super) async fn keep_in_touch(&self, control: &Control) -> Infallible {
        let (mut beats, mut beaten) = (FuturesUnordered::new(), BTreeSet::new());
        let mut ticks = interval(control.timing.beat);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                Some(node) = beats.next() => { beaten.remove(&node); }
                _ = ticks.tick() => self.review(control),
                () = control.news.notified() => {}
            }
            let mut peers: BTreeSet<_> = control.cluster.map().nodes.keys().copied().collect();
            peers.extend(self.membership().nodes().map(|(seat, ())| seat.node));
            peers.remove(&control.cluster.me);
            beats.extend(
                peers.iter().filter(|it| beaten.insert(**it)).map(|it| self.beat(control, *it)),
            );
            self.peers.replace(peers);
        }
    }

    fn review(&self, control: &Control) {
        control.time.tick();
        let (membership, leader) = (self.membership(), self.leader());
        let hearing = &mut *self.hearing.borrow_mut();
        hearing.review(&control.cluster.map(), membership.get_joint_config());
        let has_majority = hearing.in_touch_for().is_some();
        let leader = leader.filter(|node| has_majority && hearing.hears(*node));
        let (time_ms, clock_alarm_ms) = (control.time.now_ms(), control.time.alarm_ms());
        let mut before = (false, None);
        control.cluster.control.update(|state| {
            before = (state.has_majority, state.leader);
            (state.has_majority, state.leader) = (has_majority, leader);
            state.voters = membership.voter_ids().map(|seat| seat.node).collect();
            (state.time_ms, state.clock_alarm_ms) = (time_ms, clock_alarm_ms);
        });
        if before.0 && !has_majority {
            warn!("this node is out of touch with a majority of the voters");
        } else if let Some(leader) = leader.filter(|_| leader != before.1) {
            info!(%leader, "the cluster has a leader");
        }
    }

    /// Ends when the node is a member no longer.
    async fn beat(&self, control: &Control, node: NodeId) -> NodeId {
        while self.peers.borrow().contains(&node) {
            if let Err(error) = self.beat_on_one_line(control, node).await {
                debug!(%node, %error, "no echo");
                sleep(control.timing.beat).await;
            }
        }
        self.hearing.borrow_mut().forget(node);
        control.links.forget(node);
        node
    }

    async fn beat_on_one_line(&self, control: &Control, node: NodeId) -> io::Result<()> {
        let Control { cluster, timing, links, .. } = control;
        let mut line = links.connect(node).await?;
        while self.peers.borrow().contains(&node) {
            let (asked, asked_ms) = (Instant::now(), cluster.leases.now_ms());
            let version = cluster.map().version;
            let wants_stores = self.membership().voter_ids().any(|seat| seat.node == cluster.me);
            let beat = Call::Beat(Beat { incarnation: cluster.incarnation, version, wants_stores });
            let echo: Echo = links.call_on(&mut line, &beat, timing.timeout).await?;
            if let Some(grant) = echo.grant {
                cluster.leases.accept(node, asked_ms, grant);
            }
            if echo.disowns && cluster.map().version == version {
                self.is_disowned.set(true);
            }
            // It may have waited in a socket while this node was paused.
            if cluster.leases.now_ms() - asked_ms < timing.timeout.as_millis() as u64 {
                control.time.follow(echo.time);
                self.hearing.borrow_mut().note(node, echo);
            }
            // A takeover waits for word that the old master has the new map.
            let newer = control.until_map(|map| map.version > version);
            if timeout_at(asked + timing.beat, newer).await.is_ok() {
                sleep_until(asked + timing.beat / 10).await;
            }
        }
        Ok(())
    }

    /// Looks for members that may have moved.
    pub(super) async fn search(&self, control: &Control) -> Infallible {
        loop {
            let is_missing = |node: &NodeId| !self.hearing.borrow().hears(*node);
            if self.leader().is_none() || self.peers.borrow().iter().any(is_missing) {
                control.probe_seeds().await;
            }
            sleep(control.timing.timeout * 2).await;
        }
    }
}
