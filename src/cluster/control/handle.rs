//! What other threads can ask of the control plane.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Duration, timeout};

use super::Control;
use super::member::LAST_POLL;
use super::wire::{Call, Traffic};
use crate::cluster::map::{Command, NodeId, Refusal};
use crate::cluster::{Answer, Question};

/// The most that are queued, and the most that are under way.
const ERRANDS: usize = 256;
/// A check reads every record of its shards.
const ANSWER_PATIENCE: Duration = Duration::from_secs(60 * 60);

/// What other threads hold of the control plane.
pub struct Handle {
    errands: mpsc::Sender<Errand>,
    unclaimed: Mutex<Option<mpsc::Receiver<Errand>>>,
    must_register: AtomicBool,
    pub(super) was_member: AtomicBool,
    pub(super) max_gap_ms: AtomicU64,
    state: Mutex<State>,
}

/// How the control plane is doing, as one node sees it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    /// The node that steers.
    pub leader: Option<NodeId>,
    /// The nodes that elect it.
    pub voters: Vec<NodeId>,
    /// It hears a majority of those. Without one, the map cannot change.
    pub has_majority: bool,
    /// What keeps it from being admitted, in words that follow "waiting for".
    pub waits_for: Option<String>,
    /// The cluster's time in Unix milliseconds, once it has that.
    pub time_ms: Option<u64>,
    /// How far its system clock is ahead of that time, if it is too far from it.
    pub clock_alarm_ms: Option<i64>,
    /// What it has sent.
    pub traffic: Traffic,
}

type Outcome<T> = oneshot::Sender<Result<T, Refusal>>;

pub(super) enum Errand {
    Propose(Command, Outcome<()>),
    Ask(NodeId, Question, Outcome<Answer>),
    Leave(Outcome<()>),
    ConfirmTime(Outcome<()>),
}

impl Default for Handle {
    fn default() -> Self {
        let (errands, receiver) = mpsc::channel(ERRANDS);
        let (must_register, was_member, state) = Default::default();
        let unclaimed = Mutex::new(Some(receiver));
        Self { errands, unclaimed, must_register, was_member, max_gap_ms: u64::MAX.into(), state }
    }
}

impl Handle {
    /// Has a command committed and applied, through whichever node leads.
    pub async fn propose(&self, command: Command) -> Result<(), Refusal> {
        self.request(|outcome| Errand::Propose(command, outcome)).await
    }

    /// Has another node, or this one, [`answer`](crate::cluster::Cluster::answer) a question.
    pub async fn ask(&self, node: NodeId, question: Question) -> Result<Answer, Refusal> {
        self.request(|outcome| Errand::Ask(node, question, outcome)).await
    }

    /// Hands this node's partitions over and has it marked as down. Gives up after a few seconds.
    pub async fn leave(&self) {
        // A node that is in no cluster has nothing to hand over.
        let _ = self.request(Errand::Leave).await;
    }

    /// Moves the cluster's time forward to this node's system clock, on the operator's word.
    pub async fn confirm_time(&self) -> Result<(), Refusal> {
        self.request(Errand::ConfirmTime).await
    }

    /// Tells it of a namespace's `max-restart-gap`, before it runs. The least counts.
    pub fn limit_restart_gap(&self, gap: Duration) {
        self.max_gap_ms.fetch_min(gap.as_millis() as u64, Relaxed);
    }

    /// Tells it, before it runs, that the node has been in a cluster. Even without its state it then
    /// founds none, as it holds only a share of the records.
    pub fn forbid_founding(&self) {
        self.was_member.store(true, Relaxed);
    }

    /// Has it register again, after a reload.
    pub fn register_again(&self) {
        self.must_register.store(true, Relaxed);
    }

    /// How it is doing.
    pub fn state(&self) -> State {
        self.state.lock().clone()
    }

    async fn request<T>(&self, errand: impl FnOnce(Outcome<T>) -> Errand) -> Result<T, Refusal> {
        let (sender, outcome) = oneshot::channel();
        // An errand that is not taken drops its sender.
        drop(self.errands.send(errand(sender)).await);
        outcome.await.unwrap_or_else(|_| Err(Refusal("this node is not in a cluster".to_owned())))
    }

    pub(super) fn take_errands(&self) -> mpsc::Receiver<Errand> {
        self.unclaimed.lock().take().expect("a node runs one control plane")
    }

    pub(super) fn take_must_register(&self) -> bool {
        self.must_register.swap(false, Relaxed)
    }

    pub(super) fn update(&self, edit: impl FnOnce(&mut State)) {
        edit(&mut self.state.lock());
    }
}

impl Control {
    pub(super) async fn run_errands(&self, errands: &mut mpsc::Receiver<Errand>) -> Infallible {
        let mut running = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some(()) = running.next() => {}
                Some(errand) = errands.recv(), if running.len() < ERRANDS => {
                    running.push(self.run_errand(errand));
                }
            }
        }
    }

    async fn run_errand(&self, errand: Errand) {
        let Some(member) = self.member.get() else { return };
        match errand {
            Errand::Propose(command, outcome) => {
                _ = outcome.send(member.propose(self, command).await)
            }
            Errand::Ask(node, question, outcome) => {
                _ = outcome.send(self.ask(node, question).await)
            }
            Errand::Leave(outcome) => {
                let _ = timeout(self.timing.timeout * 4 + LAST_POLL, member.leave(self)).await;
                let _ = outcome.send(Ok(()));
            }
            Errand::ConfirmTime(outcome) => _ = outcome.send(self.time.confirm()),
        }
    }

    async fn ask(&self, node: NodeId, question: Question) -> Result<Answer, Refusal> {
        if node == self.cluster.me {
            return Ok(self.cluster.answer(question).await);
        }
        let call = Call::Ask(question);
        tokio::select! {
            biased;
            () = self.until_map(|map| !map.is_up(node)) => Err(Refusal(format!("node {node} is down"))),
            answer = self.links.call(node, &call, ANSWER_PATIENCE) => {
                answer.map_err(|error| Refusal(format!("no answer from node {node}: {error}")))
            }
        }
    }
}
