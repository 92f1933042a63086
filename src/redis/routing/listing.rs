//! Commands on all keys, where those are spread: in a proxy on every node's, and else on this one's.
//!
//! Each node is told which partitions to take in, and answers for all of them or not at all. So a
//! partition that moves meanwhile is neither missed nor met twice.

use std::ops::Range;

use bytes::Bytes;

use super::scatter::{InDoubt, Parts};
use super::{DOWN, Router};
use crate::config::RedisMode;
use crate::record::PARTITIONS;
use crate::redis::command::arguments::{self, ScanOptions, Scanned};
use crate::redis::command::{Flags, Request};
use crate::redis::executor::Ran;
use crate::redis::keyspace::{Cursor, Name};
use crate::redis::placement::Partitions;
use crate::redis::resp::{MAX_OUTPUT_BYTES, split};

const ALL: Range<usize> = 0..PARTITIONS;
/// How much further each round of a scan reaches, while it finds too little.
const WIDENING: usize = 8;

enum Failure {
    Unknown,
    /// With this reply.
    Refused(Bytes),
}

impl From<InDoubt> for Failure {
    fn from(InDoubt: InDoubt) -> Self {
        Self::Unknown
    }
}

fn refused(error: &str) -> Failure {
    Failure::Refused(format!("-{error}\r\n").into())
}

impl Router<'_> {
    pub(super) async fn list(&mut self, request: Request<'_>) -> Ran {
        let outcome = match request.command.name {
            "scan" => self.scan(request).await,
            _ => self.survey(request, ALL).await.map(|replies| self.merge(request, &replies)),
        };
        match outcome {
            Ok(()) => {}
            Err(Failure::Refused(error)) => self.reply().extend(&error),
            Err(Failure::Unknown) => return self.hang_up(&[request]),
        }
        Ran::many(1)
    }

    fn merge(&mut self, request: Request<'_>, replies: &[Bytes]) {
        let mut reply = self.reply();
        match request.command.name {
            "dbsize" => {
                reply.integer(replies.iter().flat_map(|it| split::integer(it)).sum::<i64>())
            }
            "keys" => {
                let keys = replies.iter().flat_map(split::elements);
                reply.array(keys.clone().count() as u64);
                keys.for_each(|key| reply.extend(&key));
            }
            "randomkey" => {
                let keys: Vec<_> = replies.iter().filter_map(|it| split::bulk(it)).collect();
                reply.optional(fastrand::choice(keys));
            }
            _ => reply.ok(),
        }
    }

    /// Asks for one partition at first, so that a large namespace is not read in vain.
    async fn scan(&mut self, request: Request<'_>) -> Result<(), Failure> {
        // The nodes that are asked say what is wrong with these.
        let start = arguments::cursor(request.args[1]).map_or(0, |it| Cursor(it).partition());
        let count = ScanOptions::parse(&request.args[2..], Scanned::Keys).map_or(0, |it| it.count);
        let mut span = if self.service.mode == RedisMode::Proxy { 1 } else { PARTITIONS };
        let (mut from, mut keys) = (start.min(PARTITIONS - 1), Vec::new());
        let next = loop {
            let to = (from + span).min(PARTITIONS);
            let (mut next, before) = (Cursor::start_of(to), keys.len());
            for reply in self.survey(request, from..to).await? {
                let mut fields = split::elements(&reply);
                let cursor = fields.next().and_then(|it| arguments::cursor(split::bulk(&it)?).ok());
                next = cursor.filter(|it| *it != 0).map_or(next, |it| next.min(Cursor(it)));
                keys.extend(fields.flat_map(|array| split::elements(&array)));
            }
            // What lies beyond the first node to stop comes again in the next step.
            let cursor_of = |key: &[u8]| Cursor::of(&Name::new(0, key).digest());
            let is_later =
                |key: &mut Bytes| split::bulk(key).is_some_and(|it| cursor_of(it) >= next);
            keys.extract_if(before.., is_later).for_each(drop);
            if next < Cursor::start_of(to) || to == PARTITIONS || keys.len() >= count {
                break next;
            }
            (from, span) = (to, span * WIDENING);
        };
        let mut reply = self.reply();
        reply.array(2);
        reply.bulk(itoa::Buffer::new().format(next.for_client()).as_bytes());
        reply.array(keys.len() as u64);
        keys.iter().for_each(|key| reply.extend(key));
        Ok(())
    }

    /// Replies that together take in each of `partitions` once.
    async fn survey(
        &mut self,
        request: Request<'_>,
        partitions: Range<usize>,
    ) -> Result<Vec<Bytes>, Failure> {
        let mut left: Partitions = partitions.map(|it| it as u16).collect();
        let (mut replies, mut most, mut may_have_written) = (Vec::new(), PARTITIONS, false);
        let failure = loop {
            let (parts, unasked) = self.share_out(request, &left, most);
            let (before, mut errors) = (replies.len(), Vec::new());
            left = unasked;
            for (node, reply) in self.dispatch(&parts).await? {
                match reply {
                    _ if reply.is_empty() => left.extend(parts[&node].scope.iter().flatten()),
                    _ if split::is_error(&reply) => errors.push(reply),
                    _ => replies.push(reply),
                }
            }
            may_have_written |= request.command.has(Flags::WRITE) && errors.len() < parts.len();
            if let Some(error) = errors.pop() {
                break Failure::Refused(error);
            } else if replies.iter().map(Bytes::len).sum::<usize>() > MAX_OUTPUT_BYTES {
                break refused("ERR the reply would be larger than 1 GiB");
            } else if left.is_empty() {
                return Ok(replies);
            } else if replies.len() > before {
                self.stalled_since = None;
            } else if self.pause().await {
                // Fewer partitions are likelier to be all at rest during a rebalance.
                most = most.div_ceil(2).max(64);
            } else {
                self.client.has_waited_in_vain = true;
                break refused(DOWN);
            }
            left.sort_unstable();
        };
        Err(if may_have_written { Failure::Unknown } else { failure })
    }

    /// Gives each master at `most` so many of `partitions`. Also returns those left for later.
    fn share_out<'r>(
        &self,
        request: Request<'r>,
        partitions: &[u16],
        most: usize,
    ) -> (Parts<'r>, Partitions) {
        let (placement, mut parts, mut later) =
            (self.service.placement(), Parts::new(), Vec::new());
        for &partition in partitions {
            match placement.master(partition.into()) {
                Some(node) if node == placement.me || self.service.mode == RedisMode::Proxy => {
                    let scope = parts.entry(node).or_default().scope.get_or_insert_default();
                    if scope.len() < most { scope } else { &mut later }.push(partition);
                }
                Some(_) => {}
                None => later.push(partition),
            }
        }
        parts.values_mut().for_each(|part| part.requests.push(request));
        (parts, later)
    }
}
