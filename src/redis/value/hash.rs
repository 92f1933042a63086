//! Hashes.

use std::ops::Range;

use super::reader::Reader;
use super::{Order, Value, check_name, check_value};
use crate::redis::error::Result;

/// A hash. A small one keeps its fields in the order they were added.
#[derive(Clone)]
pub struct Hash<'a>(pub(super) Value<'a>);

/// Some of a hash's fields, with their values.
pub struct Pairs<'a>(Reader<'a>, usize);

/// Some of a hash's fields, or of a set's members.
pub struct Names<'a>(Reader<'a>, usize);

impl<'a> Hash<'a> {
    pub fn len(&self) -> u64 {
        self.0.len()
    }

    pub async fn get(&self, field: &[u8]) -> Result<Option<Vec<u8>>> {
        let Ok(place) = self.0.find(&self.0.key_of(field)).await? else { return Ok(None) };
        self.0.value_at(place).await.map(Some)
    }

    pub async fn value_len(&self, field: &[u8]) -> Result<Option<u64>> {
        Ok(self.0.find(&self.0.key_of(field)).await?.ok().map(|place| place.entry().1.len()))
    }

    /// Returns whether the field is new.
    pub async fn insert(&self, field: &[u8], value: &[u8]) -> Result<bool> {
        check_name(field).and(check_value(value.len() as u64))?;
        let key = self.0.key_of(field);
        let found = self.0.find(&key).await?.map(|place| place.position);
        match found {
            Ok(position) => self.0.set(position, value).await?,
            Err(position) => self.0.insert(position, &key, value).await?,
        }
        self.0.index_if_large().await.map(|()| found.is_err())
    }

    /// Returns whether it had the field.
    pub async fn remove(&self, field: &[u8]) -> Result<bool> {
        self.0.remove_named(field).await
    }

    pub fn read(&self, range: Range<u64>) -> Pairs<'a> {
        Pairs(self.0.read(range, Order::Forward), self.0.name_offset())
    }

    pub fn fields(&self, range: Range<u64>) -> Names<'a> {
        Names::of(&self.0, range)
    }

    /// The positions of about `count` fields from `cursor` on, and the next cursor.
    pub async fn scan(&self, cursor: u64, count: usize) -> Result<(Range<u64>, u64)> {
        self.0.scan(cursor, count as u64, self.len()).await
    }
}

impl Pairs<'_> {
    pub async fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        Ok(self.0.next().await?.map(|(key, value)| (&key[self.1..], value)))
    }
}

impl<'a> Names<'a> {
    pub(super) fn of(value: &Value<'a>, range: Range<u64>) -> Self {
        Self(value.read(range, Order::Forward), value.name_offset())
    }

    pub async fn next(&mut self) -> Result<Option<&[u8]>> {
        Ok(self.0.next_key().await?.map(|key| &key[self.1..]))
    }
}
