//! Clients that call the engine of any node that takes itself for a key's master.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use drumlin::engine::{Error, Loaded, Namespace, WhenHot, Worker};
use drumlin::record::{Digest, OwnedRecord, PARTITIONS};
use tokio::time::{Instant, timeout};
use tracing::debug;

use super::history::{Event, GROUP_KEYS, Outcome, Step, Value, Write, find_violation};
use super::node::Process;
use super::world::{World, wait_ms};
use crate::machine::{digest, record};

/// The first few get most requests. The rest lie still, and must survive moves and repairs.
pub const GROUPS: usize = 24;
const HOT_GROUPS: usize = 3;
const PATIENCE: Duration = Duration::from_millis(400);
/// No run lasts this long, but a wrong clock is further ahead.
const LIFETIME_MS: u64 = 24 * 3_600_000;

pub struct Clients {
    world: Rc<World>,
    pub history: RefCell<Vec<Event>>,
    /// By group, the numbers of its keys.
    keys: Vec<[u32; GROUP_KEYS]>,
    /// Orders calls and returns, and numbers values.
    counter: Cell<u32>,
    started: Instant,
}

impl Clients {
    pub fn new(world: &Rc<World>) -> Rc<Self> {
        let (shards, mut unused) = (usize::from(world.pattern.borrow().shards), 0..);
        let shard_of = |key: &u32| digest(*key).partition() * shards / PARTITIONS;
        let group = |number: usize| {
            std::array::from_fn(|_| unused.find(|key| shard_of(key) == number % shards).unwrap())
        };
        let (keys, (history, counter)) = ((0..GROUPS).map(group).collect(), Default::default());
        Rc::new(Self { world: Rc::clone(world), history, keys, counter, started: Instant::now() })
    }

    /// Group by group.
    pub fn digests(&self) -> impl Iterator<Item = Digest> {
        self.keys.iter().flatten().map(|key| digest(*key))
    }

    fn next(&self) -> u32 {
        self.counter.replace(self.counter.get() + 1)
    }

    /// One client's endless requests.
    pub async fn run(self: Rc<Self>) {
        loop {
            let group = fastrand::usize(..if fastrand::u8(..3) == 0 { GROUPS } else { HOT_GROUPS });
            // In bursts, so that requests meet in queues and share flushes.
            for _ in 0..fastrand::u8(1..5) {
                self.request(group, self.random_step()).await;
            }
            wait_ms(fastrand::u64(..300)).await;
        }
    }

    fn random_step(&self) -> Step {
        let write = |key| match fastrand::u8(..6) {
            0 => (key, Write::Delete),
            1 | 2 => (key, Write::Put(self.next())),
            _ => (key, Write::Append(self.next())),
        };
        let (one, all) = (fastrand::usize(..GROUP_KEYS), 0..GROUP_KEYS);
        let (reads, writes) = match fastrand::u8(..10) {
            0..3 => (one..one + 1, 0..0),
            3 => (all, 0..0),
            4..7 => (0..0, one..one + 1),
            7 => (all, one..one + 1),
            _ => (0..0, all),
        };
        Step {
            reads: reads.map(|key| (key, Vec::new())).collect(),
            writes: writes.map(write).collect(),
        }
    }

    /// Writes every key of a group, trying until that is acknowledged.
    pub async fn write(self: &Rc<Self>, group: usize) {
        let writes = || (0..GROUP_KEYS).map(|key| (key, Write::Put(self.next()))).collect();
        self.insist(group, || Step { writes: writes(), ..Step::default() }).await;
    }

    pub async fn write_all(self: &Rc<Self>) {
        futures_util::future::join_all((0..GROUPS).map(|group| self.write(group))).await;
    }

    /// Reads every key, and checks all that has happened.
    pub async fn check(self: &Rc<Self>) {
        let reads = || (0..GROUP_KEYS).map(|key| (key, Vec::new())).collect();
        let read = |group| self.insist(group, || Step { reads: reads(), ..Step::default() });
        futures_util::future::join_all((0..GROUPS).map(read)).await;
        if let Some(events) = find_violation(&self.history.borrow()) {
            let lines: Vec<_> = events.iter().map(|event| format!("{event:?}")).collect();
            panic!("no order explains these:\n{}", lines.join("\n"));
        }
    }

    async fn insist(self: &Rc<Self>, group: usize, step: impl Fn() -> Step) {
        for _ in 0..1000 {
            if self.request(group, step()).await {
                return;
            }
            wait_ms(10).await;
        }
        panic!("group {group} is not served\n{}", self.world.describe());
    }

    /// Returns whether it succeeded in time. A later answer is recorded all the same.
    async fn request(self: &Rc<Self>, group: usize, step: Step) -> bool {
        let (partition, is_lost) =
            (digest(self.keys[group][0]).partition(), fastrand::u8(..20) == 0);
        let mut nodes = self.world.processes();
        nodes.retain(|it| {
            let map = it.cluster.map();
            let master = map.namespaces.get("test").map(|it| it.shard_of(partition).master);
            it.namespace().is_some() && (is_lost || master == Some(it.cluster.me))
        });
        let Some(process) = fastrand::choice(nodes) else { return false };
        let call = process.spawn(Rc::clone(self).call(Rc::clone(&process), group, step));
        matches!(timeout(PATIENCE, call).await, Ok(Ok(true)))
    }

    async fn call(self: Rc<Self>, process: Rc<Process>, group: usize, step: Step) -> bool {
        let (called, place) = (self.next().into(), (process.cluster.me.0, self.started.elapsed()));
        let blind = Step { writes: step.writes.clone(), ..Step::default() };
        let index = self.history.borrow().len();
        self.history.borrow_mut().push(Event {
            group,
            step: blind,
            called,
            outcome: Outcome::Unknown,
            place,
        });
        let worker = &process.workers[fastrand::usize(..process.workers.len())];
        let reads = perform(process.namespace().unwrap(), worker, self.keys[group], &step).await;
        let event = &mut self.history.borrow_mut()[index];
        debug!(group, ?step, ?reads);
        match reads {
            Ok(reads) => {
                (event.step.reads, event.outcome) = (reads, Outcome::Done(self.next().into()))
            }
            Err(Error::OutcomeUnknown) => {}
            Err(Error::NotMaster | Error::TooFewCopies | Error::WritesStopped) => {
                event.outcome = Outcome::Refused
            }
            Err(error) => panic!("{error}"),
        }
        matches!(event.outcome, Outcome::Done(_))
    }
}

async fn perform(
    namespace: &Namespace,
    worker: &Worker,
    keys: [u32; GROUP_KEYS],
    step: &Step,
) -> Result<Vec<(usize, Value)>, Error> {
    if let Some(key) = step.lone_read() {
        return Ok(vec![(key, decode(namespace.read(worker, &digest(keys[key])).await?))]);
    }
    let used = step.reads.iter().map(|it| it.0).chain(step.writes.iter().map(|it| it.0));
    let digests: Vec<_> = used.map(|key| digest(keys[key])).collect();
    let transaction = namespace.transact(worker, &digests, WhenHot::Wait, async |transaction| {
        let mut reads = Vec::new();
        for (key, _) in &step.reads {
            reads.push((*key, decode(transaction.read(&digest(keys[*key])).await?)));
        }
        for &(key, write) in &step.writes {
            let (key, mut value) = (keys[key], Vec::new());
            if let Write::Append(_) = write {
                value = decode(transaction.read(&digest(key)).await?);
            }
            write.apply(&mut value);
            match write {
                Write::Delete => transaction.delete(digest(key)),
                _ => transaction.put(encode(key, &value, namespace.now_ms())),
            }
        }
        Ok(reads)
    });
    transaction.await
}

fn encode(key: u32, value: &Value, now_ms: u64) -> OwnedRecord {
    let mut bytes = postcard::to_allocvec(value).unwrap();
    // Some are torn across sectors.
    bytes.resize(bytes.len() + if fastrand::u8(..10) == 0 { 6000 } else { 100 }, 0);
    record(key, &bytes, key.is_multiple_of(4).then_some(now_ms + LIFETIME_MS))
}

fn decode(loaded: Option<Loaded>) -> Value {
    loaded.map_or_else(Vec::new, |it| value_of(it.record().value))
}

pub fn value_of(bytes: &[u8]) -> Value {
    postcard::from_bytes(bytes).unwrap()
}
