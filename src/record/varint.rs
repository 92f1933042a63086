//! LEB128 numbers, and byte strings prefixed with one.

use integer_encoding::VarInt;

/// The longest encoding of a 64-bit number.
pub const MAX_BYTES: usize = 10;

/// Appends a number.
pub fn put(out: &mut Vec<u8>, value: u64) {
    if value < 0x80 {
        return out.push(value as u8);
    }
    let mut bytes = [0; MAX_BYTES];
    let length = value.encode_var(&mut bytes);
    out.extend_from_slice(&bytes[..length]);
}

/// Takes a number off the front.
#[inline]
pub fn take(input: &mut &[u8]) -> Option<u64> {
    if let [small @ ..0x80, rest @ ..] = *input {
        *input = rest;
        return Some((*small).into());
    }
    let (value, length) = u64::decode_var(input)?;
    *input = &input[length..];
    Some(value)
}

/// Takes a length, and that many bytes, off the front.
pub fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(take(input)?).ok()?;
    input.split_off(..length)
}
