//! Sets.

use std::ops::Range;

use super::pages::ROOT;
use super::{Names, Value, check_name};
use crate::redis::error::Result;
use crate::redis::number::integer;

/// A set. A small one keeps its members in the order they were added, or in numeric order while
/// all are integers, as Redis's do.
#[derive(Clone)]
pub struct Set<'a>(pub(super) Value<'a>);

impl<'a> Set<'a> {
    pub fn len(&self) -> u64 {
        self.0.len()
    }

    pub async fn contains(&self, member: &[u8]) -> Result<bool> {
        Ok(self.0.find(&self.0.key_of(member)).await?.is_ok())
    }

    /// Returns whether the member is new.
    pub async fn insert(&self, member: &[u8]) -> Result<bool> {
        check_name(member)?;
        let key = self.0.key_of(member);
        let Some(position) = self.0.find(&key).await?.err() else { return Ok(false) };
        self.0.insert(self.numeric_position(member).unwrap_or(position), &key, &[]).await?;
        self.0.index_if_large().await.map(|()| true)
    }

    /// Where an integer goes in a small set of integers.
    fn numeric_position(&self, member: &[u8]) -> Option<u64> {
        let new = integer(member).filter(|_| !self.0.is_indexed())?;
        let leaf = self.0.node(ROOT);
        let is_below = |slot| integer(leaf.key(slot)).map(|other| u64::from(other < new));
        (0..leaf.count()).map(is_below).sum()
    }

    /// Returns whether it had the member.
    pub async fn remove(&self, member: &[u8]) -> Result<bool> {
        self.0.remove_named(member).await
    }

    pub fn read(&self, range: Range<u64>) -> Names<'a> {
        Names::of(&self.0, range)
    }

    /// The positions of about `count` members from `cursor` on, and the next cursor.
    pub async fn scan(&self, cursor: u64, count: usize) -> Result<(Range<u64>, u64)> {
        self.0.scan(cursor, count as u64, self.len()).await
    }
}
