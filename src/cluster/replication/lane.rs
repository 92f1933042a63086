//! One worker's share of a namespace's shards, with its links to their replicas.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::Replicated;
use super::link::{Flight, Frame, Link};
use super::mend::Errand;
use super::session::Failure;
use super::shard::{Role, Shard};
use super::wire::Word;
use crate::cluster::fabric::Purpose;
use crate::cluster::map::NodeId;
use crate::engine::Worker;

/// How often a shard that waits for something is looked at.
pub const GLANCE: Duration = Duration::from_millis(20);
/// Writes stay in doubt for one to two of these, so a failover has that many to compare.
const BETWEEN_TURNS: Duration = Duration::from_millis(200);
/// A replica whose node answers heartbeats gets this many failure timeouts to store a frame.
const STUCK_TIMEOUTS: u32 = 4;
/// Writers whose link broke wait this many for their shards to agree again.
const SETTLING_TIMEOUTS: u32 = 8;
const COPIES_AT_ONCE: usize = 4;
/// A session with nothing to copy is only round trips, so many more of those run together.
const CATCH_UPS_AT_ONCE: usize = 64;
const MOST_ERRANDS: usize = 4096;
const SLICE_SHARDS: usize = 128;

/// How other threads reach a lane.
#[derive(Default)]
pub struct Inbox {
    shards: Mutex<BTreeSet<usize>>,
    errands: Mutex<Vec<(usize, Errand)>>,
    bell: Notify,
}

impl Inbox {
    pub fn attend_to(&self, shard: usize) {
        self.shards.lock().insert(shard);
        self.bell.notify_one();
    }
}

pub struct Lane {
    pub namespace: Arc<Replicated>,
    pub worker: Worker,
    /// Turns to copy a shard, for each [`Cause`](super::throttle::Cause).
    pub copying: [Semaphore; 2],
    /// The same for the whole of a session with a copy that is not in sync.
    pub catching_up: [Semaphore; 2],
    pub shedding: Semaphore,
    links: RefCell<BTreeMap<NodeId, Arc<Link>>>,
    /// Those that no shard owns.
    tasks: RefCell<JoinSet<()>>,
    /// The last link failed before it was connected, and the log has said so.
    is_failing: Cell<bool>,
}

impl Replicated {
    pub(super) fn inbox_of(&self, shard: usize) -> &Inbox {
        &self.inboxes[shard % self.inboxes.len()]
    }

    /// An errand that there is no room for is dropped, which tells whoever waits for it.
    pub(super) fn send_errand(&self, shard: usize, errand: Errand) {
        let inbox = self.inbox_of(shard);
        let mut errands = inbox.errands.lock();
        if errands.len() < MOST_ERRANDS && !self.store.is_stopping() {
            errands.push((shard, errand));
            inbox.bell.notify_one();
        }
    }

    /// Does a worker's share, until the store is closed or has failed.
    pub async fn run_on(self: &Arc<Self>, worker: &Worker) {
        let lane = Rc::new(Lane {
            namespace: Arc::clone(self),
            worker: Worker { number: worker.number, disk: Rc::clone(&worker.disk) },
            copying: [(); 2].map(|()| Semaphore::new(COPIES_AT_ONCE)),
            catching_up: [(); 2].map(|()| Semaphore::new(CATCH_UPS_AT_ONCE)),
            shedding: Semaphore::new(1),
            links: RefCell::default(),
            tasks: RefCell::default(),
            is_failing: Cell::new(false),
        });
        tokio::select! {
            biased;
            () = self.store.stopping() => {}
            () = lane.attend() => {}
            () = lane.turn() => {}
            () = lane.mend_own_losses() => {}
        }
        // Left running, the links end by themselves and give their writers an answer.
        lane.tasks.borrow_mut().detach_all();
        self.inboxes[worker.number].errands.lock().clear();
    }
}

impl Lane {
    fn shards(&self) -> impl Iterator<Item = (usize, &Mutex<Shard>)> {
        let all = self.namespace.shards.iter().enumerate();
        all.skip(self.worker.number).step_by(self.namespace.inboxes.len())
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        let tasks = &mut *self.tasks.borrow_mut();
        while tasks.try_join_next().is_some() {}
        tasks.spawn_local(task);
    }

    async fn attend(self: &Rc<Self>) {
        let (inbox, mut restless) = (&self.namespace.inboxes[self.worker.number], BTreeSet::new());
        let mut next_glance = tokio::time::Instant::now();
        loop {
            let mut due = std::mem::take(&mut *inbox.shards.lock());
            if next_glance.elapsed() > Duration::ZERO || due.is_empty() {
                due.append(&mut restless);
                next_glance = tokio::time::Instant::now() + GLANCE;
            }
            for (count, number) in (1..).zip(due) {
                restless.extend(self.review(number).then_some(number));
                if count % SLICE_SHARDS == 0 {
                    self.worker.disk.give_way().await;
                }
            }
            for (number, errand) in std::mem::take(&mut *inbox.errands.lock()) {
                self.spawn(Rc::clone(self).run_errand(number, errand));
            }
            match restless.is_empty() {
                true => inbox.bell.notified().await,
                false => drop(tokio::time::timeout_at(next_glance, inbox.bell.notified()).await),
            }
        }
    }

    /// Lets go of the writes that every copy in sync has, here and on the replicas.
    async fn turn(&self) {
        let store = &self.namespace.store;
        loop {
            sleep(BETWEEN_TURNS).await;
            if store.flush_accepted().await.is_err() {
                return;
            }
            for (number, shard) in self.shards() {
                let Shard { ledger, role: Role::Master(tenure), .. } = &mut *shard.lock() else {
                    continue;
                };
                if ledger.has_writes() && tenure.is_settled() {
                    let is_missed = tenure.has_lagging_copy();
                    ledger.turn(is_missed, store);
                    tenure.await_latest();
                    for session in tenure.sessions.iter_mut().filter(|it| it.is_open) {
                        session
                            .link
                            .iter()
                            .for_each(|it| drop(it.tell(number, Word::Turn { is_missed })));
                        session.has_doubts |= is_missed;
                    }
                }
            }
        }
    }

    /// The link to a node. It may still be connecting.
    pub fn link_to(self: &Rc<Self>, node: NodeId) -> Arc<Link> {
        let connect = || {
            let (lease, congestion) =
                (self.namespace.local.leases.from(node), &self.namespace.congestion);
            let link = Arc::new(Link::new(node, lease, Arc::clone(congestion)));
            self.spawn(Rc::clone(self).run_link(Arc::clone(&link)));
            link
        };
        Arc::clone(self.links.borrow_mut().entry(node).or_insert_with(connect))
    }

    async fn run_link(self: Rc<Self>, link: Arc<Link>) {
        let (namespace, local) = (&self.namespace, &self.namespace.local);
        let (flight, was_connected) = (Flight::default(), Cell::new(false));
        let converse = async {
            let purpose = Purpose::Replication { namespace: namespace.name.clone() };
            let channel =
                timeout(local.failure_timeout, local.connect(&self.worker, link.peer, purpose))
                    .await??;
            was_connected.set(true);
            let lost = |prefix| namespace.report_loss(prefix);
            tokio::try_join!(biased; link.read(&channel, &flight, lost), link.write(&channel, &flight, || namespace.store.now_ms()))
        };
        let outcome = tokio::select! {
            biased;
            ended = converse => ended.map(drop),
            reason = self.watch_link(&link, &flight) => Err(io::Error::other(reason)),
        };
        let (node, was_failing) = (link.peer, self.is_failing.replace(!was_connected.get()));
        match outcome.err().filter(|_| !namespace.store.is_stopping()) {
            Some(error) if was_connected.get() => {
                info!(namespace = namespace.name, %node, %error, "a link to a replica has ended")
            }
            Some(error) if !was_failing => {
                warn!(namespace = namespace.name, %node, %error, "cannot reach a replica")
            }
            _ => {}
        }

        self.links.borrow_mut().remove(&node);
        let failure = if was_connected.get() { Failure::Passing } else { Failure::Lasting };
        for (number, _) in self.shards() {
            self.fail_sessions(number, failure, |it| {
                it.link.as_ref().is_some_and(|it| Arc::ptr_eq(it, &link))
            });
        }
        let frames = link.wind_up(flight);
        let settling =
            futures_util::future::join_all(frames.iter().map(|frame| self.settle(frame)));
        drop(timeout(local.failure_timeout * SETTLING_TIMEOUTS, settling).await);
        frames.iter().for_each(|frame| frame.receipt.resolve(false));
    }

    /// Ends, with the reason, when a link is to be given up.
    async fn watch_link(&self, link: &Link, flight: &Flight) -> &'static str {
        let local = &self.namespace.local;
        loop {
            if timeout(local.failure_timeout / 24, self.namespace.store.stopping()).await.is_ok() {
                return "the namespace is closed";
            } else if !local.map().is_up(link.peer) || !local.hears(link.peer) {
                return "the node is silent";
            } else if flight.is_stuck(local.failure_timeout * STUCK_TIMEOUTS) {
                return "the node is not storing writes";
            }
        }
    }

    /// A frame that was lost with its link is safe once its shards agree again, in the same epochs.
    async fn settle(&self, frame: &Frame) {
        let namespace = &self.namespace;
        for (number, epoch) in &frame.shards {
            loop {
                let change = namespace.changes.notified();
                let verdict = match namespace.shards[usize::from(*number)].lock().tenure() {
                    Some(tenure)
                        if tenure.entry.epoch == *epoch && !namespace.store.is_stopping() =>
                    {
                        tenure.is_agreed().then_some(tenure.has_enough_copies)
                    }
                    _ => Some(false),
                };
                match verdict {
                    Some(true) => break,
                    Some(false) => return frame.receipt.resolve(false),
                    None => drop(timeout(GLANCE, change).await),
                }
            }
        }
        frame.receipt.resolve(true);
    }
}
