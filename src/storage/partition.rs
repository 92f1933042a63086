//! What is known of one partition's keys. It sits behind a lock that is never held across I/O.

use foldhash::{HashMap, HashSet};

use super::index::{Meta, Tree};
use super::log::{Position, Ticket};
use super::sets::Changes;
use crate::record::{Digest, OwnedRecord};

/// Which versions a lookup may see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// Only those that no crash can undo.
    Durable,
    /// Also those on their way to a device.
    Latest,
}

/// The version of a key that a lookup saw. It may have expired.
#[derive(Clone)]
pub struct Found(pub(super) Whereabouts);

#[derive(Clone)]
pub enum Whereabouts {
    Absent,
    /// The key may be one whose latest version was damaged.
    Lost,
    Stored(Meta),
    /// A value or a tombstone that the index does not have yet.
    Unpublished(OwnedRecord, Ticket),
}

impl Found {
    /// The flush that this version waits for, if any.
    pub fn ticket(&self) -> Option<&Ticket> {
        match &self.0 {
            Whereabouts::Unpublished(_, ticket) => Some(ticket),
            _ => None,
        }
    }

    /// Whether the log needs no tombstone to say that the key does not exist.
    pub fn is_absent(&self) -> bool {
        matches!(self.0, Whereabouts::Absent)
    }

    /// The space that it is counted as taking.
    pub fn bytes(&self) -> usize {
        match &self.0 {
            Whereabouts::Stored(meta) => meta.length.bytes(),
            Whereabouts::Unpublished(record, _) => record.bytes().len(),
            Whereabouts::Absent | Whereabouts::Lost => 0,
        }
    }
}

struct Version {
    record: OwnedRecord,
    ticket: Ticket,
}

/// A key's versions in its stream's open batch and the one being flushed. Never more, because a
/// batch keeps only a key's last version and a key does not change streams while it has any.
struct Unpublished {
    newest: Version,
    position: Position,
    older: Option<Version>,
}

#[derive(Default)]
pub struct Partition {
    index: Tree,
    unpublished: HashMap<Digest, Unpublished>,
    /// The digest prefixes of damaged records, each with the keys known to be deleted since.
    lost: HashMap<u32, HashSet<Digest>>,
}

impl Partition {
    pub fn find(&self, digest: &Digest, view: View) -> Found {
        if let Some(Unpublished { newest, older, .. }) = self.unpublished.get(digest) {
            // A batch turns durable at one instant, which keeps a multi-key commit atomic to
            // readers although its keys reach the index one by one.
            let visible = |version: &&Version| view == View::Latest || version.ticket.is_durable();
            if let Some(version) = [newest].into_iter().chain(older).find(visible) {
                return Found(Whereabouts::Unpublished(
                    version.record.clone(),
                    version.ticket.clone(),
                ));
            }
        }
        Found(match (self.index.get(digest), self.lost.get(&digest.prefix())) {
            (Some(meta), _) => Whereabouts::Stored(meta),
            (None, Some(deleted)) if !deleted.contains(digest) => Whereabouts::Lost,
            (None, _) => Whereabouts::Absent,
        })
    }

    /// Notes a key's new version in the open batch of `ticket`. `place` puts it in that batch,
    /// and is told where in it the version being replaced is, if there is one.
    pub fn stage(
        &mut self,
        digest: Digest,
        record: OwnedRecord,
        ticket: &Ticket,
        place: impl FnOnce(Option<Position>) -> Position,
    ) {
        let newest = Version { record, ticket: ticket.clone() };
        let Some(key) = self.unpublished.get_mut(&digest) else {
            self.unpublished
                .insert(digest, Unpublished { newest, position: place(None), older: None });
            return;
        };
        let replaced = std::mem::replace(&mut key.newest, newest);
        if replaced.ticket == *ticket {
            key.position = place(Some(key.position));
        } else {
            assert_eq!(replaced.ticket.stream(), ticket.stream(), "a key keeps to one stream");
            (key.position, key.older) = (place(None), Some(replaced));
        }
    }

    /// Moves a key's version in the batch of `ticket` to the index.
    pub fn publish(
        &mut self,
        digest: &Digest,
        meta: Option<Meta>,
        ticket: &Ticket,
        changes: &mut Changes,
    ) {
        self.apply(digest, meta, changes);
        let key = self.unpublished.get_mut(digest).expect("it was staged");
        if key.newest.ticket != *ticket {
            key.older = None;
            return;
        }
        self.unpublished.remove(digest);
        if self.unpublished.is_empty() {
            self.unpublished.shrink_to(8);
        }
    }

    /// Points the index at a durable version of a key; `None` is its deletion.
    pub fn apply(&mut self, digest: &Digest, meta: Option<Meta>, changes: &mut Changes) {
        let old = match meta {
            Some(meta) => self.index.insert(digest, meta),
            None => {
                if let Some(deleted) = self.lost.get_mut(&digest.prefix()) {
                    deleted.insert(*digest);
                }
                self.index.remove(digest)
            }
        };
        changes.replace(old, meta);
    }

    /// Fails every key that a damaged record may have been a newer version of.
    pub fn lose(&mut self, prefix: u32, changes: &mut Changes) {
        let mut first = Digest([0; 20]);
        first.0[..4].copy_from_slice(&prefix.to_le_bytes());
        let neighbours = self.index.iter_from(&first).map(|(digest, _)| digest);
        let neighbours = neighbours.take_while(|digest| digest.0[2..4] == first.0[2..4]);
        for digest in neighbours.filter(|digest| digest.prefix() == prefix).collect::<Vec<_>>() {
            changes.replace(self.index.remove(&digest), None);
        }
        self.lost.insert(prefix, HashSet::default());
    }

    pub fn index_bytes(&self) -> usize {
        self.index.bytes()
    }
}
