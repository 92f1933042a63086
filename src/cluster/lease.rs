//! Leases, which let a master read without asking its replicas.
//!
//! A node that grants one promises not to take over any of the holder's shards until it ends. The
//! promise covers the map that the granter had, so it counts only once the holder has that map too.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::map::NodeId;
use crate::io::Clock;

/// The answer to a heartbeat.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Grant {
    /// Of the granter's map.
    version: u64,
    duration_ms: u32,
}

/// What this node holds from one other.
#[derive(Clone, Default)]
pub struct Lease(Arc<AtomicU64>);

impl Lease {
    /// Whether it holds at a time of [`Leases::now_ms`].
    pub fn holds_at(&self, now_ms: u64) -> bool {
        now_ms < self.0.load(SeqCst)
    }

    fn extend(&self, until_ms: u64) {
        self.0.fetch_max(until_ms, SeqCst);
    }
}

/// The leases that this node holds and has granted.
pub struct Leases {
    clock: Clock,
    duration_ms: u32,
    started_ms: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Of this node's map.
    version: u64,
    peers: BTreeMap<NodeId, Peer>,
}

#[derive(Default)]
struct Peer {
    held: Lease,
    /// When the leases end that wait for this node to have a map, by its version.
    awaited: BTreeMap<u64, u64>,
    granted_until_ms: u64,
    /// Of the newest map that it has said it follows.
    version: u64,
}

impl Leases {
    /// They end before a silent node is taken for down, so that a failover need not wait.
    pub fn new(clock: Clock, failure_timeout: Duration) -> Self {
        let duration_ms = (failure_timeout.as_millis() * 5 / 6) as u32;
        Self { clock, duration_ms, started_ms: clock.now_ms(), state: Mutex::default() }
    }

    /// The time that they are measured by. It never steps, and counts a suspended machine's sleep.
    pub fn now_ms(&self) -> u64 {
        self.clock.now_ms()
    }

    /// Answers a heartbeat from a node that follows the map with `version`.
    ///
    /// Only a node whose own run the map knows may grant, since an earlier run may have had a
    /// newer map.
    pub fn grant(&self, to: NodeId, version: u64) -> Grant {
        let state = &mut *self.state.lock();
        let peer = state.peers.entry(to).or_default();
        peer.version = peer.version.max(version);
        peer.granted_until_ms = self.now_ms() + u64::from(self.duration_ms);
        Grant { version: state.version, duration_ms: self.duration_ms }
    }

    /// Takes the answer to a heartbeat that was sent no earlier than `asked_ms`.
    pub fn accept(&self, from: NodeId, asked_ms: u64, grant: Grant) {
        // The margin is for clocks that run at different speeds, and for rounding.
        let until_ms = asked_ms + u64::from(grant.duration_ms) * 98 / 100;
        let state = &mut *self.state.lock();
        let peer = state.peers.entry(from).or_default();
        if grant.version <= state.version {
            peer.held.extend(until_ms);
        } else {
            peer.awaited.retain(|_, until_ms| *until_ms > asked_ms);
            peer.awaited.insert(grant.version, until_ms);
        }
    }

    /// The lease from a node, which follows its renewals.
    pub fn from(&self, node: NodeId) -> Lease {
        self.state.lock().peers.entry(node).or_default().held.clone()
    }

    /// To be called once this node has stopped serving what the map with `version` takes from it,
    /// and before it serves what that gives it.
    pub(super) fn follow(&self, version: u64) {
        let state = &mut *self.state.lock();
        state.version = version;
        for peer in state.peers.values_mut() {
            let later = peer.awaited.split_off(&(version + 1));
            let due = std::mem::replace(&mut peer.awaited, later);
            due.into_values().for_each(|until_ms| peer.held.extend(until_ms));
        }
    }

    /// Whether none of `others` can still be reading shards that the map with `version` gave to
    /// this node, which has followed that map since `since_ms`.
    pub(super) fn are_over(
        &self,
        others: impl IntoIterator<Item = NodeId>,
        version: u64,
        since_ms: u64,
    ) -> bool {
        let (state, now_ms, duration_ms) =
            (self.state.lock(), self.now_ms(), u64::from(self.duration_ms));
        // A node that has just been removed from the map may hold one too.
        let mut nodes = others.into_iter().chain(state.peers.keys().copied());
        now_ms >= since_ms + duration_ms
            || nodes.all(|node| {
                let (known, granted_until_ms) =
                    state.peers.get(&node).map_or((0, 0), |it| (it.version, it.granted_until_ms));
                // An earlier run of this node may have granted one just before this began.
                known >= version || now_ms >= granted_until_ms.max(self.started_ms + duration_ms)
            })
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    const MASTER: NodeId = NodeId(1);
    const REPLICA: NodeId = NodeId(2);

    /// Both have map 1, and have run for longer than a lease lasts.
    async fn pair() -> (Leases, Leases) {
        let pair = [5000, 900_000]
            .map(|ms| Leases::new(Clock::simulated(ms), Duration::from_millis(1200)));
        pair.iter().for_each(|leases| leases.follow(1));
        sleep(Duration::from_secs(2)).await;
        pair.into()
    }

    fn holds(master: &Leases) -> bool {
        master.from(REPLICA).holds_at(master.now_ms())
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_ends_before_its_granter_takes_over() {
        for delay_ms in [0, 300, 2000] {
            let (master, replica) = pair().await;
            let (asked_ms, grant) = (master.now_ms(), replica.grant(MASTER, 1));
            sleep(Duration::from_millis(delay_ms)).await;
            master.accept(REPLICA, asked_ms, grant);
            assert_eq!(holds(&master), delay_ms < 1000);
            replica.follow(2);
            let since_ms = replica.now_ms();
            while !replica.are_over([MASTER], 2, since_ms) {
                // Renewals go on, but are for a map that the master does not have.
                master.accept(REPLICA, master.now_ms(), replica.grant(MASTER, 1));
                sleep(Duration::from_millis(1)).await;
            }
            assert!(!holds(&master));
            assert!(replica.now_ms() - since_ms <= 1000);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_grant_counts_once_its_map_is_followed() {
        let (master, replica) = pair().await;
        replica.follow(3);
        master.accept(REPLICA, master.now_ms(), replica.grant(MASTER, 1));
        master.follow(2);
        assert!(!holds(&master));
        master.follow(3);
        assert!(holds(&master));
    }

    #[tokio::test(start_paused = true)]
    async fn a_holder_that_knows_of_the_change_is_not_waited_for() {
        let (_, replica) = pair().await;
        replica.grant(MASTER, 1);
        replica.follow(2);
        assert!(!replica.are_over([MASTER], 2, replica.now_ms()));
        replica.grant(MASTER, 2);
        assert!(replica.are_over([MASTER], 2, replica.now_ms()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_that_has_just_started_waits_out_what_it_may_have_granted() {
        let replica = Leases::new(Clock::simulated(0), Duration::from_millis(1200));
        sleep(Duration::from_millis(600)).await;
        assert!(!replica.are_over([MASTER], 2, 600));
        sleep(Duration::from_millis(400)).await;
        assert!(replica.are_over([MASTER], 2, 600));
    }
}
