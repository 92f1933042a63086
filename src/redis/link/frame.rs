//! What nodes send each other on a Redis channel: a small message, and a body of any size.

use std::io::{self, ErrorKind};

use bytes::{Buf, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cluster::fabric::{Channel, put_message, take_message};

const LENGTH_BYTES: usize = size_of::<u64>();

pub fn new(message: &impl Serialize, body: &[u8]) -> Vec<u8> {
    let mut output = Vec::with_capacity(64 + body.len());
    put(&mut output, message, body);
    output
}

pub fn put(output: &mut Vec<u8>, message: &impl Serialize, body: &[u8]) {
    let start = output.len();
    output.extend([0; LENGTH_BYTES]);
    put_message(output, message);
    output.extend_from_slice(body);
    let length = (output.len() - start - LENGTH_BYTES) as u64;
    output[start..][..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
}

/// Takes the first out of `input`, if all of it is there.
pub fn take<T: DeserializeOwned>(input: &mut BytesMut) -> io::Result<Option<(T, BytesMut)>> {
    let Some((length, rest)) = input.split_first_chunk() else { return Ok(None) };
    let length = u64::from_le_bytes(*length) as usize;
    if rest.len() < length {
        return Ok(None);
    }
    input.advance(LENGTH_BYTES);
    let mut body = input.split_to(length);
    Ok(Some((take_message(&mut body)?.ok_or(ErrorKind::InvalidData)?, body)))
}

/// Waits for one. Dropping this loses nothing.
pub async fn receive<T: DeserializeOwned>(
    channel: &Channel,
    input: &mut BytesMut,
) -> io::Result<(T, BytesMut)> {
    loop {
        if let Some(frame) = take(input)? {
            return Ok(frame);
        } else if !channel.receive(input).await? {
            return Err(ErrorKind::UnexpectedEof.into());
        }
    }
}
