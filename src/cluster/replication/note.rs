//! Carrying a node's doubts over to its next start.
//!
//! A note has the doubts as of some batch, and the log has the writes since. It is only a cache:
//! without one, everything is in doubt.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use tracing::warn;

use super::Replicated;
use super::doubts::Doubts;
use super::span::Point;
use crate::io::CacheFile;
use crate::record::PARTITIONS;
use crate::storage::Store;

/// Changes whenever the layout does.
const MAGIC: &[u8] = b"DRUMLIN DOUBTS 1\n";
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Long notes are taken less often, to keep to this.
const BYTES_PER_SECOND: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Note {
    store: u128,
    /// The doubts account for every batch up to this one.
    sequence: u64,
    doubts: Doubts,
}

/// What a store that has just been opened is unsure of.
pub struct Recalled {
    pub doubts: Doubts,
    /// The devices have less than they had when the note was taken.
    pub has_lost_writes: bool,
}

impl Note {
    fn read(file: &CacheFile) -> Option<Self> {
        let contents = file.map().ok()??;
        let decode = |contents: &[u8]| {
            let (hash, body) = contents.strip_prefix(MAGIC)?.split_first_chunk()?;
            postcard::from_bytes(Some(body).filter(|it| blake3::hash(it) == *hash)?).ok()
        };
        file.visit(&contents, decode).ok()?
    }

    /// Returns its size.
    fn write(&self, file: &CacheFile) -> io::Result<usize> {
        let (body, mut out) =
            (postcard::to_allocvec(self).map_err(io::Error::other)?, file.replace()?);
        [MAGIC, blake3::hash(&body).as_bytes(), &body].iter().try_for_each(|it| out.append(it))?;
        out.finish().map(|()| body.len())
    }
}

pub fn recall(file: &CacheFile, store: &Store) -> Recalled {
    let note = Note::read(file).filter(|note| note.store == store.id().0);
    let is_ahead = |note: &Note| note.sequence > store.origin().sequence;
    let has_lost_writes = store.origin().has_lost_frames || note.as_ref().is_some_and(is_ahead);
    store.keep_history_after(note.as_ref().map_or(0, |note| note.sequence));
    let doubts =
        note.filter(|_| !has_lost_writes).and_then(|Note { sequence, mut doubts, .. }| {
            store
                .written_after(sequence, |digest| doubts.add(Point::of(&digest), store))
                .then_some(doubts)
        });
    Recalled { doubts: doubts.unwrap_or_else(|| Doubts::whole(0..PARTITIONS)), has_lost_writes }
}

impl Replicated {
    /// Takes notes until the store is closed.
    pub async fn keep_notes(&self, file: &CacheFile) {
        let (store, mut pause, mut noted) = (&self.store, SHORTEST_PAUSE, None);
        while !store.is_stopping() {
            drop(timeout(pause, store.stopping()).await);
            let sequence = store.durable_sequence();
            // The old note is the evidence of an old disk, until the cluster has taken this one in.
            if self.layout_in(&self.local.map()).is_none() {
                continue;
            }
            let mut doubts = Doubts::default();
            for shard in &self.shards {
                let ledger = shard.lock().ledger.clone();
                doubts.merge(&ledger.all(store), store);
            }
            let state = Some((sequence, doubts.is_empty()));
            if state == noted {
                continue;
            }
            match (Note { store: store.id().0, sequence, doubts }).write(file) {
                Ok(bytes) => {
                    pause = SHORTEST_PAUSE * (1 + bytes / BYTES_PER_SECOND) as u32;
                    noted = state;
                    store.keep_history_after(sequence);
                }
                Err(error) => {
                    warn!(namespace = self.name, %error, "cannot note which keys are in doubt");
                    // With no note, the next start needs no history.
                    if file.remove().is_ok() || matches!(file.map(), Ok(None)) {
                        store.keep_history_after(sequence);
                    }
                }
            }
        }
    }
}
