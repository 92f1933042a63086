//! What a connection waits for besides input: keys, the end of a pause, and other clients' signals.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::{Next, SEND_BYTES, Session};
use crate::redis::Reply;
use crate::redis::client::{Peer, Signals};
use crate::redis::command::Request;
use crate::redis::executor::Blocked;
use crate::redis::keyspace::HashSlot;
use crate::redis::pubsub::Topic;

const UNBLOCKED: &[u8] = b"UNBLOCKED client unblocked via CLIENT UNBLOCK";
const CLOSING: &[u8] = b"UNBLOCKED the connection is closing";
const UNBLOCKS: Signals = Signals::UNBLOCK.union(Signals::UNBLOCK_WITH_ERROR);

/// Why the next request cannot run yet.
pub enum Hold {
    Blocked { blocked: Box<Blocked>, is_over: bool },
    Paused,
}

impl Session<'_> {
    /// Waits until there is more to do without more input. May be dropped at any point.
    pub async fn wait(&mut self) {
        let Self { client, waker, hold, service, .. } = self;
        let signalled = signalled(&client.peer, waker, !Signals::BLOCKED);
        let Some(reason) = hold else { return signalled.await };
        let released = async {
            match reason {
                Hold::Blocked { blocked, is_over } => {
                    blocked.wait().await;
                    *is_over = true;
                }
                Hold::Paused => service.pause.changed().await,
            }
        };
        tokio::select! {
            biased;
            () = signalled => {}
            () = Box::pin(released) => drop(hold.take_if(|hold| matches!(hold, Hold::Paused))),
        }
    }

    /// Waits until the connection is to be closed without another byte.
    pub async fn killed(&self) {
        signalled(&self.client.peer, &self.waker, Signals::KILL).await;
    }

    /// To be called before the last send. A blocked command may have been served meanwhile.
    pub async fn finish(&mut self, output: &mut Vec<u8>) {
        let start = output.len();
        self.end_hold(Some(CLOSING), output).await;
        // Clients retry after a closed connection, but not after an error.
        if output.get(start) == Some(&b'-') {
            output.truncate(start);
        }
    }

    pub(super) fn block(&mut self, blocked: Blocked) {
        self.hold = Some(Hold::Blocked { blocked: Box::new(blocked), is_over: false });
        self.client.peer.raise(Signals::BLOCKED);
    }

    pub(super) fn needs_attention(&self) -> bool {
        self.hold.is_some() || self.owed_letters > 0 || !self.client.peer.signals().is_empty()
    }

    /// Does what comes before the next request. Returns `None` if that may now run.
    pub(super) async fn attend(&mut self, output: &mut Vec<u8>) -> Option<Next> {
        let signals = self.client.peer.signals();
        if signals.contains(Signals::KILL) {
            return Some(Next::Abandon);
        }
        if let Some(Hold::Blocked { is_over, .. }) = self.hold
            && (is_over || signals.intersects(UNBLOCKS))
        {
            let error = signals.contains(Signals::UNBLOCK_WITH_ERROR).then_some(UNBLOCKED);
            self.end_hold(error, output).await;
            if self.client.is_closing {
                return Some(Next::Close);
            }
        }
        if self.client.peer.lower(Signals::SLOT_MOVED).contains(Signals::SLOT_MOVED) {
            self.leave_moved_channels(output);
        }
        // Only those here now, so that a flood cannot keep the client from unsubscribing.
        if self.owed_letters == 0 && self.client.peer.lower(Signals::MAIL).contains(Signals::MAIL) {
            (self.owed_letters, _) = self.client.peer.outbox.size();
        }
        while self.owed_letters > 0 {
            if output.len() >= SEND_BYTES {
                return Some(Next::Step);
            }
            self.owed_letters -= 1;
            if let Some(letter) = self.client.peer.outbox.pop() {
                letter.deliver(Reply::new(output, self.client.protocol)).await;
            }
        }
        self.hold.is_some().then_some(Next::Wait)
    }

    async fn end_hold(&mut self, error: Option<&[u8]>, output: &mut Vec<u8>) {
        let Some(Hold::Blocked { mut blocked, .. }) = self.hold.take() else { return };
        let signals = self.client.peer.lower(Signals::BLOCKED | UNBLOCKS);
        let start = output.len();
        if !blocked.finish(self.service, &mut self.client, output, error).await {
            let mut reply = Reply::new(output, self.client.protocol);
            match error {
                Some(error) => reply.error(error),
                None if signals.intersects(UNBLOCKS) => reply.null_array(),
                None => return self.run_again(&blocked, output).await,
            }
        }
        self.end_reply(start, output);
    }

    /// Takes a displaced command to the present master of its keys.
    async fn run_again(&mut self, blocked: &Blocked, output: &mut Vec<u8>) {
        let request = Request { command: blocked.request.command, args: &blocked.request.args() };
        self.client.state.waited = blocked.waited();
        self.run_batch(&[request], output).await;
        self.client.state.waited = Duration::ZERO;
    }

    /// As in Redis Cluster, the client is then to subscribe on the slot's new master.
    fn leave_moved_channels(&mut self, output: &mut Vec<u8>) {
        let (client, placement) = (&mut self.client, self.service.placement());
        for name in client.subscriptions.names(Topic::Shard) {
            if !placement.is_mine(HashSlot::of(&name).partition()) {
                client.subscriptions.remove(
                    &self.service.pubsub,
                    &client.peer,
                    Topic::Shard,
                    &name,
                );
                let reply = Reply::new(output, client.protocol);
                client.subscriptions.confirm(reply, "sunsubscribe", Topic::Shard, Some(&name));
            }
        }
        client.subscriptions.drop_unwanted_mail(&client.peer);
        client.update_profile();
    }
}

/// Costs one load while the task's waker stays the same, which it does.
async fn signalled(peer: &Peer, known: &RefCell<Option<Waker>>, awaited: Signals) {
    poll_fn(|context| {
        let waker = context.waker();
        if !known.borrow().as_ref().is_some_and(|known| known.will_wake(waker)) {
            known.replace(Some(waker.clone()));
            peer.set_waker(waker.clone());
        }
        if peer.signals().intersects(awaited) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
