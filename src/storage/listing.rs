//! The index as a list of records, for scans.

use super::index::ExpiryClass;
use super::walk::Bookmark;
use super::{Error, SetUsage, Store, Summary};
use crate::record::Digest;

/// A durable record as the index has it. It may have expired.
#[derive(Clone, Copy, Debug)]
pub struct Listed<'a> {
    /// Its name.
    pub digest: Digest,
    /// What the index says of it.
    pub summary: Summary<'a>,
    /// It does not expire before this.
    pub earliest_expiry_ms: u64,
    /// Its length, rounded up by less than 5%.
    pub bytes: usize,
    /// Where it lies, which tells it from other versions.
    pub address: u64,
}

impl Store {
    /// Shows `visit` up to `limit` records of the partition of `from`, starting there. They are in
    /// the order of their digests from the third byte on. Returns where to go on, if there are more.
    ///
    /// `visit` runs with the partition locked.
    pub fn list<'a>(
        &'a self,
        from: Digest,
        limit: usize,
        mut visit: impl FnMut(Listed<'a>),
    ) -> Option<Digest> {
        let number = from.partition();
        let next = Bookmark(from).read(&self.partitions[number].lock(), limit, |entry| {
            let meta = entry.meta();
            let earliest_expiry_ms = match meta.expiry {
                ExpiryClass::NEVER => u64::MAX,
                class => class.earliest_ms(self.blocks.of(&meta).expiry_base_ms()),
            };
            let (digest, summary) = (entry.digest(number), self.summary_of(&meta));
            visit(Listed {
                digest,
                summary,
                earliest_expiry_ms,
                bytes: meta.length.bytes(),
                address: meta.address,
            });
        });
        next.map(|bookmark| bookmark.0)
    }

    /// The records of a partition that are not pages, in a namespace that may have pages.
    pub fn keys_in(&self, partition: usize) -> SetUsage {
        self.partitions[partition].lock().index().keys()
    }

    /// Waits until the index has every commit accepted so far.
    pub async fn flush_accepted(&self) -> Result<(), Error> {
        let tickets: Vec<_> = self.streams.iter().filter_map(|it| it.latest_ticket()).collect();
        futures_util::future::try_join_all(tickets.iter().map(|it| self.flush_now(it))).await?;
        Ok(())
    }
}
