//! Having several nodes run requests at once, and putting their replies in order.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::future::join_all;

use super::forward::{encode_all, only_read};
use super::{DOWN, Need, Router};
use crate::cluster::map::NodeId;
use crate::redis::command::Request;
use crate::redis::executor::{self, Ran, WINDOW_REPLY_BYTES};
use crate::redis::keyspace::HashSlot;
use crate::redis::link::{Link, Terms};
use crate::redis::placement::Partitions;
use crate::redis::resp::{MAX_OUTPUT_BYTES, split};
use crate::redis::{Abort, Error};

/// How many keys of one command are asked for at once.
const KEYS_AT_ONCE: usize = 1024;

/// One node's share of some work.
#[derive(Default)]
pub struct Part<'a> {
    pub requests: Vec<Request<'a>>,
    pub scope: Option<Partitions>,
}

pub type Parts<'a> = BTreeMap<NodeId, Part<'a>>;

/// The outcome of a write is unknown.
pub struct InDoubt;

/// Whether it only reads, and each key by itself.
pub fn can_divide(request: Request<'_>) -> bool {
    matches!(request.command.name, "mget" | "exists" | "touch")
}

impl Router<'_> {
    /// Runs neighbouring data commands, up to the first whose keys span slots.
    pub(super) async fn run_pipeline(&mut self, requests: &[Request<'_>]) -> Ran {
        let slot_of = |request: &Request<'_>| match self.need(*request) {
            Need::Slot(slot) => Some(slot),
            _ => None,
        };
        let slots: Vec<_> = requests.iter().map_while(slot_of).collect();
        let Ok(replies) = self.scatter(requests, &slots).await else {
            return self.hang_up(requests);
        };
        replies.iter().for_each(|reply| self.output.extend_from_slice(reply));
        Ran::many(replies.len())
    }

    /// Runs a command that [`can_divide`], for one key at a time.
    pub(super) async fn divide(&mut self, request @ Request { command, args }: Request<'_>) -> Ran {
        let (mut keys, start, mut sum) = (&args[1..], self.output.len(), 0);
        let is_list = command.name == "mget";
        if is_list {
            self.reply().array(keys.len() as u64);
        }
        while !keys.is_empty() {
            let pairs: Vec<_> = keys.iter().take(KEYS_AT_ONCE).map(|key| [args[0], key]).collect();
            let singles: Vec<_> = pairs.iter().map(|args| Request { command, args }).collect();
            let slots: Vec<_> = pairs.iter().map(|[_, key]| HashSlot::of(key)).collect();
            let Ok(replies) = self.scatter(&singles, &slots).await else {
                self.output.truncate(start);
                return self.hang_up(&[request]);
            };
            if let Some(error) = replies.iter().find(|reply| split::is_error(reply)) {
                self.output.truncate(start);
                self.output.extend_from_slice(error);
                return Ran::many(1);
            }
            sum += replies.iter().filter_map(|reply| split::integer(reply)).sum::<i64>();
            replies.iter().flat_map(split::elements).for_each(|it| self.reply().extend(&it));
            if let Err(Error::Abort(Abort::Refused(error))) = self.reply().check_size() {
                self.output.truncate(start);
                return self.refuse(request, &error);
            }
            keys = &keys[replies.len()..];
        }
        if !is_list {
            self.reply().integer(sum);
        }
        Ran::many(1)
    }

    /// Runs each request that has a slot on that slot's master, and so those of a key in order.
    /// Returns the replies to one or more at the front. The others have not run.
    async fn scatter(
        &mut self,
        requests: &[Request<'_>],
        slots: &[HashSlot],
    ) -> Result<Vec<Bytes>, InDoubt> {
        let (mut replies, mut bytes) = (vec![None; slots.len()], 0);
        loop {
            let placement = self.service.placement();
            let (mut parts, mut places) = (Parts::new(), BTreeMap::<_, Vec<_>>::new());
            for place in (0..replies.len()).filter(|place| replies[*place].is_none()) {
                if let Some(master) = placement.master(slots[place].partition()) {
                    parts.entry(master).or_default().requests.push(requests[place]);
                    places.entry(master).or_default().push(place);
                }
            }
            let before = bytes;
            for (node, answered) in self.dispatch(&parts).await? {
                bytes += answered.len();
                for (place, reply) in places[&node].iter().zip(split::replies(answered)) {
                    replies[*place] = Some(reply);
                }
            }
            // Only the gaps must be filled before any can be sent.
            replies.truncate(
                replies.iter().rposition(Option::is_some).map_or(usize::MAX, |it| it + 1),
            );
            if replies.iter().all(Option::is_some) {
                return Ok(replies.into_iter().flatten().collect());
            } else if bytes > MAX_OUTPUT_BYTES {
                return Err(InDoubt);
            } else if bytes > before {
                self.stalled_since = None;
            } else if !self.pause().await {
                self.client.has_waited_in_vain = true;
                let down = Bytes::from(format!("-{DOWN}\r\n"));
                return Ok(replies.into_iter().map(|it| it.unwrap_or(down.clone())).collect());
            }
        }
    }

    /// Gives each node one try at its part. Returns its replies to as many requests as it ran.
    pub(super) async fn dispatch(
        &mut self,
        parts: &Parts<'_>,
    ) -> Result<Vec<(NodeId, Bytes)>, InDoubt> {
        let Self { service, worker, .. } = *self;
        let me = service.placement().me;
        let others = parts.iter().filter(|(node, _)| **node != me);
        if others.clone().next().is_some() && !self.settle().await {
            return Err(InDoubt);
        }
        let calls = join_all(others.map(|(&node, Part { requests, scope })| {
            let terms = Terms { scope: scope.clone(), ..self.terms(false) };
            async move {
                let Some(mut link) = Link::open(service, worker, node).await else {
                    return Ok((node, Bytes::new()));
                };
                match link.call(terms, &encode_all(requests)).await {
                    Ok((_, replies)) => Ok((node, replies)),
                    Err(_) if only_read(requests) => Ok((node, Bytes::new())),
                    Err(_) => Err(InDoubt),
                }
            }
        }));
        let here = async { Some(Ok((me, self.run_part(parts.get(&me)?).await))) };
        let (answers, own) = tokio::join!(biased; calls, here);
        answers.into_iter().chain(own).collect()
    }

    async fn run_part(&mut self, part: &Part<'_>) -> Bytes {
        let (mut rest, mut output) = (&part.requests[..], Vec::new());
        self.client.state.scope.clone_from(&part.scope);
        while output.len() < WINDOW_REPLY_BYTES
            && let Some(local @ [_, ..]) = rest.get(..self.count_local(rest))
            && let count @ 1.. =
                executor::run(self.service, self.worker, self.client, local, &mut output)
                    .await
                    .count
        {
            rest = &rest[count..];
        }
        self.client.state.scope = None;
        output.into()
    }
}
