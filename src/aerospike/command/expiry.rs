//! The protocol's TTLs, in terms of the Unix milliseconds at which records expire.

use std::time::Duration;

use crate::aerospike::wire::{EPOCH_SECONDS, ResultCode, ttl};
use crate::record::Header;

const MAX_TTL_SECONDS: u32 = 10 * 365 * 24 * 60 * 60;

/// The expiry that a reply carries.
pub fn to_wire(expires_ms: Option<u64>) -> u32 {
    expires_ms
        .map_or(0, |ms| (ms / 1000).saturating_sub(EPOCH_SECONDS).clamp(1, u32::MAX.into()) as u32)
}

/// How long a write asks its record to live.
#[derive(Clone, Copy)]
pub struct Lifetime {
    /// `None` is forever.
    duration: Option<Duration>,
    /// Whether `duration` applies only to a new record.
    pub keeps_expiry: bool,
}

impl Lifetime {
    pub fn parse(ttl: u32, default: Option<Duration>) -> Result<Self, ResultCode> {
        let duration = match ttl {
            ttl::DEFAULT | ttl::UNCHANGED => default,
            ttl::NEVER => None,
            1..=MAX_TTL_SECONDS => Some(Duration::from_secs(ttl.into())),
            _ => return Err(ResultCode::PARAMETER),
        };
        Ok(Self { duration, keeps_expiry: ttl == ttl::UNCHANGED })
    }

    pub fn expires_ms(self, now_ms: u64) -> Option<u64> {
        self.duration.map(|duration| now_ms.saturating_add(duration.as_millis() as u64))
    }
}

/// A read's request to renew a record that has at most this share of its lifetime left.
#[derive(Clone, Copy)]
pub struct ReadTouch {
    percent: u64,
}

impl ReadTouch {
    pub fn parse(ttl: u32) -> Result<Option<Self>, ResultCode> {
        match ttl {
            ttl::DEFAULT | ttl::NEVER => Ok(None),
            1..=100 => Ok(Some(Self { percent: ttl.into() })),
            _ => Err(ResultCode::PARAMETER),
        }
    }

    /// The header with its lifetime started afresh, if that is due.
    pub fn renew<'a>(self, header: &Header<'a>, now_ms: u64) -> Option<Header<'a>> {
        let expires_ms = header.expires_ms?;
        let lifetime_ms = expires_ms.saturating_sub(header.updated_ms);
        // In whole seconds, as clients see TTLs, a hot record is renewed at most once a second.
        let remaining_seconds = (expires_ms / 1000).saturating_sub(now_ms / 1000);
        let due = now_ms / 1000 > header.updated_ms / 1000
            && remaining_seconds * 100 <= lifetime_ms.div_ceil(1000) * self.percent;
        let expires_ms = Some(now_ms.saturating_add(lifetime_ms));
        due.then_some(Header { updated_ms: now_ms, expires_ms, ..*header })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Digest;

    #[test]
    fn a_read_renews_a_record_only_near_enough_to_its_end() {
        let header = Header {
            digest: Digest([0; 20]),
            generation: 3,
            updated_ms: 1_000,
            expires_ms: Some(11_000),
            set: b"",
        };
        let renew = |percent, now_ms| ReadTouch { percent }.renew(&header, now_ms);
        assert_eq!(renew(70, 3_999), None);
        assert_eq!(renew(100, 1_999), None);
        let renewed = Header { updated_ms: 4_000, expires_ms: Some(14_000), ..header };
        assert_eq!(renew(70, 4_000), Some(renewed));
        let immortal = Header { expires_ms: None, ..header };
        assert_eq!(ReadTouch { percent: 100 }.renew(&immortal, 4_000), None);
    }

    #[test]
    fn an_expiry_outside_the_wire_range_is_never_shown_as_none() {
        assert_eq!(to_wire(None), 0);
        assert_eq!(to_wire(Some(5)), 1);
        assert_eq!(to_wire(Some((EPOCH_SECONDS + 7) * 1000 + 999)), 7);
        assert_eq!(to_wire(Some(u64::MAX)), u32::MAX);
    }
}
