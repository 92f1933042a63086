//! A replica's end of one connection from a master.

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use bytes::BytesMut;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{Mutex, mpsc};

use super::Replicated;
use super::compare::{SLICE_RECORDS, Version};
use super::doubts::Doubts;
use super::mend::is_readable;
use super::shard::{Following, Role, Shard};
use super::span::Point;
use super::throttle::Direction;
use super::wire::{Answer, Item, Order, Query, Reply, Word};
use crate::cluster::fabric::Channel;
use crate::cluster::map::Standing;
use crate::engine::{Error, Worker};
use crate::record::{OwnedRecord, PAGE_SET, RecordWriter};
use crate::storage::{Commit, Ticket};

/// Keeps the answer to an opening within the longest message.
const MOST_DOUBTS: usize = 4 << 20;
/// An anchor that was queued longer ago may renew a collection whose pages this node has let go.
/// Refusing it has them compared.
const LATEST_ANCHOR_MS: u64 = 6000;
const LISTED_BYTES: usize = 4 << 20;

/// Its queues are bounded by the master, which has few frames and queries in flight.
struct Follower<'a> {
    namespace: &'a Replicated,
    worker: &'a Worker,
    channel: Channel,
    sending: Mutex<()>,
    number: u64,
    /// Of the last records that it stored. The next go after them, so a crash leaves a prefix.
    latest: RefCell<Option<Ticket>>,
    /// A shard has been opened whose earlier writes may be in another stream.
    needs_flush: Cell<bool>,
}

impl Replicated {
    /// Follows a master until the connection ends.
    pub async fn serve_master(&self, worker: &Worker, channel: Channel) -> io::Result<()> {
        let (number, (sending, latest, needs_flush)) =
            (self.serial.fetch_add(1, SeqCst), Default::default());
        let follower =
            Follower { namespace: self, worker, channel, sending, number, latest, needs_flush };
        let ((frames, to_store), (queries, to_answer)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        tokio::select! {
            biased;
            ended = follower.read(frames, queries) => ended,
            ended = follower.acknowledge(to_store) => ended,
            ended = follower.answer_all(to_answer) => ended,
            ended = follower.report_losses() => ended,
        }
    }
}

impl Follower<'_> {
    async fn read(
        &self,
        frames: mpsc::UnboundedSender<Option<Ticket>>,
        queries: mpsc::UnboundedSender<(u32, Result<Answer, Query>)>,
    ) -> io::Result<()> {
        let (mut input, mut records, mut queued_ms) = (BytesMut::new(), Vec::new(), 0);
        while self.channel.receive(&mut input).await? {
            while let Some(item) = Item::take(&mut input)? {
                let order = match item {
                    Item::Record(record) => {
                        records.push(record);
                        continue;
                    }
                    Item::Order(order) => *order,
                };
                if !records.is_empty() {
                    self.store(&mut records, queued_ms).await.map_err(io::Error::other)?;
                }
                match order {
                    Order::End => drop(frames.send(self.latest.borrow().clone())),
                    Order::Ask(number, Query::Open { shard, version, session }) => {
                        let answer = self
                            .open(shard.into(), version, session)
                            .map_or(Answer::Refused, Answer::Opened);
                        drop(queries.send((number, Ok(answer))));
                    }
                    Order::Ask(number, query) => {
                        self.flush_earlier().await.map_err(io::Error::other)?;
                        drop(queries.send((number, Err(query))));
                    }
                    Order::Begin { queued_ms: ms } => queued_ms = ms,
                    Order::In(shard, word) => self.heed(shard.into(), word),
                }
            }
        }
        Ok(())
    }

    async fn flush_earlier(&self) -> Result<(), Error> {
        if self.needs_flush.take() { self.namespace.store.flush_accepted().await } else { Ok(()) }
    }

    /// Stores whole commits, unless a shard's session is no longer on this connection.
    async fn store(&self, records: &mut Vec<OwnedRecord>, queued_ms: u64) -> Result<(), Error> {
        self.flush_earlier().await?;
        let after = self.latest.borrow().iter().cloned().collect();
        let commit = Commit {
            records: records.iter().cloned().collect(),
            after,
            is_copy: true,
            ..Commit::default()
        };
        let gate = |stage: &mut dyn FnMut()| {
            let is_anchor =
                |it: &OwnedRecord| it.digest().is_anchor() && it.record().header.set == PAGE_SET;
            let is_late = self.namespace.store.now_ms() > queued_ms + LATEST_ANCHOR_MS
                && records.iter().any(is_anchor);
            let mut parts = self.namespace.lock_parts(records);
            if is_late || !parts.iter_mut().all(|part| self.following(&mut part.shard).is_some()) {
                return Err(Error::NotMaster);
            }
            for part in &mut parts {
                part.records.iter().for_each(|it| part.shard.ledger.note(Point::of(&it.digest())));
            }
            stage();
            Ok(())
        };
        let ticket = self.namespace.store.append(self.worker.number, commit, gate).await?;
        self.latest.replace(Some(ticket));
        records.clear();
        Ok(())
    }

    fn following<'s>(&self, shard: &'s mut Shard) -> Option<&'s mut Following> {
        let Role::Replica(following) = &mut shard.role else { return None };
        Some(following).filter(|it| it.connection == self.number)
    }

    /// The master must have the same word on the shard, or it might trust a disk that is not the
    /// one it knew.
    fn open(&self, number: usize, version: u64, session: u64) -> Option<Doubts> {
        let (namespace, partitions) = (self.namespace, self.namespace.partitions_of(number));
        let shard = &mut *namespace.shards.get(number)?.lock();
        let entry = shard.listing?;
        let standing = entry.standing?;
        // The opening may have been held up on a connection that the master has since replaced.
        if (entry.version, entry.master) != (version, self.channel.peer())
            || shard.last_session >= (entry.epoch, session)
        {
            return None;
        }
        shard.last_session = (entry.epoch, session);
        let following = Following { epoch: entry.epoch, connection: self.number, is_mended: false };
        namespace.change_role(number, shard, Role::Replica(following));
        partitions.clone().for_each(|partition| namespace.store.keep_orphans(partition, true));
        if standing == Standing::Joining {
            shard.ledger.doubts = Doubts::whole(partitions);
        }
        self.needs_flush.set(true);
        Some(shard.ledger.doubts.clone().coarsened(MOST_DOUBTS))
    }

    /// A word in a session that has ended is of no account.
    fn heed(&self, number: usize, word: Word) {
        let namespace = self.namespace;
        let Some(shard) = namespace.shards.get(number) else { return };
        let shard = &mut *shard.lock();
        let Some(following) = self.following(shard) else { return };
        match word {
            Word::Mended => {
                following.is_mended = true;
                namespace
                    .partitions_of(number)
                    .for_each(|it| namespace.store.keep_orphans(it, false));
            }
            Word::Copied { bytes } => {
                namespace.local.tallies.received_bytes.fetch_add(bytes, Relaxed);
                shard.ledger.unsettle(&namespace.store);
            }
            Word::Turn { is_missed } => shard.ledger.turn(is_missed, &namespace.store),
            Word::Forget => shard.ledger.doubts = Doubts::default(),
            Word::Close => namespace.stand_by(number, shard),
        }
    }

    async fn acknowledge(
        &self,
        mut frames: mpsc::UnboundedReceiver<Option<Ticket>>,
    ) -> io::Result<()> {
        while let Some(ticket) = frames.recv().await {
            if let Some(ticket) = ticket {
                self.namespace.store.flush_now(&ticket).await.map_err(io::Error::other)?;
            }
            self.reply(Reply::Stored).await?;
        }
        Ok(())
    }

    async fn answer_all(
        &self,
        mut queries: mpsc::UnboundedReceiver<(u32, Result<Answer, Query>)>,
    ) -> io::Result<()> {
        let mut answering = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some(sent) = answering.next() => sent?,
                Some((number, query)) = queries.recv() => answering.push(async move {
                    let answer = match query {
                        Ok(answer) => answer,
                        Err(query) => self.answer(query).await.unwrap_or(Answer::Refused),
                    };
                    self.reply(Reply::To(number, answer)).await
                }),
                else => return Ok(()),
            }
        }
    }

    async fn answer(&self, query: Query) -> Option<Answer> {
        let (namespace, store, disk) = (self.namespace, &self.namespace.store, &self.worker.disk);
        match query {
            Query::List { mut slice, toll } => {
                // The index is to show all that the master sent before it asked.
                let latest = self.latest.borrow().clone();
                if let Some(ticket) = latest {
                    store.flush_now(&ticket).await.ok()?;
                }
                if let Some((cause, bytes)) = toll {
                    namespace.local.throttle(cause).take(Direction::In, bytes).await;
                }
                let (mut digests, mut bytes) = (Vec::new(), 0);
                slice.list(store, |listed| {
                    let has_room = digests.len() < 2 * SLICE_RECORDS && bytes < LISTED_BYTES;
                    digests.extend(has_room.then_some(listed.digest));
                    bytes += listed.bytes;
                    has_room
                });
                let is_all_new = digests.is_empty() && toll.is_some_and(|(_, bytes)| bytes > 0);
                if is_all_new && namespace.is_full() {
                    return None;
                }
                let versions = Version::read_all(store, disk, &digests).await;
                Some(Answer::Listed(
                    versions.iter().filter_map(Version::entry).collect(),
                    slice.until,
                ))
            }
            Query::Fetch(digest) => {
                let record = Version::read(store, disk, digest).await.record.ok()?;
                self.following(
                    &mut namespace.shards[namespace.shard_of(digest.partition())].lock(),
                )?;
                let record = record.unwrap_or_else(|| RecordWriter::tombstone(digest, None));
                is_readable(&record).then(|| Answer::Fetched(record.bytes().to_vec()))
            }
            Query::Open { .. } => None,
        }
    }

    /// Tells the master of each loss in a shard that it has mended.
    async fn report_losses(&self) -> io::Result<()> {
        let namespace = self.namespace;
        let is_mended = |shard: usize| {
            self.following(&mut namespace.shards[shard].lock()).is_some_and(|it| it.is_mended)
        };
        namespace
            .watch_losses(is_mended, async |prefix| self.reply(Reply::Lost(prefix)).await)
            .await
    }

    async fn reply(&self, reply: Reply) -> io::Result<()> {
        let _turn = self.sending.lock().await;
        self.channel.send_message(&reply).await
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        for (number, shard) in self.namespace.shards.iter().enumerate() {
            let shard = &mut *shard.lock();
            if self.following(shard).is_some() {
                self.namespace.stand_by(number, shard);
            }
        }
    }
}
