//! A Redis namespace's background work: evicting, announcing expiry, emptying flushed spaces, and
//! keeping in touch with other nodes.

mod discard;
mod expiry;
mod mastery;

use std::time::Duration;

use tokio::time::sleep;

pub use self::expiry::hold_expired_if_wanted;
use super::keyspace::{set_of, space_of};
use super::placement::Partitions;
use super::{Service, bus, link};
use crate::engine::{Error, Listed, Pace, Worker};
use crate::record::{Digest, PARTITIONS};
use discard::{Reason, discard};

const SLICE_ENTRIES: usize = 1024;
/// How many keys one commit deletes.
const BATCH_KEYS: usize = 1024;
/// Flushing waits when fewer spaces than this are empty.
const SPARE_SPACES: usize = 64;
const BETWEEN_TRIES: Duration = Duration::from_millis(100);

/// Does a worker's share. Ends when the namespace is closed.
pub async fn run_on(service: &Service, worker: &Worker) {
    let is_last = worker.number + 1 == service.engine.workers();
    let for_keys = async {
        if is_last {
            look_after_keys(service, worker).await;
        }
    };
    // This outlasts a failed store, whose node still serves its clients.
    let for_cluster = async {
        let Some(cluster) = &service.cluster else { return };
        tokio::select! {
            biased;
            () = service.engine.closing() => {}
            () = link::keep_idle(service, worker) => {}
            () = bus::run(service, cluster, worker), if is_last => {}
            () = mastery::follow(service, cluster, worker), if is_last => {}
        }
    };
    tokio::join!(biased; for_keys, for_cluster);
}

async fn look_after_keys(service: &Service, worker: &Worker) {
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
    let deposed = async {
        while service.namespace().serves(0) {
            sleep(BETWEEN_TRIES).await;
        }
    };
    tokio::select! {
        biased;
        _ = emptied => {}
        () = deposed => {}
        () = store.stopping() => {}
    }
}

/// Deletes every key of some partitions.
pub async fn erase(service: &Service, worker: &Worker, scope: &[u16]) -> Result<(), Error> {
    let (mut walk, mut has_begun) = (Walk::over(service, worker, scope.to_vec()), false);
    while let Some(digests) = walk.next_batch(|it| space_of(it.summary.set).is_some()).await {
        match discard(service, worker, &digests, Reason::Erased).await {
            Ok(_) => has_begun = true,
            // The master takes it from there.
            Err(error) if error == Error::NotMaster || !has_begun => return Err(error),
            Err(_) => return Err(Error::OutcomeUnknown),
        }
    }
    Ok(())
}

async fn empty_retired_spaces(service: &Service, worker: &Worker) {
    let (store, spare) = (service.namespace().store(), &service.shared.spaces.spare);
    let mut changes = spare.subscribe();
    while let Ok((retired, era)) =
        changes.wait_for(|it| !it.retired.is_empty()).await.map(|it| (it.retired.clone(), it.era))
    {
        let is_retired =
            |it: &Listed<'_>| space_of(it.summary.set).is_some_and(|it| retired.contains(&it));
        let mut walk = Walk::new(service, worker);
        while let Some(digests) = walk.next_batch(is_retired).await {
            // What could not be deleted is still counted, and so is tried again.
            let discarded = discard(service, worker, &digests, Reason::Retired(era)).await;
            if matches!(discarded, Err(Error::NotMaster)) {
                break;
            }
        }
        let (emptied, left): (Vec<_>, Vec<_>) =
            retired.iter().partition(|space| store.set_usage(&set_of(**space)).objects == 0);
        spare.send_modify(|spare| {
            if spare.era == era {
                spare.retired.retain(|space| !emptied.contains(space));
                spare.empty.extend(emptied);
            }
        });
        if !left.is_empty() {
            sleep(BETWEEN_TRIES).await;
        }
    }
}

/// One unhurried pass over the index.
struct Walk<'a> {
    service: &'a Service,
    worker: &'a Worker,
    from: Option<Digest>,
    later: std::vec::IntoIter<u16>,
    pace: Pace,
}

impl<'a> Walk<'a> {
    /// Over the partitions that this node serves.
    fn new(service: &'a Service, worker: &'a Worker) -> Self {
        let namespace = service.namespace();
        let served = (0..PARTITIONS as u16).filter(|it| namespace.serves(usize::from(*it)));
        Self::over(service, worker, served.collect())
    }

    fn over(service: &'a Service, worker: &'a Worker, partitions: Partitions) -> Self {
        let mut later = partitions.into_iter();
        Self { service, worker, from: later.next().map(start_of), later, pace: Pace::default() }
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
            self.from = next.or_else(|| self.later.next().map(start_of));
            self.pace.spend(passed, store, &self.worker.disk).await;
        }
        Some(digests).filter(|digests| !digests.is_empty())
    }
}

fn start_of(partition: u16) -> Digest {
    Digest::from_prefix(partition.into())
}
