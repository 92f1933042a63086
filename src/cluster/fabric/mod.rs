//! Connections between nodes: encrypted, authenticated by the shared secret, and versioned.

use std::io;

use bytes::BytesMut;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::map::NodeId;
use crate::io::Io;

/// What a connection is for, which decides the thread that answers it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// Consensus, heartbeats and operators' requests, for the control thread. The rest are for
    /// workers.
    Control,
    /// From a master to a replica.
    Replication {
        /// Its name.
        namespace: String,
    },
    /// Aerospike requests for the master of their partitions.
    Aerospike,
    /// Redis requests, or published messages.
    Redis {
        /// Its name.
        namespace: String,
    },
}

/// One node's way of reaching others. Any thread may use it.
pub struct Fabric {}

impl Fabric {
    /// Connects to `host:port`. Fails if `expected` is given and another node answers.
    /// It has no time limit of its own.
    pub async fn connect(
        &self,
        _io: &Io,
        _address: &str,
        _expected: Option<NodeId>,
        _purpose: Purpose,
    ) -> io::Result<Channel> {
        todo!()
    }
}

/// A stream of bytes to and from another node, tied to one thread.
///
/// One task may send while another receives. Dropping a receive loses nothing; after a dropped
/// send, the channel must be dropped too.
pub struct Channel {}

impl Channel {
    /// Who is at the other end.
    pub fn peer(&self) -> NodeId {
        todo!()
    }

    /// What it is for.
    pub fn purpose(&self) -> &Purpose {
        todo!()
    }

    /// Takes the bytes of `output` to be sent. Waits only if the peer is not keeping up.
    pub async fn send(&self, _output: &mut Vec<u8>) -> io::Result<()> {
        todo!()
    }

    /// Waits for more bytes and appends them to `input`. Returns false at the end of the stream.
    pub async fn receive(&self, _input: &mut BytesMut) -> io::Result<bool> {
        todo!()
    }

    /// Sends one message.
    pub async fn send_message(&self, message: &impl Serialize) -> io::Result<()> {
        let mut output = Vec::new();
        put_message(&mut output, message);
        self.send(&mut output).await
    }

    /// Waits for one message. `input` keeps what has arrived beyond it.
    pub async fn receive_message<T: DeserializeOwned>(
        &self,
        input: &mut BytesMut,
    ) -> io::Result<T> {
        loop {
            if let Some(message) = take_message(input)? {
                return Ok(message);
            } else if !self.receive(input).await? {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

/// The longest message.
const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// Appends a message: four bytes of length, and its postcard encoding.
pub fn put_message(output: &mut Vec<u8>, message: &impl Serialize) {
    let start = output.len();
    output.extend([0; 4]);
    *output = postcard::to_extend(message, std::mem::take(output)).expect("it is plain data");
    let length = (output.len() - start - 4) as u32;
    output[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Takes the first message out of `input`, if all of it is there.
pub fn take_message<T: DeserializeOwned>(input: &mut BytesMut) -> io::Result<Option<T>> {
    let Some((length, rest)) = input.split_first_chunk() else { return Ok(None) };
    let length = u32::from_le_bytes(*length) as usize;
    if length > MAX_MESSAGE_BYTES {
        return Err(io::Error::other("a message is too long"));
    }
    let Some(body) = rest.get(..length) else { return Ok(None) };
    let message = postcard::from_bytes(body).map_err(io::Error::other)?;
    bytes::Buf::advance(input, 4 + length);
    Ok(Some(message))
}
