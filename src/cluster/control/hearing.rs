//! What a node has heard from the others, and what it may conclude from their silence.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::consensus::Seat;
use super::heartbeat::Echo;
use crate::cluster::map::{Map, NodeId};

pub struct Hearing {
    me: NodeId,
    timeout: Duration,
    /// The latest mutual echo.
    last: BTreeMap<NodeId, (Instant, Echo)>,
    /// When any came.
    echoed: BTreeMap<NodeId, Instant>,
    /// Since when the map has had each node up, in this incarnation.
    awaited: BTreeMap<NodeId, (u64, Instant)>,
    /// Since when this node has been running, and hearing a majority, without a break. Before
    /// that, a silence may have been its own fault.
    in_touch_since: Option<Instant>,
    reviewed: Instant,
}

impl Hearing {
    pub fn new(me: NodeId, timeout: Duration) -> Self {
        let (last, echoed, awaited, in_touch_since) = Default::default();
        Self { me, timeout, last, echoed, awaited, in_touch_since, reviewed: Instant::now() }
    }

    pub fn note(&mut self, node: NodeId, echo: Echo) {
        self.echoed.insert(node, Instant::now());
        if echo.is_mutual {
            self.last.insert(node, (Instant::now(), echo));
        }
    }

    pub fn gets_echoes_from(&self, node: NodeId) -> bool {
        self.echoed.get(&node).is_some_and(|at| at.elapsed() < self.timeout / 2)
    }

    pub fn forget(&mut self, node: NodeId) {
        self.last.remove(&node);
        self.echoed.remove(&node);
    }

    /// Whether a node has answered well within the timeout.
    pub fn hears(&self, node: NodeId) -> bool {
        node == self.me || self.last.get(&node).is_some_and(|it| it.0.elapsed() < self.timeout / 2)
    }

    /// The latest echo of each other node that it hears.
    pub fn echoes(&self) -> impl Iterator<Item = (NodeId, &Echo)> {
        self.last.iter().filter(|it| self.hears(*it.0)).map(|(node, it)| (*node, &it.1))
    }

    /// The latest echo of one run of a node, however old.
    pub fn echo_of(&self, node: NodeId, incarnation: u64) -> Option<&(Instant, Echo)> {
        self.last.get(&node).filter(|it| it.1.incarnation == incarnation)
    }

    /// To be called every beat, and before drawing conclusions. `voters` has two sets while they
    /// are being changed.
    pub fn review(&mut self, map: &Map, voters: &[BTreeSet<Seat>]) {
        let now = Instant::now();
        let has_majority = |set: &BTreeSet<Seat>| {
            set.iter().filter(|seat| self.hears(seat.node)).count() > set.len() / 2
        };
        let has_run = now - self.reviewed < self.timeout / 2;
        let is_in_touch = has_run && !voters.is_empty() && voters.iter().all(has_majority);
        self.in_touch_since = is_in_touch.then(|| self.in_touch_since.unwrap_or(now));
        self.reviewed = now;
        self.awaited.retain(|node, (incarnation, _)| map.knows(*node, *incarnation));
        for (node, member) in map.nodes.iter().filter(|it| map.is_up(*it.0)) {
            self.awaited.entry(*node).or_insert((member.incarnation, now));
        }
    }

    pub fn in_touch_for(&self) -> Option<Duration> {
        self.in_touch_since.map(|since| since.elapsed())
    }

    /// How long a run of a node has been silent. It stays short of the timeout until this node
    /// has listened for that long.
    pub fn silence(&self, node: NodeId, incarnation: u64) -> Duration {
        let silence = self.echo_of(node, incarnation).map_or(self.timeout, |it| it.0.elapsed());
        let awaited_for = self.awaited.get(&node).map_or(Duration::MAX, |it| it.1.elapsed());
        match self.in_touch_for().unwrap_or_default().min(awaited_for) < self.timeout {
            true => silence.min(self.timeout - Duration::from_millis(1)),
            false => silence,
        }
    }
}
