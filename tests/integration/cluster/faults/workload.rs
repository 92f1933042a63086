//! Clients that contend for a few keys of one namespace, and the record of all that they did.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{Scope, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::clients::{Client, Key, Kind};
use super::history::{self, Call, Event, Outcome};
use super::paced;
use crate::common::PATIENCE;

/// How many keys are in use at a time. Every third is a ledger.
const BUSY_KEYS: usize = 6;
/// A key is retired after this many calls, or this many writes of unknown outcome. Each of those
/// multiplies the checker's work.
const MAX_CALLS: usize = 200;
const MAX_UNKNOWN: usize = 3;
/// The histories that are kept from earlier rounds, to see that later faults do not undo them.
const KEPT_KEYS: usize = 64;
/// The longest that a client rests between calls.
const MAX_REST_MS: u64 = 40;

/// One client's part.
#[derive(Clone, Copy)]
pub struct Role {
    pub kind: Kind,
    /// The node that it tries first.
    pub node: usize,
    /// Writes do not hold it up, so it goes on asking a node that has been cut off.
    pub only_reads: bool,
}

pub struct Workload {
    pub namespace: &'static str,
    roles: Vec<Role>,
    nodes: Vec<SocketAddr>,
    start: Instant,
    next_id: AtomicU64,
    keys: Mutex<Keys>,
    pub tally: Mutex<Tally>,
}

#[derive(Default)]
struct Keys {
    histories: Vec<History>,
    /// Positions in `histories`.
    busy: [Option<usize>; BUSY_KEYS],
}

struct History {
    key: Key,
    events: Vec<Event>,
    unknown_writes: usize,
}

/// How the calls ended.
#[derive(Default)]
pub struct Tally {
    reads: u64,
    writes: u64,
    /// The reads and the writes of each kind of client, in this round.
    recent: BTreeMap<Kind, [u64; 2]>,
    failures: BTreeMap<String, u64>,
}

impl Workload {
    pub fn new(
        namespace: &'static str,
        roles: Vec<Role>,
        nodes: Vec<SocketAddr>,
        start: Instant,
    ) -> Self {
        let recent = roles.iter().map(|it| (it.kind, [0; 2])).collect();
        let tally = Mutex::new(Tally { recent, ..Tally::default() });
        Self { namespace, roles, nodes, start, next_id: 1.into(), keys: Mutex::default(), tally }
    }

    /// Starts a thread for each role, which runs until `stop`.
    pub fn spawn<'a>(
        &'a self,
        scope: &'a Scope<'a, '_>,
        rng: &mut Rng,
        stop: &'a CancellationToken,
    ) {
        for &role in &self.roles {
            let mut rng = rng.fork();
            scope.spawn(move || {
                let mut caller = Caller { workload: self, role, client: None };
                while !stop.is_cancelled() {
                    caller.take_turn(&mut rng);
                    sleep(paced(rng.u64(..MAX_REST_MS)));
                }
            });
        }
    }

    /// Once the clients have stopped and the faults are over, reads each key a last time from
    /// `node` and checks its history. Then forgets most of them.
    pub fn audit(&self, node: usize, rng: &mut Rng) -> Result<(), String> {
        let role = Role { node, ..self.roles[0] };
        let mut caller = Caller { workload: self, role, client: None };
        let count = self.keys.lock().histories.len();
        for number in 0..count {
            let (key, deadline) = (self.key(number), Instant::now() + PATIENCE);
            let value = loop {
                match caller.call(number, Call::Read) {
                    Ok(Outcome::Read(value)) => break value,
                    _ if Instant::now() < deadline => sleep(Duration::from_millis(100)),
                    last => return Err(format!("{} cannot be read: {last:?}", key.name)),
                }
            };
            let events = &self.keys.lock().histories[number].events;
            (if key.is_ledger { history::check_appends(events, &value.ids) } else { Ok(()) })
                .and_then(|()| history::check_order(events))
                .map_err(|why| format!("{}: {why}\n{}", key.name, history::describe(events)))?;
        }
        let mut keys = self.keys.lock();
        rng.shuffle(&mut keys.histories);
        keys.histories.truncate(KEPT_KEYS);
        keys.busy = Default::default();
        Ok(())
    }

    fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Relaxed)
    }

    fn key(&self, number: usize) -> Key {
        self.keys.lock().histories[number].key.clone()
    }

    /// The number of one of the keys in use.
    fn pick(&self, rng: &mut Rng) -> usize {
        let (Keys { histories, busy }, place) = (&mut *self.keys.lock(), rng.usize(..BUSY_KEYS));
        let is_fresh =
            |it: &History| it.events.len() < MAX_CALLS && it.unknown_writes < MAX_UNKNOWN;
        busy[place].take_if(|number| !is_fresh(&histories[*number]));
        *busy[place].get_or_insert_with(|| {
            let name = format!("{}-{}", self.namespace, self.new_id());
            let key = Key { name, is_ledger: place.is_multiple_of(3) };
            histories.push(History { key, events: Vec::new(), unknown_writes: 0 });
            histories.len() - 1
        })
    }

    fn now_us(&self) -> i64 {
        self.start.elapsed().as_micros() as i64
    }
}

struct Caller<'a> {
    workload: &'a Workload,
    role: Role,
    client: Option<Box<dyn Client>>,
}

impl Caller<'_> {
    fn take_turn(&mut self, rng: &mut Rng) {
        let (number, id) = (self.workload.pick(rng), self.workload.new_id());
        let call = match rng.u8(..10) {
            _ if self.role.only_reads => Call::Read,
            0..3 => Call::Read,
            _ if self.workload.key(number).is_ledger => Call::Append(id),
            3..5 => Call::Write(id),
            5..7 => Call::Append(id),
            7 => Call::Delete,
            _ => match self.call(number, Call::Read) {
                Ok(Outcome::Read(seen)) => Call::Swap(seen, id),
                _ => return,
            },
        };
        drop(self.call(number, call));
    }

    /// Makes a call and records it. Fails if the client cannot connect.
    fn call(&mut self, number: usize, call: Call) -> anyhow::Result<Outcome> {
        let (workload, Role { kind, node, .. }) = (self.workload, self.role);
        let mut client = self.client.take().map_or_else(|| self.connect(), Ok)?;
        let (key, start_us) = (workload.key(number), workload.now_us());
        let outcome = client.call(&key, &call);
        let end_us = workload.now_us();
        let has_failed = matches!(outcome, Outcome::Refused(_) | Outcome::Unknown(_));
        self.client = (!has_failed || client.recovers()).then_some(client);

        workload.tally.lock().count(kind, &outcome);
        let is_read = matches!(call, Call::Read);
        if !(is_read && has_failed) {
            let history = &mut workload.keys.lock().histories[number];
            history.unknown_writes += usize::from(matches!(outcome, Outcome::Unknown(_)));
            let (client, outcome) = (format!("{kind:?} {node}"), outcome.clone());
            history.events.push(Event { client, start_us, end_us, call, outcome });
        }
        Ok(outcome)
    }

    fn connect(&self) -> anyhow::Result<Box<dyn Client>> {
        let mut nodes = self.workload.nodes.clone();
        nodes.rotate_left(self.role.node);
        self.role.kind.connect(self.workload.namespace, &nodes).inspect_err(|_| sleep(paced(100)))
    }
}

impl Tally {
    /// The fewest reads, or writes, that any kind of client has completed since the last call.
    pub fn take_fewest(&mut self) -> u64 {
        self.recent.values_mut().flat_map(std::mem::take).min().unwrap()
    }

    fn count(&mut self, kind: Kind, outcome: &Outcome) {
        let failure = match outcome {
            Outcome::Refused(why) => format!("refused ({why})"),
            Outcome::Unknown(why) => format!("unknown ({why})"),
            Outcome::Declined => return,
            Outcome::Read(_) | Outcome::Applied => {
                let is_write = *outcome == Outcome::Applied;
                *if is_write { &mut self.writes } else { &mut self.reads } += 1;
                return self.recent.entry(kind).or_default()[usize::from(is_write)] += 1;
            }
        };
        *self.failures.entry(failure).or_default() += 1;
    }
}

impl Display for Tally {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} reads, {} writes", self.reads, self.writes)?;
        self.failures.iter().try_for_each(|(why, count)| write!(f, ", {count} {why}"))
    }
}
