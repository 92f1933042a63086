//! What is known of one partition's keys. It sits behind a lock that is never held across I/O.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};

use super::format::loss::Loss;
use super::index::{Meta, Tree};
use super::log::{Position, Ticket};
use crate::record::{CollectionId, Digest, OwnedRecord, Record};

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
pub struct Found {
    pub(super) whereabouts: Whereabouts,
    pub(super) view: View,
    /// Of the store's blocks, before the lookup.
    pub(super) era: u64,
}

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
        match &self.whereabouts {
            Whereabouts::Unpublished(_, ticket) => Some(ticket),
            _ => None,
        }
    }

    /// Which versions the lookup could see.
    pub fn view(&self) -> View {
        self.view
    }

    /// Whether the log needs no tombstone to say that the key does not exist.
    pub fn is_absent(&self) -> bool {
        matches!(self.whereabouts, Whereabouts::Absent)
    }

    /// Whether it may be a key whose latest version was damaged.
    pub fn is_lost(&self) -> bool {
        matches!(self.whereabouts, Whereabouts::Lost)
    }

    /// The generation of the value, if it is one.
    pub fn generation(&self) -> Option<u16> {
        match &self.whereabouts {
            Whereabouts::Stored(meta) => Some(meta.generation),
            Whereabouts::Unpublished(record, _) => {
                Some(record.record()).filter(|it| !it.is_tombstone()).map(|it| it.header.generation)
            }
            Whereabouts::Absent | Whereabouts::Lost => None,
        }
    }

    /// The space that it is counted as taking.
    pub fn bytes(&self) -> usize {
        match &self.whereabouts {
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
    /// The digest prefixes of damaged records, each with the keys whose absence is no loss.
    lost: BTreeMap<u32, HashSet<Digest>>,
    /// The collections that transactions are using, once for each.
    pub pins: Vec<CollectionId>,
    /// It is being copied from another node, so pages may come before their anchors.
    pub keeps_orphans: bool,
}

impl Partition {
    /// With `is_use`, also marks the key as recently used.
    pub fn find(&mut self, digest: &Digest, view: View, is_use: bool) -> Whereabouts {
        if let Some(Unpublished { newest, older, .. }) = self.unpublished.get(digest) {
            // A batch turns durable at one instant, which keeps a multi-key commit atomic to
            // readers although its keys reach the index one by one.
            let visible = |version: &&Version| view == View::Latest || version.ticket.is_durable();
            if let Some(version) = [newest].into_iter().chain(older).find(visible) {
                return Whereabouts::Unpublished(version.record.clone(), version.ticket.clone());
            }
        }
        let stored = match is_use {
            true => self.index.update(digest, |meta| Meta { is_recent: true, ..meta }),
            false => self.index.get(digest),
        };
        match (stored, self.lost.get(&digest.prefix())) {
            (Some(meta), _) => Whereabouts::Stored(meta),
            (None, Some(spared)) if !spared.contains(digest) => Whereabouts::Lost,
            (None, _) => Whereabouts::Absent,
        }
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

    /// Moves a key's version in the batch of `ticket` to the index. Returns the entry it replaces.
    pub fn publish(
        &mut self,
        digest: &Digest,
        meta: Option<Meta>,
        ticket: &Ticket,
    ) -> Option<Meta> {
        let Entry::Occupied(mut key) = self.unpublished.entry(*digest) else {
            unreachable!("it was staged")
        };
        if key.get().newest.ticket != *ticket {
            key.get_mut().older = None;
        } else {
            key.remove();
            if self.unpublished.is_empty() {
                // Memory fresh from the allocator is likelier to be in a CPU cache.
                self.unpublished.shrink_to(0);
            }
        }
        self.apply(digest, meta)
    }

    /// Points the index at a durable version of a key; `None` is its deletion.
    /// Returns the entry that it replaces.
    pub fn apply(&mut self, digest: &Digest, meta: Option<Meta>) -> Option<Meta> {
        let Some(meta) = meta else {
            if let Some(spared) = self.lost.get_mut(&digest.prefix()) {
                spared.insert(*digest);
            }
            return self.index.remove(digest);
        };
        self.index.insert(digest, meta)
    }

    /// The versions that the index does not have yet.
    pub fn unpublished(&self) -> impl Iterator<Item = Record<'_>> {
        let versions = self.unpublished.values().flat_map(|it| it.older.iter().chain([&it.newest]));
        versions.map(|version| version.record.record())
    }

    pub fn index(&self) -> &Tree {
        &self.index
    }

    pub fn index_mut(&mut self) -> &mut Tree {
        &mut self.index
    }

    /// Fails the keys of a loss, leaving alone those whose entries `is_sound`.
    /// Returns the entries that it removes.
    pub fn lose(&mut self, loss: &Loss, is_sound: impl Fn(&Meta) -> bool) -> Vec<Meta> {
        let spared: HashSet<_> = loss.spared.iter().copied().collect();
        let failed: Vec<_> = self
            .with_prefix(loss.prefix)
            .filter(|(digest, meta)| !spared.contains(digest) && !is_sound(meta))
            .collect();
        failed.iter().for_each(|(digest, _)| _ = self.index.remove(digest));
        self.lost.insert(loss.prefix, spared);
        failed.into_iter().map(|(_, meta)| meta).collect()
    }

    /// The loss of a prefix that spares the keys already spared and those whose entries
    /// `is_sound`. `None` while one of the others has a write whose fate is open.
    pub fn describe_loss(&self, prefix: u32, is_sound: impl Fn(&Meta) -> bool) -> Option<Loss> {
        let mut spared = self.lost.get(&prefix).cloned().unwrap_or_default();
        for (digest, meta) in self.with_prefix(prefix) {
            _ = if is_sound(&meta) { spared.insert(digest) } else { spared.remove(&digest) };
        }
        let is_open = |digest: &Digest| digest.prefix() == prefix && !spared.contains(digest);
        let is_settled = !self.unpublished.keys().any(is_open);
        is_settled.then(|| Loss { prefix, spared: spared.into_iter().collect() })
    }

    pub fn has_lost(&self, prefix: u32) -> bool {
        self.lost.contains_key(&prefix)
    }

    pub fn losses(&self) -> impl Iterator<Item = Loss> {
        let loss = |(prefix, spared): (&u32, &HashSet<_>)| Loss {
            prefix: *prefix,
            spared: spared.iter().copied().collect(),
        };
        self.lost.iter().map(loss)
    }

    fn with_prefix(&self, prefix: u32) -> impl Iterator<Item = (Digest, Meta)> {
        let first = Digest::from_prefix(prefix);
        let entries = self.index.entries_from(&first);
        let pairs = entries.map(move |entry| (entry.digest(first.partition()), entry.meta()));
        let neighbours = pairs.take_while(move |(digest, _)| digest.0[2..4] == first.0[2..4]);
        neighbours.filter(move |(digest, _)| digest.prefix() == prefix)
    }
}
