//! A connection on a simulated network.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use bytes::BytesMut;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::Network;
use super::network::State;
use crate::io::peer::SILENCE_LIMIT;

/// A sender waits while this much is unread.
const WINDOW_BYTES: usize = 256 << 10;

pub(super) struct Connection {
    /// The caller's, then the callee's.
    ends: [End; 2],
    failure: Option<ErrorKind>,
    pub changed: Arc<Notify>,
}

#[derive(Default)]
struct End {
    machine: usize,
    /// What it has sent and the other has not read, with times of arrival. The last piece of a
    /// closed stream is empty.
    sent: VecDeque<(Instant, Vec<u8>)>,
    sent_bytes: usize,
    standing: Standing,
    is_dropped: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Standing {
    #[default]
    Open,
    Closed,
    /// Its machine lost power then.
    Silent(Instant),
}

impl Connection {
    pub fn between(machines: [usize; 2]) -> Self {
        let ends = machines.map(|machine| End { machine, ..End::default() });
        Self { ends, failure: None, changed: Arc::default() }
    }

    pub fn machines(&self) -> [usize; 2] {
        [self.ends[0].machine, self.ends[1].machine]
    }

    pub fn reset(&mut self) {
        self.failure.get_or_insert(ErrorKind::ConnectionReset);
        self.changed.notify_waiters();
    }

    /// The process on `machine` has ended.
    pub fn lose(&mut self, machine: usize, loses_power: bool) {
        let now = Instant::now();
        for end in self.ends.iter_mut().filter(|end| end.machine == machine) {
            if !loses_power {
                end.close(now);
            } else if end.standing == Standing::Open {
                end.standing = Standing::Silent(now);
                end.sent.retain(|(arrival, _)| *arrival <= now);
            }
            self.changed.notify_waiters();
        }
    }
}

impl End {
    fn push(&mut self, arrival: Instant, piece: Vec<u8>) {
        self.sent_bytes += piece.len();
        self.sent.push_back((arrival, piece));
    }

    fn close(&mut self, arrival: Instant) {
        if self.standing == Standing::Open {
            self.standing = Standing::Closed;
            self.push(arrival, Vec::new());
        }
    }
}

/// An outcome, or else when to try again even if nothing has changed.
type Attempt<T> = ControlFlow<io::Result<T>, Option<Instant>>;

impl State {
    pub fn let_go(&mut self, key: usize, side: usize) {
        let arrival = Instant::now() + self.delay();
        let connection = &mut self.connections[key];
        connection.ends[side].close(arrival);
        connection.ends[side].is_dropped = true;
        connection.changed.notify_waiters();
        if connection.ends[1 - side].is_dropped {
            self.connections.remove(key);
        }
    }

    /// Fails if one side can no longer use a connection. Otherwise says when it would give up.
    fn check(&mut self, key: usize, side: usize) -> io::Result<Option<Instant>> {
        let connection = &mut self.connections[key];
        let (own, other) = (&connection.ends[side], &connection.ends[1 - side]);
        if own.standing != Standing::Open {
            return Err(ErrorKind::NetworkDown.into());
        }
        let ways = [(own.machine, other.machine), (other.machine, own.machine)];
        let mut silent_since = ways.iter().filter_map(|way| self.cuts.get(way)).min().copied();
        if let Standing::Silent(since) = other.standing {
            let is_back = silent_since.is_none() && !self.machines[other.machine].has_lost_power;
            // A machine that has restarted answers with a reset, but only if it is spoken to.
            if is_back && !own.sent.is_empty() {
                connection.reset();
            }
            silent_since = Some(since);
        }
        let deadline = silent_since.map(|since| since + SILENCE_LIMIT);
        if deadline.is_some_and(|it| it <= Instant::now()) {
            connection.failure.get_or_insert(ErrorKind::TimedOut);
        }
        connection.failure.map_or(Ok(deadline), |kind| Err(kind.into()))
    }

    fn receive(&mut self, key: usize, side: usize, input: &mut BytesMut) -> Attempt<bool> {
        let (connection, now, before) = (&mut self.connections[key], Instant::now(), input.len());
        let (reader, writer) = (connection.ends[side].machine, &mut connection.ends[1 - side]);
        let cut = self.cuts.get(&(writer.machine, reader));
        let next = |writer: &End| {
            let (arrival, piece) = writer.sent.front()?;
            cut.is_none_or(|since| arrival < since).then_some((*arrival, piece.is_empty()))
        };
        while next(writer).is_some_and(|(arrival, is_last)| arrival <= now && !is_last) {
            input.extend_from_slice(&writer.sent.pop_front().expect("it was just seen").1);
        }
        match (input.len() - before, next(writer)) {
            (0, Some((arrival, _))) if arrival <= now => Break(Ok(false)),
            (0, next) => Continue(next.map(|(arrival, _)| arrival)),
            (length, _) => {
                writer.sent_bytes -= length;
                self.machines[reader].traffic.received_bytes += length as u64;
                connection.changed.notify_waiters();
                Break(Ok(true))
            }
        }
    }

    fn send(&mut self, key: usize, side: usize, output: &mut Vec<u8>) -> Attempt<()> {
        let ends = &self.connections[key].ends;
        let (own, other, now) = (&ends[side], &ends[1 - side], Instant::now());
        let is_heard = !self.cuts.contains_key(&(other.machine, own.machine));
        if is_heard && other.standing == Standing::Closed && own.sent_bytes >= WINDOW_BYTES {
            return Break(Err(ErrorKind::BrokenPipe.into()));
        } else if own.sent_bytes >= WINDOW_BYTES {
            return Continue(None);
        }
        self.machines[own.machine].traffic.sent_bytes += output.len() as u64;
        let mut rest = std::mem::take(output);
        while !rest.is_empty() {
            // A message sometimes arrives in parts.
            let length =
                if self.rng.u8(..8) == 0 { self.rng.usize(1..=rest.len()) } else { rest.len() };
            let (arrival, tail) = (now + self.delay(), rest.split_off(length));
            self.connections[key].ends[side].push(arrival, std::mem::replace(&mut rest, tail));
        }
        self.connections[key].changed.notify_waiters();
        Break(Ok(()))
    }
}

/// One end of a connection.
pub struct Stream {
    network: Network,
    key: usize,
    side: usize,
    changed: Arc<Notify>,
}

impl Stream {
    pub(super) fn new(network: Network, key: usize, side: usize) -> Self {
        let changed = Arc::clone(&network.0.lock().connections[key].changed);
        Self { network, key, side, changed }
    }

    pub async fn receive(&self, input: &mut BytesMut) -> io::Result<bool> {
        self.persist(|state| state.receive(self.key, self.side, input)).await
    }

    pub async fn send(&self, output: &mut Vec<u8>) -> io::Result<()> {
        self.persist(|state| state.send(self.key, self.side, output)).await
    }

    async fn persist<T>(&self, mut attempt: impl FnMut(&mut State) -> Attempt<T>) -> io::Result<T> {
        loop {
            let changed = self.changed.notified();
            let alarm = {
                let mut state = self.network.0.lock();
                let deadline = state.check(self.key, self.side)?;
                match attempt(&mut state) {
                    Break(outcome) => return outcome,
                    Continue(retry) => retry.into_iter().chain(deadline).min(),
                }
            };
            match alarm {
                Some(alarm) => drop(timeout_at(alarm, changed).await),
                None => changed.await,
            }
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.network.0.lock().let_go(self.key, self.side);
    }
}
