//! The read path: an index lookup, then the cache or one device read.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;
use tracing::error;

use super::block::Block;
use super::index::{ExpiryClass, Meta, prefetch};
use super::partition::{Found, View, Whereabouts};
use super::{Error, Store};
use crate::io::{Buffer, Disk};
use crate::record::{Digest, OwnedRecord, Record};

/// How many keys [`Store::prefetch`] is best given at a time.
pub const PREFETCHED_KEYS: usize = 16;

/// A live record whose checksum has been verified.
pub struct Loaded {
    source: Source,
    /// Where in the source its value is.
    value: Range<usize>,
}

enum Source {
    Device { buffer: Buffer, start: usize },
    Memory(OwnedRecord),
}

impl Source {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Device { buffer, start } => &buffer[*start..],
            Self::Memory(record) => record.bytes(),
        }
    }
}

impl Loaded {
    /// Its fields.
    pub fn record(&self) -> Record<'_> {
        Record::reread(self.source.bytes())
    }

    /// Its value as stored, without decoding the rest.
    pub fn value(&self) -> &[u8] {
        &self.source.bytes()[self.value.clone()]
    }
}

/// What can nearly always be said of a live record without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary<'a> {
    /// Its generation.
    pub generation: u16,
    /// Whether its user key is stored.
    pub has_key: bool,
    /// Whether it has an expiry time.
    pub expires: bool,
    /// The name of its set.
    pub set: &'a [u8],
}

/// The block was freed after the lookup, which must be made again.
struct Moved;

impl Store {
    /// Looks a key up in memory.
    pub fn find(&self, digest: &Digest, view: View) -> Found {
        let (is_use, era) = (self.tracks_use.load(Relaxed), self.blocks.era());
        let whereabouts = self.partitions[digest.partition()].lock().find(digest, view, is_use);
        Found { whereabouts, view, era }
    }

    /// Readies the CPU's cache for looking up a few keys. A lookup alone misses three times, one
    /// after another; here the keys' misses overlap.
    pub fn prefetch(&self, digests: impl Iterator<Item = Digest>) {
        let digests: SmallVec<[_; PREFETCHED_KEYS]> = digests.collect();
        if digests.len() > 1 {
            let partition = |digest: &Digest| &self.partitions[digest.partition()];
            digests.iter().for_each(|it| prefetch(partition(it)));
            digests.iter().for_each(|it| partition(it).lock().index().prefetch_leaves(it));
            digests.iter().for_each(|it| partition(it).lock().index().prefetch_entries(it));
            self.cache
                .load()
                .iter()
                .for_each(|cache| digests.iter().for_each(|it| cache.prefetch(it)));
        }
    }

    /// Whether two lookups of one key certainly found the same value.
    pub fn is_same_value(&self, earlier: &Found, later: &Found) -> bool {
        match (&earlier.whereabouts, &later.whereabouts) {
            (Whereabouts::Stored(old), Whereabouts::Stored(new)) => {
                old.address == new.address && self.blocks.of(old).freed_in() <= earlier.era
            }
            (Whereabouts::Unpublished(old, _), Whereabouts::Unpublished(new, _)) => {
                std::ptr::eq(old.bytes(), new.bytes())
            }
            _ => false,
        }
    }

    /// The record that a lookup of `digest` found, unless it is deleted or has expired by `now_ms`.
    /// If the cleaner has been by since, it is what the same lookup finds now.
    pub async fn load(
        &self,
        disk: &Disk,
        digest: &Digest,
        found: &Found,
        now_ms: impl Fn() -> u64,
    ) -> Result<Option<Loaded>, Error> {
        let mut found = Cow::Borrowed(found);
        let source = loop {
            match &found.whereabouts {
                Whereabouts::Absent => return Ok(None),
                Whereabouts::Lost => {
                    self.tallies.damaged_reads.add(1);
                    return Err(Error::Damaged);
                }
                Whereabouts::Unpublished(record, _) => {
                    break Source::Memory(record.clone());
                }
                Whereabouts::Stored(meta)
                    if self.has_expired(meta, found.era, &now_ms) == Some(true) =>
                {
                    return Ok(None);
                }
                Whereabouts::Stored(meta) => {
                    match self.fetch(disk, digest, meta, found.era).await {
                        Ok(fetched) => break fetched?,
                        Err(Moved) => found = Cow::Owned(self.find(digest, found.view)),
                    }
                }
            }
        };
        let record = Record::reread(source.bytes());
        let value = record.bytes().len() - record.value.len()..record.bytes().len();
        let has_expired = record.header.expires_ms.is_some_and(|ms| ms <= now_ms());
        Ok((!has_expired && !record.is_tombstone()).then_some(Loaded { source, value }))
    }

    /// Like [`load`](Self::load), but reads the device only for a record that is about to expire.
    pub async fn summarize(
        &self,
        disk: &Disk,
        digest: &Digest,
        found: &Found,
        now_ms: impl Fn() -> u64,
    ) -> Result<Option<Summary<'_>>, Error> {
        if let Whereabouts::Stored(meta) = &found.whereabouts
            && self.has_expired(meta, found.era, &now_ms) == Some(false)
        {
            return Ok(Some(self.summary_of(meta)));
        }
        Ok(self.load(disk, digest, found, now_ms).await?.map(|loaded| {
            let Record { header, key, .. } = loaded.record();
            let set = self.sets.id(header.set).expect("a stored record's set has a number");
            Summary {
                generation: header.generation,
                has_key: key.is_some(),
                expires: header.expires_ms.is_some(),
                set: self.sets.name(set),
            }
        }))
    }

    /// Whether a key has a value that, by what is in memory, has not expired at some time.
    pub fn surely_lives_at(&self, digest: &Digest, time_ms: u64) -> bool {
        let found = self.peek(digest);
        match &found.whereabouts {
            Whereabouts::Stored(meta) => {
                self.has_expired(meta, found.era, || time_ms) == Some(false)
            }
            Whereabouts::Unpublished(record, _) => {
                let record = record.record();
                !record.is_tombstone() && record.header.expires_ms.is_none_or(|ms| ms > time_ms)
            }
            Whereabouts::Absent | Whereabouts::Lost => false,
        }
    }

    pub(super) fn summary_of(&self, meta: &Meta) -> Summary<'_> {
        let Meta { generation, has_key, set, expiry, .. } = *meta;
        let (expires, set) = (expiry != ExpiryClass::NEVER, self.sets.name(set));
        Summary { generation, has_key, expires, set }
    }

    /// `None` if only the record can tell.
    fn has_expired(&self, meta: &Meta, era: u64, now_ms: impl Fn() -> u64) -> Option<bool> {
        let verdict = self.blocks.has_expired(meta, now_ms);
        // A block that has been reused measures expiry from another time.
        verdict
            .filter(|_| meta.expiry == ExpiryClass::NEVER || self.blocks.of(meta).freed_in() <= era)
    }

    /// Reads and verifies a record. Readers pin nothing, and instead check afterwards that the
    /// block was not freed meanwhile.
    async fn fetch(
        &self,
        disk: &Disk,
        digest: &Digest,
        meta: &Meta,
        era: u64,
    ) -> Result<Result<Source, Error>, Moved> {
        let (id, offset) = self.blocks.resolve(meta);
        let check_era = |block: &Block| Some(block.freed_in()).filter(|it| *it <= era).ok_or(Moved);
        let place = (meta.address, check_era(&self.blocks[id])?);
        if let Some(record) = self.cache.load().as_ref().and_then(|it| it.get(digest, place)) {
            return Ok(Ok(Source::Memory(record)));
        }
        let offset = offset as usize;
        let end = (offset + meta.length.bytes()).min(self.blocks.block_bytes() as usize);
        let start_reading = self.blocks.with_volume(id, |volume| {
            let unit = volume.device.read_unit();
            let (at, end) = (offset - offset % unit, end.next_multiple_of(unit));
            (offset - at, disk.read(&volume.device, volume.offset_of(id) + at as u64, end - at))
        });
        let (start, reading) = start_reading.ok_or(Moved)?;
        let read = reading.await;
        check_era(&self.blocks[id])?;

        let report = |problem: &dyn Display| {
            self.blocks.with_volume(id, |volume| {
                let byte = volume.offset_of(id) + offset as u64;
                error!(device = ?volume.device.path(), byte, ?digest, "{problem}");
            })
        };
        let buffer = match read {
            Ok(buffer) => buffer,
            Err(error) => {
                report(&format_args!("cannot read a record: {error}"));
                return Ok(Err(Error::ReadFailed));
            }
        };
        let is_expected = |record: &Record<'_>| {
            (record.header.digest, record.header.generation) == (*digest, meta.generation)
        };
        let Some(record) = Record::parse(&buffer[start..]).ok().filter(is_expected) else {
            self.tallies.damaged_reads.add(1);
            report(&"a record is damaged");
            return Ok(Err(Error::Damaged));
        };
        self.cache.load().iter().for_each(|cache| cache.offer(place, &record));
        Ok(Ok(Source::Device { buffer, start }))
    }
}
