//! Announcing expired keys, while clients have asked for that.
//!
//! The index has no names and only rough times, so each such key is read, and then deleted under
//! its lock. That makes its event come once, and in order with its others.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::sleep;

use super::Walk;
use super::discard::{Reason, discard};
use crate::engine::{Listed, Worker};
use crate::redis::Service;
use crate::redis::keyspace::space_of;
use crate::redis::notify::Class;

const BETWEEN_WALKS: Duration = Duration::from_millis(100);
/// Beyond this many keys that are nearly due, some are read more than once.
const MOST_REMEMBERED: usize = 2 << 20;

/// Keeps the sweep from dropping expired keys unannounced. To be called as soon as settings change,
/// since a sweep may come before the next walk.
pub fn hold_expired_if_wanted(service: &Service) -> bool {
    let is_wanted = service.settings.notifies(Class::EXPIRED);
    service.namespace().store().hold_expired(is_wanted);
    is_wanted
}

pub async fn announce(service: &Service, worker: &Worker) {
    let store = service.namespace().store();
    // The exact expiry times of records that have been read, by address.
    let mut exact = HashMap::<u64, u64>::default();
    loop {
        let is_wanted = hold_expired_if_wanted(service);
        // Only what is still in the index is remembered for the next walk.
        let known = std::mem::take(&mut exact);
        if is_wanted && store.has_expiring_records() && !store.doubts_time() {
            let mut walk = Walk::new(service, worker);
            loop {
                let (now_ms, mut addresses) = (store.now_ms(), HashMap::default());
                let is_due = |listed: &Listed<'_>| {
                    if listed.earliest_expiry_ms > now_ms || space_of(listed.summary.set).is_none()
                    {
                        return false;
                    }
                    let later = known.get(&listed.address).filter(|ms| **ms > now_ms);
                    match later {
                        Some(ms) => drop(exact.insert(listed.address, *ms)),
                        None => drop(addresses.insert(listed.digest, listed.address)),
                    }
                    later.is_none()
                };
                let Some(digests) = walk.next_batch(is_due).await else { break };
                let Ok(discarded) = discard(service, worker, &digests, Reason::Expired).await
                else {
                    break;
                };
                service.shared.tallies.expired.add(worker, discarded.count);
                if exact.len() < MOST_REMEMBERED {
                    exact.extend(discarded.spared.iter().map(|(key, ms)| (addresses[key], *ms)));
                }
            }
        }
        sleep(BETWEEN_WALKS).await;
    }
}
