//! Finding the keys in which a replica differs from its master, and sending it the master's.
//!
//! Commits go on meanwhile. A key that has been written since the session opened reaches the
//! replica anyway, so sending its current version too is harmless, and missing it is no loss.

use std::sync::Arc;

use futures_util::future::join_all;
use tracing::error;

use super::lane::Lane;
use super::link::Link;
use super::session::Failure;
use super::span::{Slice, Span, rank};
use super::throttle::{Cause, Direction};
use super::wire::{Answer, Entry, Query, sum_of};
use crate::engine::{Error, Found, Receipt, Replication};
use crate::io::Disk;
use crate::record::{Digest, OwnedRecord, PAGE_SET, RecordWriter};
use crate::storage::Store;

/// A slice is small enough not to hold up the commits behind it on a link.
pub const SLICE_RECORDS: usize = 128;
const SLICE_BYTES: usize = 64 << 10;

/// The replica of an open session.
pub struct Peer {
    pub shard: usize,
    pub session: u64,
    pub link: Arc<Link>,
    pub is_in_sync: bool,
}

/// The spans that are still to be compared.
pub struct Walk<I> {
    slice: Slice,
    rest: I,
}

impl<I: Iterator<Item = Span>> Walk<I> {
    pub fn new(spans: I) -> Self {
        Self { slice: Slice::default(), rest: spans }
    }
}

/// A key as this node has it, whether or not it has expired.
pub struct Version {
    pub digest: Digest,
    pub found: Found,
    pub record: Result<Option<OwnedRecord>, Error>,
}

/// What a slice's comparison found.
pub struct Differences {
    /// How many keys the master has in it.
    pub records: usize,
    /// Each with the replica's entry, if it has one.
    pub keys: Vec<(Version, Option<Entry>)>,
}

impl Version {
    pub async fn read(store: &Store, disk: &Disk, digest: Digest) -> Self {
        let found = store.peek(&digest);
        let loaded = store.load(disk, &digest, &found, || 0).await;
        Self { digest, found, record: loaded.map(|it| it.map(|it| it.record().to_shared())) }
    }

    pub async fn read_all(store: &Store, disk: &Disk, digests: &[Digest]) -> Vec<Self> {
        join_all(digests.iter().map(|digest| Self::read(store, disk, *digest))).await
    }

    /// `None` if it is absent.
    pub fn entry(&self) -> Option<Entry> {
        let record = self.record.as_ref().map(Option::as_ref).transpose()?.ok();
        let header = record.map(|it| it.record().header);
        Some(Entry {
            digest: self.digest,
            sum: record.map(|it| sum_of(it.bytes())),
            expires_ms: header.and_then(|it| it.expires_ms),
            is_page: header.is_some_and(|it| it.set == PAGE_SET),
        })
    }

    fn differs_from(&self, theirs: Option<&Entry>) -> bool {
        match theirs {
            Some(theirs) => {
                theirs.sum.is_none() || self.entry().and_then(|it| it.sum) != theirs.sum
            }
            None => !matches!(self.record, Ok(None)),
        }
    }

    /// What makes a replica like it. Damage is passed on, lest an older version show.
    pub fn replacement(&self) -> OwnedRecord {
        match &self.record {
            Ok(Some(record)) => record.clone(),
            Ok(None) => RecordWriter::tombstone(self.digest, None),
            Err(_) => RecordWriter::damaged(self.digest),
        }
    }
}

impl Lane {
    /// Compares the next slice, at the rate for `cause`. Returns `None` at the end.
    pub async fn compare(
        &self,
        peer: &Peer,
        walk: &mut Walk<impl Iterator<Item = Span>>,
        cause: Option<Cause>,
    ) -> Result<Option<Differences>, Failure> {
        let (store, Walk { slice, rest }) = (&self.namespace.store, walk);
        slice.spans.extend(rest.take(SLICE_RECORDS.saturating_sub(slice.spans.len())));
        if slice.spans.is_empty() {
            return Ok(None);
        }
        let (mut digests, mut bytes) = (Vec::new(), 0);
        slice.list(store, |listed| {
            let has_room = digests.len() < SLICE_RECORDS && bytes < SLICE_BYTES;
            if has_room {
                digests.push(listed.digest);
                bytes += listed.bytes;
            }
            has_room
        });
        if let Some(cause) = cause {
            self.namespace.local.throttle(cause).take(Direction::Out, bytes).await;
        }
        let query = Query::List { slice: slice.trimmed(), toll: cause.map(|cause| (cause, bytes)) };
        let Some(Answer::Listed(theirs, until)) = peer.link.ask(query).await else {
            return Err(Failure::Passing);
        };
        if let Some(until) = until {
            digests.retain(|digest| rank(digest) < rank(&until));
        }
        slice.until = until;
        slice.advance();

        let records = digests.len();
        digests.extend(theirs.iter().map(|entry| entry.digest));
        digests.sort_unstable_by(|a, b| rank(a).cmp(&rank(b)));
        digests.dedup();
        let mut theirs = theirs.into_iter().peekable();
        let ours = Version::read_all(store, &self.worker.disk, &digests).await.into_iter();
        let pairs = ours.map(|ours| (theirs.next_if(|it| it.digest == ours.digest), ours));
        let keys = pairs.filter(|(theirs, ours)| ours.differs_from(theirs.as_ref()));
        Ok(Some(Differences { records, keys: keys.map(|(theirs, ours)| (ours, theirs)).collect() }))
    }

    /// Sends the replica each key as it is at that instant. Returns the last receipt.
    pub async fn send_current(
        &self,
        peer: &Peer,
        differences: Differences,
    ) -> Result<Option<Receipt>, Failure> {
        let (store, tallies) = (&self.namespace.store, &self.namespace.local.tallies);
        let (mut versions, mut receipt) = (Vec::new(), None);
        for (version, theirs) in differences.keys {
            versions.extend(self.sound(peer, version, theirs).await?);
        }
        // Commits are queued and staged under the shard's lock, so none can come between.
        let mut send = |versions: Vec<Version>| {
            self.in_session(peer.shard, peer.session, |_, _, _| {
                let (current, outdated): (Vec<_>, Vec<_>) =
                    versions.into_iter().partition(|it| store.is_unchanged(&it.digest, &it.found));
                let records: Vec<_> = current.iter().map(Version::replacement).collect();
                if !records.is_empty() {
                    receipt = Some(peer.link.copy(peer.shard, &records, tallies));
                }
                outdated
            })
        };
        let mut outdated = send(versions)?;
        while let Some(Version { digest, .. }) = outdated.pop() {
            let version = Version::read(store, &self.worker.disk, digest).await;
            outdated.extend(send(Vec::from_iter(self.sound(peer, version, None).await?))?);
        }
        Ok(receipt)
    }

    /// The version to send, after trying to replace one that cannot be read. `None` if the replica's
    /// is damaged too.
    pub async fn sound(
        &self,
        peer: &Peer,
        mut version: Version,
        theirs: Option<Entry>,
    ) -> Result<Option<Version>, Failure> {
        let (namespace, digest) = (&self.namespace, version.digest);
        if version.record.is_err() && namespace.restore(digest).await {
            version = Version::read(&namespace.store, &self.worker.disk, digest).await;
        }
        let Err(error) = version.record else { return Ok(Some(version)) };
        error!(namespace = namespace.name, ?digest, %error, "no sound copy of a record can be had");
        match error {
            _ if theirs.is_some_and(|it| it.sum.is_none()) => Ok(None),
            Error::Damaged if !peer.is_in_sync => Ok(Some(version)),
            // The replica's may be the only sound one, or the device may yet give this one up.
            _ => Err(Failure::Passing),
        }
    }
}
