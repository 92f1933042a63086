//! The way back from a lost majority: one stopped node's state is rewritten so that it leads alone.
//!
//! The cluster gets a new id, so that nothing the lost nodes send is heeded. The other survivors
//! find it through its charter, and register afresh.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use openraft::{LogId, Membership, SnapshotMeta, StoredMembership, Vote};

use super::consensus::{Sealed, Seat};
use super::folder::StateFolder;
use super::founding::{Charter, id_for};
use super::journal::Saved;
use super::machine::{Action, Agreed, Verdict};
use crate::cluster::map::{Command, Map, NodeId, Shard, Standing};

/// Puts the map's version, and so every new epoch, beyond any that the old cluster reached.
const VERSION_LEAP: u64 = 1 << 32;

/// A stopped node's state, with every entry of its log applied.
pub struct Recovery {
    folder: StateFolder,
    charter: Charter,
    agreed: Agreed,
    me: NodeId,
}

/// What one namespace gives up with the lost nodes, in shards.
#[derive(Debug, PartialEq, Eq)]
pub struct Loss {
    /// Its name.
    pub namespace: String,
    /// How many it has.
    pub shards: usize,
    /// Those that go on from a copy that was behind, or was being made.
    pub outdated: usize,
    /// Those of which no copy is left.
    pub emptied: usize,
}

impl Recovery {
    /// Reads the state of the node `me`, which must not be running.
    pub fn read(folder: StateFolder, me: NodeId) -> anyhow::Result<Self> {
        let saved = Saved::read(&folder).with_context(|| format!("cannot use {folder}"))?;
        let saved = saved.unwrap_or_default();
        ensure!(
            saved.successor.is_none(),
            "the cluster was recovered on another node; start this one"
        );
        let charter = saved.charter.context("this node has never been in a cluster")?;
        let mut agreed = Agreed::restore(saved.snapshot.as_ref())?;
        let last = saved.snapshot.and_then(|it| it.0.last_log_id);
        // The last few may have been committed without this node hearing of it.
        for entry in saved.entries.values().filter(|entry| Some(entry.log_id) > last) {
            agreed.apply_entry(entry)?;
        }
        ensure!(agreed.map.nodes.contains_key(&me), "this node's map does not list it as a member");
        Ok(Self { folder, charter, agreed, me })
    }

    /// The latest map that the node has.
    pub fn map(&self) -> &Map {
        &self.agreed.map
    }

    /// What goes with these nodes, as far as that map knows.
    pub fn losses(&self, lost: &[NodeId]) -> anyhow::Result<Vec<Loss>> {
        ensure!(!lost.contains(&self.me), "{} is this node, which cannot be lost", self.me);
        if let Some(node) = lost.iter().find(|node| !self.map().nodes.contains_key(node)) {
            bail!("{node} is not a member");
        }
        let left = |shard: &Shard| {
            let copies = shard.copies.iter().filter(|it| !lost.contains(&it.node));
            copies.map(|it| it.standing == Standing::InSync).max()
        };
        let losses = self.map().namespaces.iter().map(|(name, layout)| Loss {
            namespace: name.clone(),
            shards: layout.shards.len(),
            outdated: layout.shards.iter().filter(|it| left(it) == Some(false)).count(),
            emptied: layout.shards.iter().filter(|it| left(it).is_none()).count(),
        });
        Ok(losses.collect())
    }

    /// Gives up on these nodes, durably.
    pub fn abandon(mut self, lost: &[NodeId]) -> anyhow::Result<()> {
        self.losses(lost)?;
        Arc::make_mut(&mut self.agreed.map).version += VERSION_LEAP;
        let command = Action::Command(Command::Abandon(lost.to_vec()));
        if let Verdict::Refused(refusal) = self.agreed.apply(command) {
            bail!(refusal);
        }
        let seat = Seat { node: self.me, key: fastrand::u64(..) };
        self.agreed.enrolments.retain(|node, _| *node == self.me);
        self.agreed.enrolments.values_mut().for_each(|it| it.seat = seat);
        let Charter { id, mut former, mut abandoned, .. } = self.charter;
        former.push(id);
        abandoned.extend(lost);
        let vote = Vote::new_committed(1, seat);
        let last_log_id = Some(LogId::new(vote.leader_id, 0));
        let alone = Membership::new_with_defaults(vec![BTreeSet::from([seat])], []);
        let last_membership = StoredMembership::new(last_log_id, alone);
        let saved = Saved {
            key: seat.key,
            charter: Some(Charter { id: id_for(&[seat]), founders: Vec::new(), former, abandoned }),
            vote: Some(vote),
            purged: last_log_id,
            snapshot: Some((
                SnapshotMeta { last_log_id, last_membership },
                Sealed::new(&self.agreed),
            )),
            ..Saved::default()
        };
        self.folder
            .write_now(&saved.whole())
            .with_context(|| format!("cannot write {}", self.folder))
    }
}
