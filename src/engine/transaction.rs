//! What the body of a transaction on known keys works with.

use smallvec::SmallVec;

use super::{Error, Found, Loaded, OpenTransaction, Summary};
use crate::record::{Digest, OwnedRecord};

/// Locked keys as they were when it began, and the writes to them that it will commit.
///
/// Its methods panic if given a key that it did not lock. Each key may be written once.
pub struct Transaction<'a> {
    open: &'a OpenTransaction<'a>,
    /// Sorted by digest.
    keys: SmallVec<[(Digest, Found); 1]>,
}

impl<'a> Transaction<'a> {
    /// `digests` must be sorted and locked.
    pub(super) fn new(open: &'a OpenTransaction<'a>, digests: &[Digest]) -> Self {
        Self { open, keys: digests.iter().map(|digest| (*digest, open.find(digest))).collect() }
    }

    /// The record under a key, unless there is none or it has expired.
    pub async fn read(&self, digest: &Digest) -> Result<Option<Loaded>, Error> {
        self.open.load(digest, self.found(digest)).await
    }

    /// Like [`read`](Self::read), but nearly always without going to a device.
    pub async fn summary(&self, digest: &Digest) -> Result<Option<Summary<'a>>, Error> {
        self.open.summarize(digest, self.found(digest)).await
    }

    /// Stores a record under its digest, on commit.
    pub fn put(&mut self, record: OwnedRecord) {
        let found = self.found(&record.digest());
        self.open.put(record, found);
    }

    /// Deletes the record under a key, on commit.
    pub fn delete(&mut self, digest: Digest) {
        self.open.delete(digest, self.found(&digest));
    }

    fn found(&self, digest: &Digest) -> &Found {
        let position = self.keys.binary_search_by_key(digest, |(digest, _)| *digest);
        &self.keys[position.expect("a transaction uses only the keys that it locked")].1
    }
}
