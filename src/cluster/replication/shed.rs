//! Deleting a shard that has moved to other nodes.
//!
//! Each record gets a tombstone, like any other that is deleted. What a crash leaves is never
//! served, and is compared whole if the shard should come back.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::sleep;

use super::doubts::Doubts;
use super::lane::Lane;
use super::shard::Role;
use super::span::{Slice, Span};
use crate::engine::Error;
use crate::record::RecordWriter;
use crate::storage::Commit;

const SLICE_RECORDS: usize = 256;
/// Between slices, unless the room is needed.
const REST: Duration = Duration::from_millis(2);
const RETRY_AFTER: Duration = Duration::from_secs(1);

impl Lane {
    pub async fn shed(self: Rc<Self>, number: usize) {
        let _turn = self.shedding.acquire().await;
        while self.delete_all(number).await == Err(Error::Full) {
            sleep(RETRY_AFTER).await;
        }
    }

    async fn delete_all(&self, number: usize) -> Result<(), Error> {
        let (namespace, store) = (&self.namespace, &self.namespace.store);
        let mut slice = Slice::of(vec![Span::partitions(namespace.partitions_of(number))]);
        let gate = |stage: &mut dyn FnMut()| {
            let shard = &mut *namespace.shards[number].lock();
            matches!(shard.role, Role::Surplus(_)).then(stage).ok_or(Error::NotMaster)?;
            // If it is listed again, that will be as joining.
            shard.ledger.doubts = Doubts::default();
            Ok(())
        };
        gate(&mut || ())?;
        store.flush_accepted().await?;
        while !slice.spans.is_empty() {
            let mut commit = Commit::default();
            slice.list(store, |listed| {
                let has_room = commit.records.len() < SLICE_RECORDS;
                commit
                    .records
                    .extend(has_room.then(|| RecordWriter::tombstone(listed.digest, None)));
                has_room
            });
            slice.advance();
            if !commit.records.is_empty() {
                store.flush_now(&store.append(self.worker.number, commit, gate).await?).await?;
                if !store.is_short_of_room() {
                    sleep(REST).await;
                }
            }
        }
        Ok(())
    }
}
