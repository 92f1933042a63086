//! Keeping the map: finding the cluster, consensus, heartbeats and the cluster's clock.
//!
//! All of it runs on one thread, which serves no clients.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::mpsc;

use super::fabric::Channel;
use super::map::{Command, NodeId, Refusal};
use super::{Answer, Cluster, Question};
use crate::io::Io;

/// Where a node keeps its vote, the consensus log and the map.
#[derive(Clone)]
pub enum StateFolder {
    /// A folder of the work directory.
    At(PathBuf),
    /// Memory that clones share, and that outlasts a simulated node.
    Simulated(Arc<parking_lot::Mutex<std::collections::BTreeMap<String, Vec<u8>>>>),
}

/// What other threads hold of the control plane.
#[derive(Default)]
pub struct Handle {}

impl Handle {
    /// Has a command committed and applied, through whichever node leads.
    pub async fn propose(&self, _command: Command) -> Result<(), Refusal> {
        todo!()
    }

    /// Has another node, or this one, [`answer`](Cluster::answer) a question.
    pub async fn ask(&self, _node: NodeId, _question: Question) -> Result<Answer, Refusal> {
        todo!()
    }

    /// Hands this node's partitions over and has it marked as down. Gives up after a few seconds.
    pub async fn leave(&self) {
        todo!()
    }

    /// Has it register again, after a reload.
    pub fn register_again(&self) {
        todo!()
    }
}

/// Runs the control plane, as a local task, answering the channels that come in. Ends only if the
/// node cannot be part of the cluster, and says why.
pub async fn run(
    _cluster: Arc<Cluster>,
    _io: Io,
    _folder: StateFolder,
    _incoming: mpsc::Receiver<Channel>,
) -> anyhow::Error {
    todo!()
}
