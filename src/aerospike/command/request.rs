//! What a message asks for, and the checks of it against a record that all commands share.

use std::time::Duration;

use super::require;
use crate::aerospike::wire::{self, Flags, Message, ResultCode, field, op, particle};
use crate::record::{Digest, MAX_SET_BYTES};

const MAX_BIN_NAME_BYTES: usize = 15;

/// Flags that are obeyed, or that ask for less than is done anyway. Any other would be ignored at
/// the cost of a false success.
const SUPPORTED_FLAGS: Flags = Flags::all()
    .difference(Flags::BATCH)
    .difference(Flags::SHORT_QUERY)
    .difference(Flags::RELAXED_QUERY)
    .difference(Flags::PARTITION_DONE)
    .difference(Flags::XDR);

/// A message that names one record and uses only what is implemented.
pub struct Request<'a> {
    pub message: Message<'a>,
    pub namespace: &'a [u8],
    /// Empty if none was sent.
    pub set: &'a [u8],
    pub digest: Digest,
    /// A particle type, then the key's bytes.
    pub key: Option<&'a [u8]>,
}

impl<'a> Request<'a> {
    pub fn check(message: Message<'a>) -> Result<Self, ResultCode> {
        require(SUPPORTED_FLAGS.contains(message.header.flags), ResultCode::UNSUPPORTED)?;

        let (mut namespace, mut set, mut digest, mut key) = (None, None, None, None);
        for field in message.fields() {
            let slot = match field.kind {
                field::NAMESPACE => &mut namespace,
                field::SET => &mut set,
                field::DIGEST => &mut digest,
                field::KEY => &mut key,
                _ => return Err(ResultCode::UNSUPPORTED),
            };
            require(slot.replace(field.data).is_none(), ResultCode::PARAMETER)?;
        }
        // A message without a digest is a scan.
        let digest = digest.ok_or(ResultCode::UNSUPPORTED)?;
        let digest = Digest(digest.try_into().map_err(|_| ResultCode::PARAMETER)?);
        let set = set.unwrap_or_default();
        require(is_name(set, MAX_SET_BYTES), ResultCode::PARAMETER)?;
        require(key.is_none_or(is_key), ResultCode::UNSUPPORTED)?;

        for op in message.ops() {
            require(is_supported(op.kind), ResultCode::UNSUPPORTED)?;
            require(is_name(op.name, MAX_BIN_NAME_BYTES), ResultCode::BIN_NAME)?;
        }
        Ok(Self { message, namespace: namespace.unwrap_or_default(), set, digest, key })
    }

    /// Whether any of `flags` is set.
    pub fn has(&self, flags: Flags) -> bool {
        self.message.header.flags.intersects(flags)
    }

    /// How long the client waits for the reply, if it said.
    pub fn timeout(&self) -> Option<Duration> {
        let ms = self.message.header.timeout_ms;
        (ms != 0).then(|| Duration::from_millis(ms.into()))
    }

    pub fn checks_generation(&self) -> bool {
        self.has(Flags::GENERATION_EQUAL | Flags::GENERATION_GREATER)
    }

    /// A record that does not exist has generation 0.
    pub fn check_generation(&self, stored: u16) -> Result<(), ResultCode> {
        let (sent, stored) = (self.message.header.generation, u32::from(stored));
        require(!self.has(Flags::GENERATION_EQUAL) || sent == stored, ResultCode::GENERATION)?;
        require(!self.has(Flags::GENERATION_GREATER) || sent > stored, ResultCode::GENERATION)
    }

    /// A read or a delete may leave the set out, but may not name the wrong one.
    pub fn check_set(&self, stored: &[u8]) -> Result<(), ResultCode> {
        require(self.set.is_empty() || self.set == stored, ResultCode::PARAMETER)
    }

    pub fn check_key(&self, stored: Option<&[u8]>) -> Result<(), ResultCode> {
        let differs = self.key.zip(stored).is_some_and(|(sent, stored)| sent != stored);
        require(!differs || !self.has_doubtful_key(), ResultCode::KEY_MISMATCH)
    }

    /// Whether a key was sent that does not hash to the digest. One that does is the record's
    /// key whatever is stored, which spares a device read to compare the two.
    pub fn has_doubtful_key(&self) -> bool {
        (self.key.and_then(<[u8]>::split_first))
            .is_some_and(|(&particle, key)| wire::digest(self.set, particle, key) != self.digest)
    }
}

/// Clients hold names as C strings.
fn is_name(name: &[u8], max_bytes: usize) -> bool {
    name.len() <= max_bytes && !name.contains(&0)
}

fn is_key(key: &[u8]) -> bool {
    key.split_first().is_some_and(|(&kind, data)| kind != particle::INTEGER || data.len() == 8)
}

fn is_supported(kind: u8) -> bool {
    matches!(
        kind,
        op::READ | op::WRITE | op::ADD | op::APPEND | op::PREPEND | op::TOUCH | op::DELETE
    )
}
