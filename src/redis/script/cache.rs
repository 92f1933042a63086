//! The scripts that `EVALSHA` can name.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::RwLock;

use super::{Script, Sha};
use crate::redis::{Error, Result};

const MAX_LOADED_BYTES: usize = 64 << 20;
const MAX_EVALUATED_BYTES: usize = 32 << 20;
const MAX_EVALUATED_SCRIPTS: usize = 500;
/// About what a script takes besides its text.
const OVERHEAD_BYTES: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Tenure {
    /// Given to `SCRIPT LOAD`, and kept until a flush.
    Loaded,
    /// Given to `EVAL`, and kept while it is among the most recently used.
    Evaluated,
}

#[derive(Default)]
pub struct Cache {
    shelves: RwLock<Shelves>,
    uses: AtomicU64,
    evictions: AtomicU64,
}

#[derive(Default)]
struct Shelves {
    loaded: Shelf,
    evaluated: Shelf,
}

#[derive(Default)]
struct Shelf {
    entries: HashMap<Sha, Entry>,
    bytes: usize,
}

struct Entry {
    script: Arc<Script>,
    last_use: AtomicU64,
}

impl Cache {
    pub fn get(&self, sha: &Sha) -> Option<Arc<Script>> {
        let shelves = self.shelves.read();
        let entry = shelves.loaded.entries.get(sha).or_else(|| {
            let entry = shelves.evaluated.entries.get(sha)?;
            entry.last_use.store(self.uses.fetch_add(1, Relaxed), Relaxed);
            Some(entry)
        });
        entry.map(|entry| Arc::clone(&entry.script))
    }

    pub fn contains(&self, sha: &Sha) -> bool {
        let Shelves { loaded, evaluated } = &*self.shelves.read();
        loaded.entries.contains_key(sha) || evaluated.entries.contains_key(sha)
    }

    pub fn insert(&self, script: &Arc<Script>, tenure: Tenure) -> Result<()> {
        let Shelves { loaded, evaluated } = &mut *self.shelves.write();
        if loaded.entries.contains_key(&script.sha) {
            return Ok(());
        }
        if tenure == Tenure::Loaded && loaded.bytes + footprint(script) > MAX_LOADED_BYTES {
            return Err(Error::fixed(
                "OOM loaded scripts are limited to 64 MiB. Use SCRIPT FLUSH.",
            ));
        }
        evaluated.remove(&script.sha);
        let shelf = if tenure == Tenure::Loaded { loaded } else { &mut *evaluated };
        let last_use = self.uses.fetch_add(1, Relaxed).into();
        shelf.entries.insert(script.sha, Entry { script: Arc::clone(script), last_use });
        shelf.bytes += footprint(script);
        while (evaluated.entries.len() > MAX_EVALUATED_SCRIPTS
            || evaluated.bytes > MAX_EVALUATED_BYTES)
            && let Some(stalest) = evaluated.stalest()
        {
            evaluated.remove(&stalest);
            self.evictions.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    pub fn visit(&self, mut visit: impl FnMut(&Script, Tenure)) {
        let Shelves { loaded, evaluated } = &*self.shelves.read();
        for (shelf, tenure) in [(loaded, Tenure::Loaded), (evaluated, Tenure::Evaluated)] {
            shelf.entries.values().for_each(|entry| visit(&entry.script, tenure));
        }
    }

    pub fn clear(&self) {
        // Freed once the lock is released.
        let _old = std::mem::take(&mut *self.shelves.write());
    }

    /// How many scripts it holds, and in how many bytes.
    pub fn size(&self) -> (usize, usize) {
        let Shelves { loaded, evaluated } = &*self.shelves.read();
        (loaded.entries.len() + evaluated.entries.len(), loaded.bytes + evaluated.bytes)
    }

    pub fn evictions(&self) -> u64 {
        self.evictions.load(Relaxed)
    }

    pub fn reset_evictions(&self) {
        self.evictions.store(0, Relaxed);
    }
}

impl Shelf {
    fn remove(&mut self, sha: &Sha) {
        self.bytes -= self.entries.remove(sha).map_or(0, |entry| footprint(&entry.script));
    }

    fn stalest(&self) -> Option<Sha> {
        let entries = self.entries.values();
        entries.min_by_key(|entry| entry.last_use.load(Relaxed)).map(|entry| entry.script.sha)
    }
}

fn footprint(script: &Script) -> usize {
    script.code.len() + OVERHEAD_BYTES
}
