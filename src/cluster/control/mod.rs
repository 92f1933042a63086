//! Keeping the map: finding the cluster, consensus, heartbeats and the cluster's clock.
//!
//! All of it runs on one thread, which serves no clients. `docs/consensus.md` gives the rules.

mod answer;
mod consensus;
mod folder;
mod founding;
mod handle;
mod hearing;
mod heartbeat;
mod journal;
mod leader;
mod links;
mod log;
mod machine;
mod member;
mod recover;
mod runtime;
#[cfg(test)]
mod tests;
mod time;
mod voters;
mod wire;

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;
use tracing::warn;

pub use folder::StateFolder;
pub use handle::{Handle, State};
pub use recover::{Loss, Recovery};
pub use wire::Traffic;

use super::Cluster;
use super::fabric::Channel;
use super::map::Map;
use crate::io::Io;
use handle::Errand;
use journal::Journal;
use links::Links;
use member::Member;
use time::Timekeeper;

/// How long a wait goes unmentioned, and how often it is mentioned after that.
const QUIET: Duration = Duration::from_secs(1);
const REMINDER: Duration = Duration::from_secs(10);

/// Runs the control plane, as a local task, answering the channels that come in. Ends only if the
/// node cannot be part of the cluster, and says why.
pub async fn run(
    cluster: Arc<Cluster>,
    io: Io,
    folder: StateFolder,
    mut incoming: mpsc::Receiver<Channel>,
) -> anyhow::Error {
    let mut errands = cluster.control.take_errands();
    loop {
        let life = async {
            let control = Control::open(&cluster, &io, &folder).await?;
            control.run(&mut incoming, &mut errands).await?;
            // What it has served, it served by a map that the recovered cluster may never have had.
            ensure!(
                !control.was_known.get(),
                "the cluster was recovered on another node; start this one again to rejoin"
            );
            Ok(())
        };
        if let Err(error) = Box::pin(life).await {
            return error;
        }
    }
}

/// What a node has whether or not it has found its cluster.
struct Control {
    cluster: Arc<Cluster>,
    timing: Timing,
    journal: Rc<Journal>,
    links: Rc<Links>,
    time: Timekeeper,
    /// Rung for each map. Unlike [`Cluster::watch`], it wakes in an order that can be replayed.
    news: Rc<Notify>,
    /// The id of the cluster that it is ready to found.
    pledge: Cell<Option<u128>>,
    member: OnceCell<Member>,
    /// Some map has listed this run of the node.
    was_known: Cell<bool>,
    /// When what it waits for is next to be logged.
    reminder: Cell<Option<Instant>>,
}

/// Every interval follows from `failure-timeout`.
#[derive(Clone, Copy)]
struct Timing {
    timeout: Duration,
    /// Between heartbeats, and between tries.
    beat: Duration,
}

impl Control {
    async fn open(cluster: &Arc<Cluster>, io: &Io, folder: &StateFolder) -> anyhow::Result<Self> {
        let timeout = cluster.config().failure_timeout;
        let journal = Journal::open(folder.clone(), cluster.incarnation).await;
        Ok(Self {
            cluster: Arc::clone(cluster),
            timing: Timing { timeout, beat: timeout / 12 },
            journal: Rc::new(journal.with_context(|| format!("cannot use {folder}"))?),
            links: Rc::new(Links::new(Arc::clone(cluster), io.clone(), timeout)),
            time: Timekeeper::new(Arc::clone(cluster)),
            news: Rc::default(),
            pledge: Cell::default(),
            member: OnceCell::new(),
            was_known: Cell::default(),
            reminder: Cell::default(),
        })
    }

    /// Succeeds when a recovered cluster has taken the place of this node's.
    async fn run(
        &self,
        incoming: &mut mpsc::Receiver<Channel>,
        errands: &mut mpsc::Receiver<Errand>,
    ) -> anyhow::Result<()> {
        let outcome = tokio::select! {
            biased;
            () = self.answer_all(incoming) => Err(anyhow!("the fabric has closed")),
            kept = self.journal.keep() => kept.context("cannot save the cluster's state"),
            failed = self.take_part() => failed,
            never = self.run_errands(errands) => match never {},
        };
        if let Some(member) = self.member.get() {
            // It may be waiting for a flush that will never come.
            let _ = tokio::time::timeout(self.timing.beat, member.raft.shutdown()).await;
        }
        outcome
    }

    async fn take_part(&self) -> anyhow::Result<()> {
        let charter = self.find_cluster().await?;
        let member = Member::start(self, charter).await?;
        self.member.get_or_init(|| member).serve(self).await
    }

    async fn until_map(&self, test: impl Fn(&Map) -> bool) {
        while !test(&self.cluster.map()) {
            self.news.notified().await;
        }
    }

    /// Tells the operator what keeps this node from serving.
    fn wait_for(&self, what: String) {
        let now = Instant::now();
        let mut due = self.reminder.get().unwrap_or(now + QUIET);
        if due <= now {
            warn!("waiting for {what}");
            due = now + REMINDER;
        }
        self.reminder.set(Some(due));
        self.cluster.control.update(|state| state.waits_for = Some(what));
    }

    fn end_wait(&self) {
        if self.reminder.take().is_some() {
            self.cluster.control.update(|state| state.waits_for = None);
        }
    }
}
