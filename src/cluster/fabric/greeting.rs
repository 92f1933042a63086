//! The first messages on a channel: who each side is, and which versions it knows.

use std::io;
use std::ops::RangeInclusive;

use bytes::BytesMut;
use serde::{Deserialize, Serialize};

use super::channel::Terms;
use super::{Channel, Purpose, put_message, refusal};
use crate::cluster::map::NodeId;

/// The versions of the fabric's messages that this release can use. A release that changes any
/// message adds one, and keeps the one before, so that nodes can be upgraded one at a time.
const VERSIONS: RangeInclusive<u16> = 1..=1;

pub const OTHER_NAME: &str = "the peer has another cluster `name`, or is not a node";

/// Every release must be able to read this, so fields may only be added at its end.
#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub versions: RangeInclusive<u16>,
    cluster: String,
    node: NodeId,
}

impl Greeting {
    pub fn new(cluster: &str, node: NodeId) -> Self {
        Self { versions: VERSIONS, cluster: cluster.to_owned(), node }
    }

    pub async fn call(&self, channel: Channel, purpose: Purpose) -> io::Result<Channel> {
        let (mut input, mut output) = (BytesMut::new(), Vec::new());
        put_message(&mut output, self);
        put_message(&mut output, &purpose);
        channel.send(&mut output).await?;
        let peer: Self = channel.receive_message(&mut input).await?;
        let version = self.version_with(&peer)?;
        Ok(channel.agree(Terms { peer: peer.node, version, purpose }, input))
    }

    /// Greets even a caller that it refuses, which can then see why.
    pub async fn answer(&self, channel: Channel) -> io::Result<Channel> {
        let mut input = BytesMut::new();
        let peer: Self = channel.receive_message(&mut input).await?;
        channel.send_message(self).await?;
        let version = self.version_with(&peer)?;
        let purpose = channel.receive_message(&mut input).await?;
        Ok(channel.agree(Terms { peer: peer.node, version, purpose }, input))
    }

    fn version_with(&self, peer: &Self) -> io::Result<u16> {
        let (ours, theirs) = (&self.versions, &peer.versions);
        let highest = *ours.end().min(theirs.end());
        if peer.cluster != self.cluster {
            Err(refusal(OTHER_NAME))
        } else if ours.contains(&highest) && theirs.contains(&highest) {
            Ok(highest)
        } else {
            Err(refusal(format!(
                "the peer knows fabric versions {} to {}, and this node {} to {}; upgrade one \
                 release at a time",
                theirs.start(),
                theirs.end(),
                ours.start(),
                ours.end()
            )))
        }
    }
}
