//! A master's end of one connection to a replica: a queue that any thread adds to, in frames.
//!
//! Nothing is ever sent twice. When a link breaks, its shards are compared over a new one.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::BytesMut;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::local::Tallies;
use super::wire::{Answer, Item, Order, Query, Reply, Word};
use crate::cluster::fabric::{Channel, put_message};
use crate::cluster::lease::Lease;
use crate::cluster::map::NodeId;
use crate::engine::Receipt;
use crate::record::OwnedRecord;

/// One is flushed while the next is on its way. What comes meanwhile makes a longer third.
const FRAMES_IN_FLIGHT: usize = 2;
/// Writers wait while a frame that has not been sent is this long.
const CONGESTED_BYTES: usize = 8 << 20;
const SEND_BYTES: usize = 256 << 10;
/// A replica that stores less than this in a second counts as stuck.
const SLOWEST_BYTES: usize = 8 << 20;

pub struct Link {
    pub peer: NodeId,
    pub lease: Lease,
    congestion: Arc<Congestion>,
    queue: Mutex<Queue>,
    bell: Notify,
}

#[derive(Default)]
struct Queue {
    items: Vec<Item>,
    open: Frame,
    /// When the open frame got its first item.
    wanted_since: Option<Instant>,
    asked: BTreeMap<u32, oneshot::Sender<Answer>>,
    next_query: u32,
    is_broken: bool,
}

#[derive(Default)]
pub struct Frame {
    pub receipt: Receipt,
    /// The shards that it has commits of, each with its epoch.
    pub shards: Vec<(u16, u64)>,
    bytes: usize,
}

/// The frames that have been sent and not yet stored, each with when it came first in line.
#[derive(Default)]
pub struct Flight(RefCell<VecDeque<(Frame, Instant)>>);

/// How many of a namespace's links are not keeping up.
#[derive(Default)]
pub struct Congestion {
    links: AtomicUsize,
    relief: Notify,
}

impl Congestion {
    pub fn is_on(&self) -> bool {
        self.links.load(SeqCst) > 0
    }

    pub async fn ended(&self) {
        while let relief = self.relief.notified()
            && self.is_on()
        {
            relief.await;
        }
    }
}

impl Link {
    pub fn new(peer: NodeId, lease: Lease, congestion: Arc<Congestion>) -> Self {
        Self { peer, lease, congestion, queue: Mutex::default(), bell: Notify::new() }
    }

    /// Queues records that the replica is to store together. `commit` is their shard and epoch, if
    /// a client waits for them.
    pub fn send<'a>(
        &self,
        records: impl IntoIterator<Item = &'a OwnedRecord>,
        commit: Option<(u16, u64)>,
    ) -> Receipt {
        self.add(|queue| {
            let was_congested = queue.open.bytes >= CONGESTED_BYTES;
            for record in records {
                queue.open.bytes += record.bytes().len();
                queue.items.push(Item::Record(record.clone()));
            }
            if queue.open.bytes >= CONGESTED_BYTES && !was_congested {
                self.congestion.links.fetch_add(1, SeqCst);
            }
            let shards = &mut queue.open.shards;
            shards.extend(commit.filter(|it| shards.last() != Some(it)));
            queue.open.receipt.clone()
        })
    }

    /// Queues records that mend the replica, which it is to store together.
    pub fn copy(&self, shard: usize, records: &[OwnedRecord], tallies: &Tallies) -> Receipt {
        let bytes = records.iter().map(|it| it.bytes().len() as u64).sum();
        tallies.sent_bytes.fetch_add(bytes, SeqCst);
        self.send(records, None);
        self.tell(shard, Word::Copied { bytes })
    }

    /// The receipt is for all that has been queued so far.
    pub fn tell(&self, shard: usize, word: Word) -> Receipt {
        self.add(|queue| {
            queue.items.push(Item::Order(Order::In(shard as u16, word).into()));
            queue.open.receipt.clone()
        })
    }

    /// Queues a query at once. The answer is `None` if the link breaks first.
    pub fn ask(&self, query: Query) -> impl Future<Output = Option<Answer>> + use<> {
        let (sender, answer) = oneshot::channel();
        self.add(|queue| {
            queue.next_query = queue.next_query.wrapping_add(1);
            queue.asked.insert(queue.next_query, sender);
            queue.items.push(Item::Order(Order::Ask(queue.next_query, query).into()));
        });
        async { answer.await.ok() }
    }

    fn add<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = self.queue.lock();
        let outcome = change(&mut queue);
        let was_wanted = queue.wanted_since.is_some();
        queue.wanted_since.get_or_insert_with(Instant::now);
        if queue.is_broken {
            drop(queue);
            self.wind_up(Flight::default()).iter().for_each(|frame| frame.receipt.resolve(false));
        } else if !was_wanted {
            drop(queue);
            self.bell.notify_one();
        }
        outcome
    }

    /// Swaps the open frame's items into `items`, which is empty.
    fn seal(&self, items: &mut Vec<Item>) -> Option<(Frame, Instant)> {
        let queue = &mut *self.queue.lock();
        let since = queue.wanted_since.take()?;
        if queue.open.bytes >= CONGESTED_BYTES {
            self.congestion.links.fetch_sub(1, SeqCst);
            self.congestion.relief.notify_waiters();
        }
        std::mem::swap(items, &mut queue.items);
        let shards = Vec::with_capacity(queue.open.shards.len());
        Some((std::mem::replace(&mut queue.open, Frame { shards, ..Frame::default() }), since))
    }

    pub async fn write(
        &self,
        channel: &Channel,
        flight: &Flight,
        now_ms: impl Fn() -> u64,
    ) -> io::Result<()> {
        let (mut items, mut output) = (Vec::new(), Vec::new());
        loop {
            let has_room = flight.0.borrow().len() < FRAMES_IN_FLIGHT;
            let Some((frame, since)) = has_room.then(|| self.seal(&mut items)).flatten() else {
                self.bell.notified().await;
                continue;
            };
            output.reserve(frame.bytes.min(SEND_BYTES) + 4 * items.len() + 32);
            let queued_ms = now_ms() - since.elapsed().as_millis() as u64;
            put_message(&mut output, &Order::Begin { queued_ms });
            flight.0.borrow_mut().push_back((frame, Instant::now()));
            for item in items.drain(..) {
                item.put(&mut output);
                if output.len() >= SEND_BYTES {
                    channel.send(&mut output).await?;
                }
            }
            put_message(&mut output, &Order::End);
            channel.send(&mut output).await?;
        }
    }

    /// `lost` is told of the replica's damage.
    pub async fn read(
        &self,
        channel: &Channel,
        flight: &Flight,
        lost: impl Fn(u32),
    ) -> io::Result<()> {
        let mut input = BytesMut::new();
        loop {
            match channel.receive_message(&mut input).await? {
                Reply::Stored => {
                    let frames = &mut *flight.0.borrow_mut();
                    let (frame, _) = frames.pop_front().ok_or(io::ErrorKind::InvalidData)?;
                    frame.receipt.resolve(true);
                    frames.iter_mut().for_each(|(_, since)| *since = Instant::now());
                    self.bell.notify_one();
                }
                Reply::To(number, answer) => {
                    let asker = self.queue.lock().asked.remove(&number);
                    // Whoever asked may have been cancelled.
                    drop(asker.map(|asker| asker.send(answer)));
                }
                Reply::Lost(prefix) => lost(prefix),
            }
        }
    }

    /// Ends the queries, and returns the frames whose fate is open. What is added later fails.
    pub fn wind_up(&self, flight: Flight) -> Vec<Frame> {
        let mut queue = self.queue.lock();
        queue.is_broken = true;
        queue.asked.clear();
        drop(queue);
        let frames = flight.0.into_inner().into_iter().chain(self.seal(&mut Vec::new()));
        frames.map(|(frame, _)| frame).collect()
    }
}

impl Flight {
    /// Whether a frame has waited for longer than `patience`, and than its size explains.
    pub fn is_stuck(&self, patience: Duration) -> bool {
        self.0.borrow().front().is_some_and(|(frame, since)| {
            since.elapsed() > patience + Duration::from_secs((frame.bytes / SLOWEST_BYTES) as u64)
        })
    }
}
