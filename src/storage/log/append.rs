//! Admitting a commit to a stream's open batch.

use smallvec::SmallVec;

use super::batch::{Batch, Role, Staged, fits};
use super::{Stream, Ticket};
use crate::config::Durability;
use crate::record::{MAX_RECORD_BYTES, OwnedRecord};
use crate::storage::format::frame::Extent;
use crate::storage::supply::{Claim, OpenBlock, Wait};
use crate::storage::{Error, Store};

/// Writers wait while the open batch weighs this much, which paces them to the device.
const FULL_WEIGHT: usize = 4 << 20;

/// Records to be made durable all together or not at all.
///
/// The caller must keep other writers off their keys from before it looks them up until
/// [`Store::append`] returns.
#[derive(Default)]
pub struct Commit {
    /// Values and tombstones. Of two with one digest, the later counts.
    pub records: SmallVec<[OwnedRecord; 1]>,
    /// The tickets of all the unflushed versions that those lookups, and any others, found.
    pub after: SmallVec<[Ticket; 1]>,
    /// Whether it adds to the live data, and so falls under `stop-writes-used-pct`.
    pub grows: bool,
    /// Whether it adds to the index, and so falls under `memory-limit`.
    pub adds_key: bool,
    /// It is a pop or a trim, which may use the blocks that are kept for deletes.
    pub frees: bool,
    /// Eviction is making room, so the limits do not apply and a block is worth waiting for.
    pub expects_eviction: bool,
    /// Another node has accepted it, so `max-record-size` does not apply and the reserve does.
    pub is_copy: bool,
}

type Records = SmallVec<[Staged; 1]>;

impl Store {
    /// Adds a commit of at least one record to the log, from the thread of `worker`.
    /// After an error nothing has changed.
    ///
    /// Once there is room for it, `gate` is given a function that adds it. The gate either calls
    /// that, and so can make more happen at the same instant, or refuses.
    pub async fn append(
        &self,
        worker: usize,
        commit: Commit,
        mut gate: impl FnMut(&mut dyn FnMut()) -> Result<(), Error>,
    ) -> Result<Ticket, Error> {
        let is_over_limit = commit.grows && self.space().reaches(100)
            || commit.adds_key && self.memory().reaches(100);
        if is_over_limit && !commit.expects_eviction {
            return Err(Error::Full);
        }
        let frees = commit.frees
            || commit.is_copy
            || commit.records.iter().all(|it| it.record().is_tombstone());
        let mut wait = Wait::new(if frees { Claim::Deletes } else { Claim::Values });
        wait.expects_eviction = commit.expects_eviction;
        let (max_record_size, durability) = {
            let config = self.config();
            (
                if commit.is_copy { MAX_RECORD_BYTES } else { config.max_record_size },
                config.durability,
            )
        };
        let mut records: Records = commit
            .records
            .into_iter()
            .map(|record| self.stage(record, max_record_size))
            .collect::<Result<_, _>>()?;
        let stream = self.stream_following(&commit.after, worker).await?;
        loop {
            let change = stream.writers_bell.notified();
            match self.admit(stream, &mut records, &mut wait, durability, &mut gate)? {
                Some(ticket) => return Ok(ticket),
                None => change.await,
            }
        }
    }

    /// Waits for a batch, without letting it linger as buffered ones do.
    pub async fn flush_now(&self, ticket: &Ticket) -> Result<(), Error> {
        if !ticket.is_published() {
            self.streams[ticket.stream()].hurry();
        }
        ticket.outcome().await
    }

    fn stage(&self, record: OwnedRecord, max_record_size: usize) -> Result<Staged, Error> {
        let length = record.bytes().len();
        let fits_a_block = fits(0, Extent::default().with(length), self.blocks.block_bytes());
        if length > max_record_size || !fits_a_block {
            return Err(Error::TooLarge);
        }
        let set = self.sets.id(record.record().header.set).ok_or(Error::TooManySets)?;
        Ok(Staged { record, role: Role::Version, set, lane: 0 })
    }

    /// Picks the stream of one unflushed ticket, and waits out those of other streams.
    async fn stream_following(&self, after: &[Ticket], worker: usize) -> Result<&Stream, Error> {
        let mut chosen = None;
        for ticket in after.iter().filter(|ticket| !ticket.is_published()) {
            if *chosen.get_or_insert(ticket.stream()) != ticket.stream() {
                self.flush_now(ticket).await.map_err(|_| Error::WritesStopped)?;
            }
        }
        Ok(&self.streams[chosen.unwrap_or(worker % self.streams.len())])
    }

    /// Deletes are the only way out of a store in which cleaning can win nothing, so they get the
    /// rest of a cleaner's block, or failing that its reserve.
    fn take_last_room(
        &self,
        batch: &mut Batch,
        records: &mut Records,
    ) -> Result<Option<Vec<OpenBlock>>, Error> {
        self.supply.lend();
        let remnant = self.remnant.lock().take();
        remnant.into_iter().for_each(|remnant| batch.resume(remnant));
        batch.route_together(records);
        let needed = batch.blocks_needed(records, self.blocks.block_bytes());
        self.supply.take(needed, &mut Wait::new(Claim::Cleaning))
    }

    /// Returns `None`, leaving `records` alone, if there is no room yet.
    fn admit(
        &self,
        stream: &Stream,
        records: &mut Records,
        wait: &mut Wait,
        durability: Durability,
        gate: &mut impl FnMut(&mut dyn FnMut()) -> Result<(), Error>,
    ) -> Result<Option<Ticket>, Error> {
        let block_bytes = self.blocks.block_bytes();
        let mut state = stream.state.lock();
        if state.closing || self.has_failed() {
            return Err(Error::WritesStopped);
        }
        let old_weight = state.open.weight;
        if old_weight >= FULL_WEIGHT {
            return Ok(None);
        }
        state.open.route(records, || self.now_ms());
        let needed = state.open.blocks_needed(records, block_bytes);
        let taken = match self.supply.take(needed, wait) {
            Err(Error::Full) if wait.claim == Claim::Deletes => {
                self.take_last_room(&mut state.open, records)
            }
            taken => taken,
        };
        // Even if nothing is added, the batch may now have a block to leave.
        let Ok(Some(mut fresh)) = taken else {
            if state.open.weight > old_weight {
                stream.schedule(&mut state, old_weight, None);
            }
            return taken.map(|_| None);
        };
        let ticket = state.open.ticket.clone();
        let passed = gate(&mut || {
            for staged in records.drain(..) {
                let (digest, record) = (staged.record.digest(), staged.record.clone());
                self.partitions[digest.partition()].lock().stage(digest, record, &ticket, |old| {
                    state.open.add(staged, old, block_bytes, &mut fresh)
                });
            }
        });
        self.supply.put_back(fresh);
        let linger = match durability {
            Durability::Sync => None,
            Durability::Buffered { flush_max } => Some(flush_max),
        };
        if passed.is_ok() || state.open.weight > old_weight {
            stream.schedule(&mut state, old_weight, linger);
        }
        passed.map(|()| Some(ticket))
    }
}
