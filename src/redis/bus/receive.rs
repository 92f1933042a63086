//! Acting on another node's notes.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::BytesMut;

use super::{Audience, Bus, Note};
use crate::cluster::fabric::Channel;
use crate::cluster::map::NodeId;
use crate::redis::Service;
use crate::redis::link::{Contact, frame};
use crate::redis::script::{Script, Sha};

/// Another node's channel, for as long as its subscribers count.
struct Speaker<'a> {
    service: &'a Service,
    node: NodeId,
    channel: u64,
}

/// Acts on notes until the channel ends. `input` has what has arrived of them.
pub async fn listen(
    service: &Service,
    channel: &Channel,
    mut input: BytesMut,
    follows_gap: bool,
) -> io::Result<()> {
    if follows_gap {
        // They could not tell what they have missed.
        let peers = service.clients.all();
        let subscribers = peers.iter().filter(|peer| peer.profile.lock().is_subscriber());
        subscribers.for_each(|peer| service.clients.kill(peer));
    }
    // The node tries again, and by then this one may have the map in which it is up.
    let contact = Contact::new(service, channel.peer()).ok_or(ErrorKind::NotFound)?;
    let (speaker, mut count) = (Speaker::new(service, contact.node), 0u64);
    let listening = async {
        loop {
            let mut next = Some(frame::receive::<Option<Note>>(channel, &mut input).await?);
            while let Some((note, body)) = next {
                note.map_or(Some(()), |it| speaker.act(it, &body)).ok_or(ErrorKind::InvalidData)?;
                (count, next) = (count + 1, frame::take(&mut input)?);
            }
            channel.send_message(&count).await?;
            tokio::task::coop::consume_budget().await;
        }
    };
    contact.unless_lost(listening).await
}

impl<'a> Speaker<'a> {
    fn new(service: &'a Service, node: NodeId) -> Self {
        let channel = fastrand::u64(..);
        service.pubsub.bus.nodes.lock().audiences.insert(node, Audience::new(channel));
        Self { service, node, channel }
    }

    /// `None` if the body does not fit the note.
    fn act(&self, note: Note, body: &[u8]) -> Option<()> {
        let Service { pubsub, scripts, .. } = self.service;
        match note {
            Note::Interest { topic, subscribers } => {
                self.change_audience(|audience| audience.set(topic, body, subscribers));
            }
            Note::Message { channel_bytes, is_sharded } => {
                let (channel, payload) = body.split_at_checked(channel_bytes as usize)?;
                pubsub.publish_here(channel, payload, is_sharded, &[]);
            }
            Note::Events(choice) => pubsub.bus.adopt(self.service, choice),
            Note::Script { declared, tenure } => {
                let (sha, code) = body.split_at_checked(size_of::<Sha>())?;
                let script = Script::from_parts(Sha::parse(sha)?, declared, code);
                // A client is then told that there is no such script, and sends it.
                let _ = scripts.cache.insert(&Arc::new(script), tenure);
            }
            Note::FlushScripts => scripts.cache.clear(),
        }
        Some(())
    }

    fn change_audience(&self, change: impl FnOnce(&mut Audience)) {
        let Bus { nodes, has_audience, .. } = &self.service.pubsub.bus;
        let audiences = &mut nodes.lock().audiences;
        audiences.get_mut(&self.node).filter(|it| it.channel == self.channel).map(change);
        has_audience.store(!audiences.values().all(Audience::is_empty), Relaxed);
    }
}

impl Drop for Speaker<'_> {
    fn drop(&mut self) {
        self.change_audience(|audience| *audience = Audience::new(self.channel));
    }
}
