//! Announcing expired keys, while clients have asked for that.
//!
//! The index has no names and only rough times, so each such key is read, and then deleted under
//! its lock. That makes its event come once, and in order with its others.

use std::cell::RefCell;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::{StreamExt, stream};
use tokio::time::sleep;

use super::Walk;
use super::discard::{Reason, discard};
use crate::engine::{Listed, Worker};
use crate::redis::Service;
use crate::redis::keyspace::space_of;
use crate::redis::notify::Class;

const BETWEEN_WALKS: Duration = Duration::from_millis(100);
/// One is read while another is flushed.
const BATCHES_AT_ONCE: usize = 2;
/// Beyond this many keys that are nearly due, some are read more than once.
const MOST_REMEMBERED: usize = 2 << 20;

/// Keeps the sweep from dropping expired keys unannounced. To be called as soon as settings change,
/// since a sweep may come before the next walk.
pub fn hold_expired_if_wanted(service: &Service) -> bool {
    let is_wanted = service.settings.notifies(Class::EXPIRED);
    service.namespace().store().hold_expired(is_wanted);
    is_wanted
}

/// The exact expiry times of records that have been read, by address.
type Times = HashMap<u64, u64>;

pub async fn announce(service: &Service, worker: &Worker) {
    let (store, mut known) = (service.namespace().store(), Times::default());
    loop {
        let is_wanted = hold_expired_if_wanted(service);
        known = match is_wanted && store.has_expiring_records() && !store.doubts_time() {
            true => announce_due(service, worker, &known).await,
            false => Times::default(),
        };
        sleep(BETWEEN_WALKS).await;
    }
}

/// Walks the index once. Returns the times of the records that it found nearly due.
async fn announce_due(service: &Service, worker: &Worker, known: &Times) -> Times {
    let nearly_due = &RefCell::new(Times::default());
    let batches = stream::unfold(Walk::new(service, worker), async |mut walk| {
        let (now_ms, mut addresses) = (service.namespace().now_ms(), HashMap::default());
        let is_due = |listed: &Listed<'_>| {
            if listed.earliest_expiry_ms > now_ms || space_of(listed.summary.set).is_none() {
                return false;
            }
            let later = known.get(&listed.address).filter(|ms| **ms > now_ms);
            match later {
                Some(ms) => drop(nearly_due.borrow_mut().insert(listed.address, *ms)),
                None => drop(addresses.insert(listed.digest, listed.address)),
            }
            later.is_none()
        };
        let digests = walk.next_batch(is_due).await?;
        Some(((digests, addresses), walk))
    });
    let deleting = batches.for_each_concurrent(BATCHES_AT_ONCE, async |(digests, addresses)| {
        // What cannot be deleted now is met again by the next walk.
        let discarded =
            discard(service, worker, &digests, Reason::Expired).await.unwrap_or_default();
        service.shared.tallies.expired.add(worker, discarded.count);
        let mut nearly_due = nearly_due.borrow_mut();
        if nearly_due.len() < MOST_REMEMBERED {
            nearly_due.extend(discarded.spared.iter().map(|(key, ms)| (addresses[key], *ms)));
        }
    });
    deleting.await;
    nearly_due.take()
}
