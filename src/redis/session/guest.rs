//! Running the requests of another node's clients, which come over a `link`.

use std::io;
use std::sync::Arc;

use bytes::BytesMut;

use super::waiting::Hold;
use super::{Next, Session};
use crate::cluster::fabric::Channel;
use crate::engine::Worker;
use crate::redis::Service;
use crate::redis::client::{Client, Peer, Signals};
use crate::redis::executor::WINDOW_REPLY_BYTES;
use crate::redis::link::{Answer, Contact, Order, Terms, frame};

/// Follows orders until the channel ends. `input` has what has arrived of them.
pub async fn host(
    service: &Service,
    worker: &Worker,
    channel: &Channel,
    mut input: BytesMut,
) -> io::Result<()> {
    let mut watching = None;
    loop {
        let (Order::Run(terms), requests) = frame::receive(channel, &mut input).await? else {
            continue;
        };
        let earlier = watching.take().filter(|_| terms.resumes);
        let mut session = earlier.unwrap_or_else(|| Session::for_guest(service, worker, &terms));
        let (client, mut output) = (&mut session.client, Vec::new());
        (client.db, client.protocol) = (terms.db, terms.protocol);
        (client.state.waited, client.state.scope) = (terms.waited, terms.scope);

        let outcome = session.run_call(requests, &mut output, channel, &mut input).await;
        session.finish(&mut output).await;
        outcome?;
        if !session.release(&output).await {
            return Err(io::Error::other("the outcome of a write is unknown"));
        }
        session.client.let_others_hear(service).await;
        channel.send(&mut frame::new(&Answer::Done { db: session.client.db }, &output)).await?;
        watching = Some(session).filter(|it| it.client.state.watched() > 0);
    }
}

impl<'a> Session<'a> {
    /// Its own node has let the client in, and lists it.
    fn for_guest(service: &'a Service, worker: &'a Worker, terms: &Terms) -> Self {
        let peer = Peer::new(0, terms.client, service.settings.current().address, 0);
        let mut client = Client::new(Arc::new(peer), service);
        (client.is_guest, client.is_authenticated) = (true, true);
        Self::new(service, worker, client)
    }

    /// Runs requests until they end, one is not for this node, or the replies are many.
    async fn run_call(
        &mut self,
        mut requests: BytesMut,
        output: &mut Vec<u8>,
        channel: &Channel,
        input: &mut BytesMut,
    ) -> io::Result<()> {
        let (mut replies, mut has_said_blocked) = (Vec::new(), false);
        loop {
            // A step does nothing more until its output has been taken.
            let next = self.step(&mut requests, &mut replies).await;
            output.append(&mut replies);
            match (next, &self.hold) {
                (Next::Step, _) if output.len() < WINDOW_REPLY_BYTES => {}
                (Next::Step, _) if self.client.state.queued().is_some() => {}
                (Next::Wait, Some(hold)) => {
                    if matches!(hold, Hold::Blocked { .. }) && !has_said_blocked {
                        has_said_blocked = true;
                        channel.send(&mut frame::new(&Answer::Blocked, &[])).await?;
                    }
                    self.wait_as_guest(channel, input).await?;
                }
                (Next::Abandon, _) => return Err(io::Error::other("the call was abandoned")),
                (Next::Step | Next::Wait | Next::Close, _) => return Ok(()),
            }
        }
    }

    /// A pop must not go on waiting for a client whose node has gone, or an element would be lost.
    async fn wait_as_guest(&mut self, channel: &Channel, input: &mut BytesMut) -> io::Result<()> {
        let contact = Contact::new(self.service, channel.peer());
        let order = async {
            match &contact {
                Some(contact) => contact.unless_lost(frame::receive(channel, input)).await,
                None => Err(io::Error::other("the client's node is down")),
            }
        };
        let order = tokio::select! {
            biased;
            order = order => order?.0,
            () = self.wait() => return Ok(()),
        };
        let Order::Unblock { with_error } = order else {
            return Err(io::Error::other("a call came before the last was answered"));
        };
        let how = if with_error { Signals::UNBLOCK_WITH_ERROR } else { Signals::UNBLOCK };
        self.client.peer.unblock(how);
        Ok(())
    }
}
