//! The four ways to say when a key expires.

use super::arguments::{self, is};
use super::key::delete;
use crate::redis::keyspace::Db;
use crate::redis::notify::Class;
use crate::redis::{Error, Result};

/// How a time is given, by the name of SET's option for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Ex,
    Px,
    ExAt,
    PxAt,
}

impl Form {
    pub fn named(word: &[u8]) -> Option<Self> {
        [("EX", Self::Ex), ("PX", Self::Px), ("EXAT", Self::ExAt), ("PXAT", Self::PxAt)]
            .into_iter()
            .find_map(|(name, form)| is(word, name).then_some(form))
    }

    /// The Unix millisecond that `time` means. It may be negative.
    pub fn deadline(self, time: i64, now_ms: u64, command: &str) -> Result<i64> {
        time.checked_mul(self.unit_ms().into())
            .and_then(|ms| ms.checked_add_unsigned(self.origin_ms(now_ms)))
            .ok_or_else(|| invalid_time(command))
    }

    /// As [`Self::deadline`], for the string commands, whose times must be positive.
    pub fn positive_deadline(self, time: &[u8], now_ms: u64, command: &str) -> Result<u64> {
        match arguments::integer(time)? {
            ..=0 => Err(invalid_time(command)),
            time => Ok(self.deadline(time, now_ms, command)?.unsigned_abs()),
        }
    }

    /// A deadline in this form, to the nearest unit.
    pub fn express(self, deadline_ms: u64, now_ms: u64) -> u64 {
        let unit_ms = u64::from(self.unit_ms());
        deadline_ms.saturating_sub(self.origin_ms(now_ms)).saturating_add(unit_ms / 2) / unit_ms
    }

    fn unit_ms(self) -> u32 {
        if matches!(self, Self::Ex | Self::ExAt) { 1000 } else { 1 }
    }

    fn origin_ms(self, now_ms: u64) -> u64 {
        if matches!(self, Self::Ex | Self::Px) { now_ms } else { 0 }
    }
}

fn invalid_time(command: &str) -> Error {
    Error::new(format!("ERR invalid expire time in '{command}' command"))
}

/// Gives an existing key a deadline, or deletes it if that has passed.
pub async fn apply(db: Db<'_>, key: &[u8], deadline_ms: u64) -> Result<()> {
    if deadline_ms <= db.now_ms() {
        delete(db, key).await?;
    } else {
        db.set_expiry(key, Some(deadline_ms)).await?;
        db.notify(Class::GENERIC, "expire", key);
    }
    Ok(())
}

/// Takes away a key's deadline, and says whether it had one.
pub async fn remove(db: Db<'_>, key: &[u8]) -> Result<bool> {
    let had_deadline = db.expiry(key).await?.flatten().is_some();
    if had_deadline {
        db.set_expiry(key, None).await?;
        db.notify(Class::GENERIC, "persist", key);
    }
    Ok(had_deadline)
}
