//! Messages on a stream of bytes.

use std::io;

use bytes::BytesMut;
use serde::Serialize;
use serde::de::DeserializeOwned;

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
