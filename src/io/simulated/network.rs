//! A network in memory, and what can go wrong with it.
//!
//! It behaves as TCP does: bytes arrive in order or not at all, and a cut only holds them back,
//! until the connection is given up. It has no tasks of its own: each piece of a stream carries
//! its time of arrival, and the reader sleeps until then.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use slab::Slab;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Host;
use super::stream::Connection;

/// A simulated network. Clones are the same network. A host has one address, which is any text.
#[derive(Clone)]
pub struct Network(pub(super) Arc<Mutex<State>>);

/// The bytes that have passed through an address, however often it has restarted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Those given to its connections.
    pub sent_bytes: u64,
    /// Those taken from them.
    pub received_bytes: u64,
}

pub(super) struct State {
    pub rng: Rng,
    numbers: BTreeMap<String, usize>,
    pub machines: Vec<Machine>,
    /// Since when nothing passes from one machine to another.
    pub cuts: BTreeMap<(usize, usize), Instant>,
    pub connections: Slab<Connection>,
    /// Wakes those whose attempt to connect has had no answer.
    pub mended: Arc<Notify>,
}

#[derive(Default)]
pub(super) struct Machine {
    /// Goes up when its process starts or ends, which makes earlier [`Host`]s powerless.
    pub life: u64,
    pub is_listening: bool,
    pub has_lost_power: bool,
    /// Connections that are yet to be accepted.
    pub backlog: VecDeque<usize>,
    pub called: Arc<Notify>,
    pub traffic: Traffic,
}

impl Network {
    /// A network with no hosts.
    pub fn new(seed: u64) -> Self {
        let (numbers, machines, cuts, connections, mended) = Default::default();
        let rng = Rng::with_seed(seed);
        Self(Arc::new(Mutex::new(State { rng, numbers, machines, cuts, connections, mended })))
    }

    /// Starts a process that listens at `address`, killing any that was there.
    pub fn host(&self, address: &str) -> Host {
        let mut state = self.0.lock();
        let number = state.number(address);
        state.end_life(number, false);
        state.machines[number].is_listening = true;
        Host::new(self.clone(), number, state.machines[number].life)
    }

    /// Closes the port and the connections of an address, as dropping its [`Host`] does.
    pub fn kill(&self, address: &str) {
        let mut state = self.0.lock();
        let number = state.number(address);
        state.end_life(number, false);
    }

    /// Makes an address silent. Its peers learn nothing until it has a new host, or they give up.
    pub fn cut_power(&self, address: &str) {
        let mut state = self.0.lock();
        let number = state.number(address);
        state.end_life(number, true);
    }

    /// Holds back whatever `from` sends to `to`. No new connection can be made either way.
    pub fn cut(&self, from: &str, to: &str) {
        let mut state = self.0.lock();
        let way = (state.number(from), state.number(to));
        state.cuts.entry(way).or_insert_with(Instant::now);
        state.wake_all();
    }

    /// Undoes [`cut`](Self::cut).
    pub fn heal(&self, from: &str, to: &str) {
        let mut state = self.0.lock();
        let way = (state.number(from), state.number(to));
        state.cuts.remove(&way);
        state.wake_all();
    }

    /// Undoes every cut.
    pub fn heal_all(&self) {
        let mut state = self.0.lock();
        state.cuts.clear();
        state.wake_all();
    }

    /// Breaks the connections between two addresses, losing what is on its way.
    pub fn reset(&self, one: &str, other: &str) {
        let mut state = self.0.lock();
        let (one, other) = (state.number(one), state.number(other));
        for (_, connection) in &mut state.connections {
            if [[one, other], [other, one]].contains(&connection.machines()) {
                connection.reset();
            }
        }
    }

    /// What has passed through an address.
    pub fn traffic(&self, address: &str) -> Traffic {
        let mut state = self.0.lock();
        let number = state.number(address);
        state.machines[number].traffic
    }
}

impl State {
    pub fn number(&mut self, address: &str) -> usize {
        if let Some(number) = self.numbers.get(address) {
            return *number;
        }
        self.numbers.insert(address.to_owned(), self.machines.len());
        self.machines.push(Machine::default());
        self.machines.len() - 1
    }

    pub fn end_life(&mut self, number: usize, loses_power: bool) {
        let machine = &mut self.machines[number];
        machine.life += 1;
        (machine.is_listening, machine.has_lost_power) = (false, loses_power);
        let backlog = std::mem::take(&mut machine.backlog);
        for (_, connection) in &mut self.connections {
            connection.lose(number, loses_power);
        }
        backlog.into_iter().for_each(|key| self.let_go(key, 1));
        self.mended.notify_waiters();
    }

    /// How long one packet takes.
    pub fn delay(&mut self) -> Duration {
        Duration::from_millis(match self.rng.u16(..1000) {
            0 => self.rng.u64(..200),
            1..20 => self.rng.u64(..20),
            _ => self.rng.u64(..3),
        })
    }

    fn wake_all(&self) {
        self.connections.iter().for_each(|(_, it)| it.changed.notify_waiters());
        self.mended.notify_waiters();
    }
}
