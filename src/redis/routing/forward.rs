//! Having one other node run requests.

use bytes::Bytes;

use super::Router;
use crate::cluster::map::NodeId;
use crate::redis::command::{Command, Flags, Request};
use crate::redis::executor::{self, Blocked, Ran};
use crate::redis::keyspace::HashSlot;
use crate::redis::link::{Answer, Link, Terms};
use crate::redis::resp::split;
use crate::redis::{Protocol, Reply};

/// Appends a request, as a client would send it.
pub fn encode(body: &mut Vec<u8>, args: &[&[u8]]) {
    let mut request = Reply::new(body, Protocol::Resp2);
    request.array(args.len() as u64);
    args.iter().for_each(|argument| request.bulk(argument));
}

pub fn encode_all(requests: &[Request<'_>]) -> Vec<u8> {
    let mut body = Vec::new();
    requests.iter().for_each(|request| encode(&mut body, request.args));
    body
}

/// Whether they may be run again, although they may have run.
pub fn only_read(requests: &[Request<'_>]) -> bool {
    requests.iter().all(|request| request.command.has(Flags::READONLY))
}

/// Whether it changes the connection, which another node cannot.
fn acts_on_connection(command: &Command) -> bool {
    command.has(Flags::NOSCRIPT) && matches!(command.group, "connection" | "pubsub")
}

impl Router<'_> {
    /// Waits for what the client's next requests may depend on. Returns false if that is in doubt.
    pub(super) async fn settle(&mut self) -> bool {
        self.client.let_others_hear(self.service).await;
        executor::settle(self.client).await
    }

    pub(super) fn terms(&self, resumes: bool) -> Terms {
        let client = &self.client;
        let (db, protocol, waited) = (client.db, client.protocol, client.state.waited);
        Terms { client: client.peer.address, db, protocol, resumes, waited, scope: None }
    }

    pub(super) async fn forward(
        &mut self,
        requests: &[Request<'_>],
        slot: HashSlot,
        node: NodeId,
    ) -> Ran {
        let first = requests[0];
        if !self.settle().await {
            return self.hang_up(requests);
        } else if first.command.is_exec() {
            return self.forward_transaction(first, node).await;
        } else if first.command.is_watch() {
            return self.forward_watch(first, slot, node).await;
        }
        let Some(mut link) = Link::open(self.service, self.worker, node).await else {
            return Ran::many(0);
        };
        match link.call(self.terms(false), &encode_all(requests)).await {
            Ok((Answer::Done { .. }, replies)) => self.relay(replies),
            Ok((Answer::Blocked, _)) => {
                Ran { count: 1, blocked: Some(Blocked::elsewhere(self.client, first, link)) }
            }
            Err(_) if only_read(requests) => Ran::many(0),
            Err(_) => self.hang_up(requests),
        }
    }

    fn relay(&mut self, replies: Bytes) -> Ran {
        self.output.extend_from_slice(&replies);
        Ran::many(split::replies(replies).count())
    }

    /// The master keeps the watch, for as long as the connection keeps the link.
    async fn forward_watch(&mut self, request: Request<'_>, slot: HashSlot, node: NodeId) -> Ran {
        let resumes = self.client.state.has_lent_watch();
        let link = match resumes {
            true => self.client.state.take_watch_link(node),
            false => Link::open(self.service, self.worker, node).await,
        };
        if let Some(mut link) = link
            && let Ok((_, replies)) = link.call(self.terms(resumes), &encode_all(&[request])).await
            && !replies.is_empty()
        {
            self.client.state.lend_watch(self.service, slot, link);
            return self.relay(replies);
        }
        if resumes {
            // The earlier keys are no longer watched, so EXEC will fail whatever these do.
            self.reply().ok();
        }
        Ran::many(resumes.into())
    }

    async fn forward_transaction(&mut self, exec: Request<'_>, node: NodeId) -> Ran {
        let queue = self.client.state.queue().expect("only then has EXEC a slot");
        if let Some(saved) = queue.requests.iter().find(|it| acts_on_connection(it.command)) {
            let error = format!(
                "EXECABORT Transaction discarded because of: '{}' cannot be in a transaction \
                 whose keys are on another node",
                saved.command.name
            );
            return self.refuse(exec, &error);
        }
        let (mut body, count) = (Vec::new(), queue.requests.len() + 2);
        encode(&mut body, &[b"MULTI"]);
        queue.requests.iter().for_each(|saved| encode(&mut body, &saved.args()));
        encode(&mut body, exec.args);

        let is_watching = self.client.state.watched_slot().is_some();
        let link = match is_watching {
            true => self.client.state.take_watch_link(node),
            false => Link::open(self.service, self.worker, node).await,
        };
        if let Some(mut link) = link {
            let Ok((Answer::Done { db }, replies)) =
                link.call(self.terms(is_watching), &body).await
            else {
                return self.hang_up(&[exec]);
            };
            if let Some(reply) = split::replies(replies).nth(count - 1) {
                self.client.db = db;
                self.client.state.reset(self.service);
                return self.relay(reply);
            }
        }
        if is_watching {
            // The keys were watched by an earlier master.
            self.client.state.reset(self.service);
            self.reply().null_array();
        }
        Ran::many(is_watching.into())
    }
}
