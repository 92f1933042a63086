//! openraft's types and settings, and its way to the other nodes.

use std::fmt;
use std::io;
use std::rc::Rc;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{Backoff, RPCOption};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotOf, VoteOf};
use openraft::{RaftNetworkFactory, RaftNetworkV2, SnapshotPolicy};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Timing;
use super::links::Links;
use super::machine::{Machine, Verdict};
use super::runtime::Runtime;
use super::wire::{Appended, Call, RaftCall};
use crate::cluster::map::NodeId;

/// The highest version of entries and snapshots that this release knows. A release that adds a
/// command or changes what one does raises it, and writes the new version only once every member
/// has registered with it.
pub const STATE_VERSION: u16 = 1;

/// The entries between snapshots, and the most that one message carries.
const ENTRIES: u64 = 64;

openraft::declare_raft_types!(
    pub Types: D = Sealed, R = Verdict, NodeId = Seat, Node = (), AsyncRuntime = Runtime,
);

pub type Raft = openraft::Raft<Types, Machine>;
pub type Metrics = openraft::RaftMetrics<Types>;

/// A node's name in consensus. One that has lost its state folder has forgotten its votes, so it
/// comes back under another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Seat {
    pub node: NodeId,
    /// Drawn when the folder was made.
    pub key: u64,
}

impl fmt::Display for Seat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{:x}", self.node, self.key)
    }
}

/// An entry or a snapshot, which a node can store and pass on even if it cannot read it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sealed {
    pub version: u16,
    bytes: Rc<[u8]>,
}

impl Sealed {
    pub fn new(contents: &impl Serialize) -> Self {
        let bytes = postcard::to_allocvec(contents).expect("it is plain data").into();
        Self { version: STATE_VERSION, bytes }
    }

    pub fn open<T: DeserializeOwned>(&self) -> io::Result<T> {
        if self.version > STATE_VERSION {
            return Err(io::Error::other(format!(
                "the cluster uses state version {}, and this release knows only {STATE_VERSION}; \
                 upgrade this node",
                self.version
            )));
        }
        postcard::from_bytes(&self.bytes).map_err(|error| {
            io::Error::other(format!("cannot decode the cluster's state: {error}"))
        })
    }
}

impl fmt::Display for Sealed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.bytes.len())
    }
}

/// A follower stands after the longest election timeout plus a random one: within two thirds of
/// `failure-timeout`, so that there is a new leader by the time the old one counts as down.
pub fn settings(timing: Timing) -> openraft::Config {
    let timeout_ms = timing.timeout.as_millis() as u64;
    openraft::Config {
        heartbeat_interval: timing.beat.as_millis() as u64,
        election_timeout_min: timeout_ms / 6,
        election_timeout_max: timeout_ms / 3,
        install_snapshot_timeout: timeout_ms * 10,
        enable_pre_vote: Some(true),
        // Otherwise a node whose work directory was restored from a copy would stop the leader.
        allow_log_reversion: Some(true),
        snapshot_policy: SnapshotPolicy::LogsSinceLast(ENTRIES),
        max_in_snapshot_log_to_keep: ENTRIES,
        max_payload_entries: ENTRIES,
        api_channel_size: Some(1024),
        notification_channel_size: Some(4096),
        ..Default::default()
    }
}

#[derive(Clone)]
pub struct Network {
    pub links: Rc<Links>,
    pub timing: Timing,
}

pub struct Client {
    network: Network,
    to: Seat,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Client;

    async fn new_client(&mut self, to: Seat, (): &()) -> Client {
        Client { network: self.clone(), to }
    }
}

impl Client {
    async fn call<R: DeserializeOwned>(&self, call: RaftCall) -> Result<R, Unreachable<Types>> {
        let Network { links, timing } = &self.network;
        let patience = match call {
            RaftCall::Snapshot(..) => timing.timeout * 10,
            _ => timing.timeout,
        };
        let call = Call::Raft { key: self.to.key, call };
        links.call(self.to.node, &call, patience).await.map_err(|error| Unreachable::new(&error))
    }
}

impl RaftNetworkV2<Types> for Client {
    type SnapshotData = Sealed;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        Ok(self.call::<Appended>(RaftCall::Append(request)).await?.into())
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.call(RaftCall::Vote(request)).await?)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.call(RaftCall::PreVote(request)).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Sealed>,
        cancel: impl Future<Output = ReplicationClosed> + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            reply = self.call(RaftCall::Snapshot(vote, snapshot.meta, snapshot.snapshot)) => Ok(reply?),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        Ok(self.call(RaftCall::Transfer(request)).await?)
    }

    fn backoff(&self) -> Option<Backoff> {
        Some(Backoff::new(std::iter::repeat(self.network.timing.beat)))
    }
}
