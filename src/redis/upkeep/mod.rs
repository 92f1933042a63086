//! A Redis namespace's background work: evicting, announcing expiry, and emptying flushed spaces.

mod discard;
mod expiry;

pub use self::expiry::hold_expired_if_wanted;
use super::Service;
use super::keyspace::{set_of, space_of};
use crate::engine::{Listed, Pace, Worker};
use crate::record::{Digest, PARTITIONS};
use discard::{Reason, discard};

const SLICE_ENTRIES: usize = 1024;
/// How many keys one commit deletes.
const BATCH_KEYS: usize = 1024;
/// Flushing waits when fewer spaces than this are empty.
const SPARE_SPACES: usize = 64;

/// Does a worker's share. Ends when the namespace is closed.
pub async fn run_on(service: &Service, worker: &Worker) {
    if worker.number + 1 != service.engine.workers() {
        return;
    }
    let evict = async |digests: Vec<Digest>, policy| {
        Ok(discard(service, worker, &digests, Reason::Evicted(policy)).await?.count)
    };
    let others = async {
        tokio::select! {
            biased;
            () = service.namespace().store().stopping() => {}
            () = empty_retired_spaces(service, worker) => {}
            () = expiry::announce(service, worker) => {}
        }
    };
    tokio::join!(biased; service.namespace().run_eviction(worker, evict), others);
}

/// Holds back the reply to a flush while its client could be hurt by what is still to be emptied:
/// when the room is needed, or spaces are running out.
pub async fn keep_up_with_flushes(service: &Service) {
    let (store, mut spare) = (service.namespace().store(), service.shared.spaces.spare.subscribe());
    let is_roomy = || !store.space().reaches(50) && !store.memory().reaches(50);
    let emptied = spare
        .wait_for(|it| it.retired.is_empty() || (it.empty.len() >= SPARE_SPACES && is_roomy()));
    tokio::select! {
        biased;
        _ = emptied => {}
        () = store.stopping() => {}
    }
}

async fn empty_retired_spaces(service: &Service, worker: &Worker) {
    let (store, spare) = (service.namespace().store(), &service.shared.spaces.spare);
    let mut changes = spare.subscribe();
    while let Ok(retired) =
        changes.wait_for(|it| !it.retired.is_empty()).await.map(|it| it.retired.clone())
    {
        let is_retired =
            |it: &Listed<'_>| space_of(it.summary.set).is_some_and(|it| retired.contains(&it));
        let mut walk = Walk::new(service, worker);
        while let Some(digests) = walk.next_batch(is_retired).await {
            // What could not be deleted is still counted, and so is tried again.
            let _ = discard(service, worker, &digests, Reason::Flushed).await;
        }
        let (emptied, left): (Vec<_>, Vec<_>) =
            retired.iter().partition(|space| store.set_usage(&set_of(**space)).objects == 0);
        spare.send_modify(|spare| {
            spare.retired.retain(|space| !emptied.contains(space));
            spare.empty.extend(emptied);
        });
        if !left.is_empty() {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    }
}

/// One unhurried pass over the index.
struct Walk<'a> {
    service: &'a Service,
    worker: &'a Worker,
    from: Option<Digest>,
    pace: Pace,
}

impl<'a> Walk<'a> {
    fn new(service: &'a Service, worker: &'a Worker) -> Self {
        Self { service, worker, from: Some(Digest::from_prefix(0)), pace: Pace::default() }
    }

    /// The next records that pass a test, or `None` at the end.
    async fn next_batch(
        &mut self,
        mut test: impl FnMut(&Listed<'_>) -> bool,
    ) -> Option<Vec<Digest>> {
        let (store, mut digests) = (self.service.namespace().store(), Vec::new());
        while let Some(from) = self.from.filter(|_| digests.len() < BATCH_KEYS) {
            let mut passed = 0;
            let next = store.list(from, SLICE_ENTRIES, |listed| {
                digests.extend(test(&listed).then_some(listed.digest));
                passed += 1;
            });
            let following = Some(from.partition() + 1).filter(|number| *number < PARTITIONS);
            self.from = next.or(following.map(|number| Digest::from_prefix(number as u32)));
            self.pace.spend(passed, store, &self.worker.disk).await;
        }
        Some(digests).filter(|digests| !digests.is_empty())
    }
}
