//! Answering other nodes' calls.

use std::io;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use openraft::Snapshot;
use serde::Serialize;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::Control;
use super::consensus::Raft;
use super::wire::{Appended, Call, IDLE_TIMEOUTS, Introduction, Line, RaftCall, Rejection, Reply};
use crate::cluster::fabric::Channel;

/// Far more than the largest cluster has open. Beyond it, new channels wait.
const LINES: usize = 8192;

impl Control {
    /// Ends when no more channels can come.
    pub(super) async fn answer_all(&self, incoming: &mut mpsc::Receiver<Channel>) {
        let mut lines = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                // The caller is the one to care why it ended.
                Some(_) = lines.next() => {}
                channel = incoming.recv(), if lines.len() < LINES => match channel {
                    Some(channel) => lines.push(self.answer(Line::new(&self.cluster, channel))),
                    None => return,
                },
            }
        }
    }

    async fn answer(&self, mut line: Line) -> io::Result<()> {
        let patience = self.timing.timeout * IDLE_TIMEOUTS;
        let caller: Introduction = timeout(patience, line.receive()).await??;
        let is_within = || self.member.get().filter(|it| caller.cluster == Some(it.charter.id));
        if is_within().is_some() {
            self.links.learn(line.peer(), &caller.address, true);
        }
        loop {
            match (timeout(patience, line.receive()).await??, is_within()) {
                (Call::Probe, _) => reply(&line, Some(self.standing())).await?,
                (Call::Beat(beat), Some(member)) => {
                    reply(&line, Some(member.echo(self, line.peer(), &beat))).await?;
                }
                (Call::Raft { key, call }, Some(member)) if key == self.seat().key => {
                    answer_raft(&line, &member.raft, call).await?;
                }
                (Call::Propose(proposal), Some(member)) => {
                    reply(&line, Some(Box::pin(member.decide(self, proposal)).await)).await?;
                }
                (Call::Ask(question), Some(_)) => {
                    reply(&line, Some(Box::pin(self.cluster.answer(question)).await)).await?;
                }
                (_, within) => {
                    let rejection = match self.member.get() {
                        Some(own) if within.is_none() => Rejection::Foreign(own.charter.clone()),
                        _ => Rejection::Unready,
                    };
                    line.send(&Reply::<()>::Err(rejection)).await?;
                }
            }
        }
    }
}

async fn answer_raft(line: &Line, raft: &Raft, call: RaftCall) -> io::Result<()> {
    match call {
        RaftCall::Append(request) => {
            reply(line, raft.append_entries(request).await.ok().map(Appended::from)).await
        }
        RaftCall::Vote(request) => reply(line, raft.vote(request).await.ok()).await,
        RaftCall::PreVote(request) => reply(line, raft.pre_vote(request).await.ok()).await,
        RaftCall::Snapshot(vote, meta, snapshot) => {
            let installed = raft.install_full_snapshot(vote, Snapshot { meta, snapshot }).await;
            reply(line, installed.ok()).await
        }
        RaftCall::Transfer(request) => {
            reply(line, raft.handle_transfer_leader(request).await.ok()).await
        }
    }
}

async fn reply(line: &Line, answer: Option<impl Serialize>) -> io::Result<()> {
    line.send(&answer.ok_or(Rejection::Unready)).await
}
