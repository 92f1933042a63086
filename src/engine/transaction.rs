//! What the body of a transaction works with.

use smallvec::SmallVec;

use super::loaded::Loader;
use super::{Error, Loaded, Summary};
use crate::io::Disk;
use crate::record::{Digest, OwnedRecord, RecordWriter};
use crate::storage::{Commit, Found, Store, View};

/// Locked keys as they were when it began, and the writes to them that it will commit.
///
/// Its methods panic if given a key that it did not lock.
pub struct Transaction<'a> {
    store: &'a Store,
    loader: &'a Loader,
    disk: &'a Disk,
    /// Sorted by digest.
    keys: SmallVec<[Key; 1]>,
    commit: Commit,
}

struct Key {
    digest: Digest,
    found: Found,
    was_put: bool,
}

impl<'a> Transaction<'a> {
    /// `digests` must be sorted and locked.
    pub(super) fn begin(
        store: &'a Store,
        loader: &'a Loader,
        disk: &'a Disk,
        digests: &[Digest],
    ) -> Self {
        let keys: SmallVec<[_; 1]> = digests
            .iter()
            .map(|&digest| Key { digest, found: store.find(&digest, View::Latest), was_put: false })
            .collect();
        let after = keys.iter().filter_map(|key| key.found.ticket()).cloned();
        let commit = Commit { after: after.collect(), ..Commit::default() };
        Self { store, loader, disk, keys, commit }
    }

    /// The record under a key, unless there is none or it has expired.
    pub async fn read(&self, digest: &Digest) -> Result<Option<Loaded>, Error> {
        self.loader
            .load(self.store, self.disk, digest, &self.keys[self.position(digest)].found)
            .await
    }

    /// Like [`read`](Self::read), but nearly always without going to a device.
    pub async fn summary(&self, digest: &Digest) -> Result<Option<Summary<'a>>, Error> {
        self.store.summarize(self.disk, digest, &self.keys[self.position(digest)].found).await
    }

    /// Stores a record under its digest, on commit.
    pub fn put(&mut self, record: OwnedRecord) {
        let record = self.as_stored(record);
        let position = self.position(&record.record().header.digest);
        let key = &mut self.keys[position];
        key.was_put = true;
        self.commit.grows |= record.bytes().len() > key.found.bytes();
        self.commit.adds_key |= key.found.bytes() == 0;
        self.commit.records.push(record);
    }

    /// Deletes the record under a key, on commit.
    pub fn delete(&mut self, digest: Digest) {
        let key = &self.keys[self.position(&digest)];
        if key.was_put || !key.found.is_absent() {
            self.commit.records.push(RecordWriter::tombstone(digest, None));
        }
    }

    pub(super) fn into_commit(self) -> Commit {
        self.commit
    }

    fn as_stored(&self, plain: OwnedRecord) -> OwnedRecord {
        let config = self.store.config();
        // One over the limit stays plain, so that the store refuses it.
        let codec = config.compression.filter(|_| plain.bytes().len() <= config.max_record_size);
        codec.and_then(|codec| plain.record().compressed(codec)).unwrap_or(plain)
    }

    fn position(&self, digest: &Digest) -> usize {
        let position = self.keys.binary_search_by_key(digest, |key| key.digest);
        position.expect("a transaction uses only the keys that it locked")
    }
}
