//! What the body of a transaction works with.

use smallvec::SmallVec;

use super::{Error, Loaded, Summary};
use crate::io::Disk;
use crate::record::{Digest, OwnedRecord, RecordWriter};
use crate::storage::{Commit, Found, Store, View};

/// Locked keys as they were when it began, and the writes to them that it will commit.
///
/// Its methods panic if given a key that it did not lock.
pub struct Transaction<'a> {
    store: &'a Store,
    disk: &'a Disk,
    /// Sorted by digest.
    keys: SmallVec<[(Digest, Found); 1]>,
    commit: Commit,
}

impl<'a> Transaction<'a> {
    /// `digests` must be sorted and locked.
    pub(super) fn begin(store: &'a Store, disk: &'a Disk, digests: &[Digest]) -> Self {
        let find = |digest: &Digest| (*digest, store.find(digest, View::Latest));
        let keys: SmallVec<_> = digests.iter().map(find).collect();
        let after = keys.iter().filter_map(|(_, found): &(_, Found)| found.ticket()).cloned();
        let commit = Commit { after: after.collect(), ..Commit::default() };
        Self { store, disk, keys, commit }
    }

    /// The record under a key, unless there is none or it has expired.
    pub async fn read(&self, digest: &Digest) -> Result<Option<Loaded>, Error> {
        self.store.load(self.disk, digest, self.found(digest)).await
    }

    /// Like [`read`](Self::read), but nearly always without going to a device.
    pub async fn summary(&self, digest: &Digest) -> Result<Option<Summary<'a>>, Error> {
        self.store.summarize(self.disk, digest, self.found(digest)).await
    }

    /// Stores a record under its digest, on commit.
    pub fn put(&mut self, record: OwnedRecord) {
        let old_bytes = self.found(&record.record().header.digest).bytes();
        self.commit.grows |= record.bytes().len() > old_bytes;
        self.commit.records.push(record);
    }

    /// Deletes the record under a key, on commit.
    pub fn delete(&mut self, digest: Digest) {
        if !self.found(&digest).is_absent() || !self.commit.records.is_empty() {
            self.commit.records.push(RecordWriter::tombstone(digest, self.store.now_ms()));
        }
    }

    pub(super) fn into_commit(self) -> Commit {
        self.commit
    }

    fn found(&self, digest: &Digest) -> &Found {
        let position = self.keys.binary_search_by_key(digest, |(digest, _)| *digest);
        &self.keys[position.expect("a transaction uses only the keys that it locked")].1
    }
}
