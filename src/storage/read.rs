//! The read path: an index lookup, then at most one device read.

use std::sync::atomic::Ordering::Relaxed;

use tracing::error;

use super::index::{ExpiryClass, Meta};
use super::partition::{Found, View, Whereabouts};
use super::{Error, Store};
use crate::io::{Buffer, Disk};
use crate::record::{Digest, OwnedRecord, Record};

/// A live record whose checksum has been verified.
pub struct Loaded(Source);

enum Source {
    Device { buffer: Buffer, start: usize },
    Memory(OwnedRecord),
}

impl Loaded {
    /// Its fields.
    pub fn record(&self) -> Record<'_> {
        match &self.0 {
            Source::Device { buffer, start } => Record::reread(&buffer[*start..]),
            Source::Memory(record) => record.record(),
        }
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

impl Store {
    /// Looks a key up in memory.
    pub fn find(&self, digest: &Digest, view: View) -> Found {
        self.partitions[digest.partition()].lock().find(digest, view)
    }

    /// The record that a lookup of `digest` found, unless it is deleted or has expired.
    pub async fn load(
        &self,
        disk: &Disk,
        digest: &Digest,
        found: &Found,
    ) -> Result<Option<Loaded>, Error> {
        let (source, expires_ms) = match &found.0 {
            Whereabouts::Absent => return Ok(None),
            Whereabouts::Lost => {
                self.tallies.damaged_reads.fetch_add(1, Relaxed);
                return Err(Error::Damaged);
            }
            Whereabouts::Unpublished(owned, _) => match owned.record() {
                record if record.is_tombstone() => return Ok(None),
                record => (Source::Memory(owned.clone()), record.header.expires_ms),
            },
            Whereabouts::Stored(meta) if self.has_expired(meta) == Some(true) => return Ok(None),
            Whereabouts::Stored(meta) => self.fetch(disk, digest, meta).await?,
        };
        Ok(expires_ms.is_none_or(|expires_ms| self.now_ms() < expires_ms).then_some(Loaded(source)))
    }

    /// Like [`load`](Self::load), but reads the device only for a record that is about to expire.
    pub async fn summarize(
        &self,
        disk: &Disk,
        digest: &Digest,
        found: &Found,
    ) -> Result<Option<Summary<'_>>, Error> {
        if let Whereabouts::Stored(meta) = &found.0
            && self.has_expired(meta) == Some(false)
        {
            let Meta { generation, has_key, set, expiry, .. } = *meta;
            let (expires, set) = (expiry != ExpiryClass::NEVER, self.sets.name(set));
            return Ok(Some(Summary { generation, has_key, expires, set }));
        }
        Ok(self.load(disk, digest, found).await?.map(|loaded| {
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

    fn has_expired(&self, meta: &Meta) -> Option<bool> {
        if meta.expiry == ExpiryClass::NEVER {
            return Some(false);
        }
        meta.expiry.has_passed(self.blocks.expiry_base_ms(meta), self.now_ms())
    }

    /// Reads and verifies a record. Returns it with its expiry time.
    async fn fetch(
        &self,
        disk: &Disk,
        digest: &Digest,
        meta: &Meta,
    ) -> Result<(Source, Option<u64>), Error> {
        let (block, offset) = self.blocks.resolve(meta);
        let (device, block_start) = self.blocks.place(block);
        let (offset, unit) = (offset as usize, device.read_unit());
        let start = offset % unit;
        let end = (offset + meta.length.bytes()).min(self.blocks.block_bytes() as usize);
        let (at, length) = (offset - start, (start + end - offset).next_multiple_of(unit));
        let byte = block_start + offset as u64;
        let buffer = disk.read(device, block_start + at as u64, length).await.map_err(|error| {
            error!(device = ?device.path(), byte, ?digest, %error, "cannot read a record");
            Error::ReadFailed
        })?;
        match Record::parse(&buffer[start..]).map(|record| record.header) {
            Ok(header) if (header.digest, header.generation) == (*digest, meta.generation) => {
                let expires_ms = header.expires_ms;
                Ok((Source::Device { buffer, start }, expires_ms))
            }
            _ => {
                self.tallies.damaged_reads.fetch_add(1, Relaxed);
                error!(device = ?device.path(), byte, ?digest, "a record is damaged");
                Err(Error::Damaged)
            }
        }
    }
}
