//! A record as it was written, whatever was done to store it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tracing::error;

use super::Error;
use crate::io::Disk;
use crate::record::{Digest, Record};
use crate::storage::{self, Found, Store};

/// A live record, verified and decompressed.
pub struct Loaded {
    stored: storage::Loaded,
    decompressed: Option<Vec<u8>>,
}

impl Loaded {
    /// Its fields, with the original value. [`Record::bytes`] is still the stored encoding.
    pub fn record(&self) -> Record<'_> {
        let mut record = self.stored.record();
        record.value = self.value();
        record
    }

    /// Its original value.
    pub fn value(&self) -> &[u8] {
        self.decompressed.as_deref().unwrap_or_else(|| self.stored.value())
    }
}

/// Loads a namespace's records, and counts the damage that only decompression can see.
#[derive(Default)]
pub struct Loader {
    damaged_reads: AtomicU64,
}

impl Loader {
    /// Like [`Store::load`].
    pub async fn load(
        &self,
        store: &Store,
        disk: &Disk,
        digest: &Digest,
        found: &Found,
        now_ms: impl Fn() -> u64,
    ) -> Result<Option<Loaded>, Error> {
        let Some(stored) = store.load(disk, digest, found, now_ms).await? else { return Ok(None) };
        let Ok(decompressed) = stored.record().decompress_value() else {
            self.damaged_reads.fetch_add(1, Relaxed);
            error!(namespace = store.config().name, ?digest, "a record cannot be decompressed");
            return Err(Error::Damaged);
        };
        Ok(Some(Loaded { stored, decompressed }))
    }

    pub fn damaged_reads(&self) -> u64 {
        self.damaged_reads.load(Relaxed)
    }
}
