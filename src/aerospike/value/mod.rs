//! Which bytes each particle type may hold.
//!
//! Values are stored and returned exactly as sent, and clients trust what a server returns. So a
//! value that would break its reader is stopped here.

mod geojson;
mod msgpack;

use super::wire::{ResultCode, particle};
use crate::record::MAX_RECORD_BYTES;

/// Checks that `data` is a value of type `kind`. The codes are Aerospike's.
pub fn check(kind: u8, data: &[u8]) -> Result<(), ResultCode> {
    let (valid, code) = match kind {
        _ if data.len() > MAX_RECORD_BYTES => (false, ResultCode::TOO_BIG),
        _ if is_byte_string(kind) => return Ok(()),
        particle::NULL | particle::VECTOR => return Ok(()),
        particle::INTEGER | particle::FLOAT => (data.len() == 8, ResultCode::PARAMETER),
        particle::BOOL => (matches!(data, [0 | 1]), ResultCode::PARAMETER),
        particle::HLL => (is_hyperloglog(data), ResultCode::PARAMETER),
        particle::LIST => (msgpack::is_list(data), ResultCode::SERVER_ERROR),
        particle::MAP => (msgpack::is_map(data), ResultCode::SERVER_ERROR),
        particle::GEOJSON => (geojson::is_valid(data), ResultCode::INVALID_GEOJSON),
        _ => (false, ResultCode::PARAMETER),
    };
    if valid { Ok(()) } else { Err(code) }
}

/// Whether any bytes are a value of this type, so that two can be joined.
pub fn is_byte_string(kind: u8) -> bool {
    matches!(kind, particle::STRING | particle::BLOB | particle::JAVA_BLOB..=particle::ERLANG_BLOB)
}

/// A flag byte, the index bits, the MinHash bits, an 8-byte cached count, then the registers.
fn is_hyperloglog(data: &[u8]) -> bool {
    const HEADER_BYTES: usize = 11;
    const RANK_BITS: usize = 6;
    let &[_, index_bits @ 4..=16, minhash_bits @ (0 | 4..=51), ..] = data else { return false };
    let register_bits = (RANK_BITS + usize::from(minhash_bits)) << index_bits;
    index_bits + minhash_bits <= 64 && data.len() == HEADER_BYTES + register_bits / 8
}

#[cfg(test)]
mod tests;
