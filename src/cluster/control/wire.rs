//! What passes over a control channel: an introduction, then one call and its reply at a time.

use std::io;
use std::sync::Arc;

use bytes::BytesMut;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, TransferLeaderRequest,
    VoteRequest,
};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, VoteOf};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::consensus::{Sealed, Types};
use super::founding::Charter;
use super::heartbeat::Beat;
use super::machine::Application;
use crate::cluster::fabric::{Channel, put_message};
use crate::cluster::map::{Command, NodeId};
use crate::cluster::{Cluster, Question};

/// A line with no call for this many failure timeouts is closed, as its caller may be gone.
pub const IDLE_TIMEOUTS: u32 = 100;

/// The caller's first message.
#[derive(Serialize, Deserialize)]
pub struct Introduction {
    /// The id of the cluster that it is in, or is joining.
    pub cluster: Option<u128>,
    /// Its own, which may be newer than the map's.
    pub address: String,
}

/// All but a probe are answered only within one cluster.
#[derive(Serialize, Deserialize)]
pub enum Call {
    /// For a [`Standing`](super::founding::Standing).
    Probe,
    /// For an [`Echo`](super::heartbeat::Echo).
    Beat(Beat),
    /// For the seat with this key.
    Raft { key: u64, call: RaftCall },
    /// For a [`Verdict`](super::machine::Verdict).
    Propose(Proposal),
    /// For an [`Answer`](crate::cluster::Answer).
    Ask(Question),
}

#[derive(Serialize, Deserialize)]
pub enum RaftCall {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Snapshot(VoteOf<Types>, SnapshotMetaOf<Types>, Sealed),
    Transfer(TransferLeaderRequest<Types>),
}

/// The reply to an append, which openraft leaves to its user to encode.
#[derive(Serialize, Deserialize)]
pub enum Appended {
    Through(Option<LogIdOf<Types>>),
    Conflict(LogIdOf<Types>, Option<Vec<LogIdOf<Types>>>),
    HigherVote(VoteOf<Types>),
}

impl From<AppendResult<Types>> for Appended {
    fn from(result: AppendResult<Types>) -> Self {
        match result {
            Ok(last) => Self::Through(last),
            Err(AppendError::Conflict { log_id, hint }) => {
                Self::Conflict(log_id, hint.map(|it| it.log_ids))
            }
            Err(AppendError::HigherVote(vote)) => Self::HigherVote(vote),
        }
    }
}

impl From<Appended> for AppendResult<Types> {
    fn from(appended: Appended) -> Self {
        match appended {
            Appended::Through(last) => Ok(last),
            Appended::Conflict(log_id, hint) => {
                Err(AppendError::Conflict { log_id, hint: hint.map(ConflictHint::new) })
            }
            Appended::HigherVote(vote) => Err(AppendError::HigherVote(vote)),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Proposal {
    Register(Box<Application>),
    Command(Command),
}

pub type Reply<T> = Result<T, Rejection>;

#[derive(Serialize, Deserialize)]
pub enum Rejection {
    /// It is in no cluster yet, has another seat, or is stopping.
    Unready,
    /// It is in this other cluster.
    Foreign(Charter),
}

/// A node's control messages since it started, before encryption.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    /// Calls and replies.
    pub sent_messages: u64,
    /// Their size.
    pub sent_bytes: u64,
}

/// A control channel whose traffic is counted.
pub struct Line {
    cluster: Arc<Cluster>,
    channel: Channel,
    input: BytesMut,
}

impl Line {
    pub fn new(cluster: &Arc<Cluster>, channel: Channel) -> Self {
        Self { cluster: Arc::clone(cluster), channel, input: BytesMut::new() }
    }

    pub fn peer(&self) -> NodeId {
        self.channel.peer()
    }

    pub async fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let mut output = Vec::with_capacity(128);
        put_message(&mut output, message);
        self.cluster.control.update(|state| {
            state.traffic.sent_messages += 1;
            state.traffic.sent_bytes += output.len() as u64;
        });
        self.channel.send(&mut output).await
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.channel.receive_message(&mut self.input).await
    }
}
