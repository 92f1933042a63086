//! WATCH.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use foldhash::HashMap;

use super::State;
use super::multi::MAX_BYTES;
use crate::cluster::map::NodeId;
use crate::engine;
use crate::redis::command::Call;
use crate::redis::keyspace::{Db, HashSlot, Name};
use crate::redis::link::Link;
use crate::redis::{Abort, Error, Result, Service};

const BYTES_PER_WATCH: usize = 512;

/// A connection's watched keys.
#[derive(Default)]
pub struct Watch {
    /// Set by whoever writes one of them.
    is_touched: Arc<AtomicBool>,
    pub keys: HashMap<Name, Seen>,
    bytes: usize,
    /// The one that its requests are routed by.
    slot: Option<HashSlot>,
    /// Some were watched by another node.
    is_lent: bool,
    /// To that node, which watches them for as long as no other call is made on it.
    link: Option<Link>,
}

/// What a key was when it was watched. That shows expiry, eviction, flushes and the writes of
/// another master, which touch no one.
#[derive(Clone, Copy)]
pub struct Seen {
    exists: bool,
    epoch: u64,
    era: u64,
}

impl Seen {
    async fn now(service: &Service, db: Db<'_>, key: &[u8]) -> Result<Self> {
        let era = service.namespace().era();
        let exists = match db.kind(key).await {
            Err(Error::Abort(Abort::Storage(engine::Error::Damaged))) => true,
            kind => kind?.is_some(),
        };
        Ok(Self { exists, epoch: db.epoch(), era })
    }
}

impl Watch {
    pub(super) async fn has_changed(&self, call: &Call<'_>) -> Result<bool> {
        for (name, then) in &self.keys {
            let now = Seen::now(call.service, call.keyspace.db(name.number()), name.key()).await?;
            if (now.exists, now.era) != (then.exists, then.era)
                || (now.exists && now.epoch != then.epoch)
            {
                return Ok(true);
            }
        }
        Ok(self.is_lent || self.is_touched.load(SeqCst))
    }
}

impl State {
    /// How many keys are watched on this node.
    pub fn watched(&self) -> usize {
        self.watch.as_ref().map_or(0, |watch| watch.keys.len())
    }

    pub fn watched_slot(&self) -> Option<HashSlot> {
        self.watch.as_ref()?.slot
    }

    /// To be called after any try at WATCH on this node.
    pub fn note_watched_slot(&mut self, slot: HashSlot) {
        self.watch.iter_mut().for_each(|watch| watch.slot = Some(slot));
    }

    /// Whether another node has been given keys to watch.
    pub fn has_lent_watch(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.is_lent)
    }

    pub fn lend_watch(&mut self, service: &Service, slot: HashSlot, link: Link) {
        let watch = self.begin_watch(service);
        (watch.slot, watch.is_lent, watch.link) = (Some(slot), true, Some(link));
    }

    /// The link to `node`, if that has watched all of the keys throughout.
    pub fn take_watch_link(&mut self, node: NodeId) -> Option<Link> {
        let watch = self.watch.as_mut()?;
        let mut link = watch.link.take()?;
        (watch.keys.is_empty() && link.reaches(node)).then_some(link)
    }

    fn begin_watch(&mut self, service: &Service) -> &mut Watch {
        self.watch.get_or_insert_with(|| {
            service.shared.watchers.clients.fetch_add(1, SeqCst);
            Box::default()
        })
    }

    pub(super) fn unwatch(&mut self, service: &Service) {
        let Some(watch) = self.watch.take() else { return };
        let watchers = &service.shared.watchers;
        watchers.clients.fetch_sub(1, SeqCst);
        watch.keys.into_keys().for_each(|name| watchers.remove(name, &watch.is_touched));
    }
}

pub(super) async fn watch(call: &mut Call<'_>) -> Result<()> {
    let (db, service) = (call.db(), call.service);
    for key in &call.args[1..] {
        let (name, seen) = (Name::new(db.number(), key), Seen::now(service, db, key).await?);
        let watch = call.client.state.begin_watch(service);
        if !watch.keys.contains_key(&name) {
            if watch.bytes > MAX_BYTES {
                return Err(Error::fixed("ERR a connection's watched keys may take at most 1 GiB"));
            }
            watch.bytes += BYTES_PER_WATCH + 2 * key.len();
            service.shared.watchers.add(name.clone(), &watch.is_touched);
            watch.keys.insert(name, seen);
        }
    }
    call.reply.ok();
    Ok(())
}

pub(super) async fn unwatch(call: &mut Call<'_>) -> Result<()> {
    // Within EXEC the keys are still needed, in case it is run again.
    if call.client.state.caller.is_none() {
        call.client.state.unwatch(call.service);
    }
    call.reply.ok();
    Ok(())
}
