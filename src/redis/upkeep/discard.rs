//! Deleting keys that are known only by their digests.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};

use crate::config::Eviction;
use crate::engine::{Error, Found, Intent, Loaded, Lock, OpenTransaction, WhenHot, Worker};
use crate::record::Digest;
use crate::redis::Service;
use crate::redis::keyspace::{Name, database_of, space_of};
use crate::redis::notify::{self, Class};
use crate::redis::value::{Contents, Tag};

const READS_AT_ONCE: usize = 96;

#[derive(Clone, Copy)]
pub enum Reason {
    /// Their spaces were retired in this era.
    Retired(u64),
    /// A client waits until all of them are gone.
    Erased,
    Evicted(Eviction),
    /// Only those that have.
    Expired,
}

#[derive(Default)]
pub struct Discarded {
    pub count: u64,
    /// The keys that turned out not to have expired, with the times when they will.
    pub spared: Vec<(Digest, u64)>,
}

enum Fate {
    Stays,
    ExpiresAt(u64),
    /// With its record, if that is needed and can be read.
    Goes(Option<Loaded>),
}

/// Deletes keys with their pages, and announces it. Unless they are to be erased, it leaves those
/// that are in use or another master's. Returns once the index and the replicas show it.
pub async fn discard(
    service: &Service,
    worker: &Worker,
    digests: &[Digest],
    reason: Reason,
) -> Result<Discarded, Error> {
    let event = match reason {
        Reason::Retired(_) | Reason::Erased => None,
        Reason::Evicted(_) => Some((Class::EVICTED, "evicted")),
        Reason::Expired => Some((Class::EXPIRED, "expired")),
    };
    let event = event.filter(|(class, _)| service.settings.notifies(*class));
    let (namespace, is_erasing) = (service.namespace(), matches!(reason, Reason::Erased));
    let mut transaction = namespace.begin(worker);
    let is_outdated = matches!(reason, Reason::Retired(era) if era != namespace.era());
    if is_outdated || !service.shared.spaces.are_current(namespace) {
        return Err(Error::NotMaster);
    }
    if is_erasing {
        let in_order = BTreeSet::from_iter(digests.iter().copied());
        transaction.lock(in_order.into_iter(), Lock::Exclusive, WhenHot::Wait).await?;
    }
    let locked = digests.iter().filter(|digest| is_erasing || transaction.lock_if_idle(**digest));
    let fates = stream::iter(locked).map(async |digest| {
        let found = transaction.find(digest);
        (*digest, judge(&transaction, digest, &found, reason, event.is_some()).await, found)
    });
    let mut fates = fates.buffer_unordered(READS_AT_ONCE);
    let (mut discarded, mut names) = (Discarded::default(), Vec::new());
    while let Some((digest, fate, found)) = fates.next().await {
        let loaded = match fate {
            Fate::Stays => continue,
            Fate::ExpiresAt(ms) => {
                discarded.spared.push((digest, ms));
                continue;
            }
            Fate::Goes(loaded) => loaded,
        };
        transaction.delete(digest, &found);
        discarded.count += 1;
        let Some(loaded) = loaded else { continue };
        let record = loaded.record();
        names.extend(space_of(record.header.set).zip(record.key).map(|it| Name::new(it.0, it.1)));
        if let Some(collection) = Contents::decode(loaded).and_then(|it| it.collection()) {
            transaction.delete(collection.anchor(), &transaction.find(&collection.anchor()));
        }
    }
    transaction.commit(Intent::Remove).await?;
    let tickets = transaction.tickets();
    if let Some((class, event)) = event {
        let table = service.shared.spaces.table();
        for name in names {
            if let Some(db) = database_of(&table, name.number()) {
                notify::announce(service, class, event, db, name.key(), &tickets);
            }
        }
    }
    transaction.publish().await?;
    for ticket in &tickets {
        ticket.outcome().await?;
    }
    Ok(discarded)
}

/// The key may have been rewritten since it was picked.
async fn judge(
    transaction: &OpenTransaction<'_>,
    digest: &Digest,
    found: &Found,
    reason: Reason,
    needs_name: bool,
) -> Fate {
    let Some(tag) = found.generation().map(Tag::decode) else { return Fate::Stays };
    if let Reason::Evicted(policy) = reason
        && !transaction.may_evict(digest, found, policy).await
    {
        return Fate::Stays;
    }
    let is_for_expiry = matches!(reason, Reason::Expired);
    if !(needs_name || is_for_expiry || tag.is_some_and(|tag| tag.has_pages)) {
        return Fate::Goes(None);
    }
    match transaction.load_any(digest, found).await {
        Ok(Some(loaded)) => match loaded.record().header.expires_ms.unwrap_or(u64::MAX) {
            ms if is_for_expiry && ms > transaction.now_ms() => Fate::ExpiresAt(ms),
            _ => Fate::Goes(Some(loaded)),
        },
        Err(_) if is_for_expiry => Fate::ExpiresAt(u64::MAX),
        Err(Error::Damaged) => Fate::Goes(None),
        Err(_) if matches!(reason, Reason::Erased) => Fate::Goes(None),
        Ok(None) | Err(_) => Fate::Stays,
    }
}
