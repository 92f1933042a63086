//! Lists.

use std::ops::Range;

use super::reader::Reader;
use super::{Order, Value, check_value};
use crate::redis::error::Result;

/// A list.
#[derive(Clone)]
pub struct List<'a>(pub(super) Value<'a>);

/// Some of a list's elements.
pub struct Elements<'a>(Reader<'a>);

impl<'a> List<'a> {
    pub fn len(&self) -> u64 {
        self.0.len()
    }

    pub async fn get(&self, position: u64) -> Result<Vec<u8>> {
        self.0.value_at(self.0.locate(position).await?).await
    }

    pub async fn insert(&self, position: u64, element: &[u8]) -> Result<()> {
        check_value(element.len() as u64)?;
        self.0.insert(position, &[], element).await
    }

    pub async fn set(&self, position: u64, element: &[u8]) -> Result<()> {
        check_value(element.len() as u64)?;
        self.0.set(position, element).await
    }

    pub async fn remove(&self, range: Range<u64>) -> Result<()> {
        self.0.remove(range).await
    }

    pub fn read(&self, range: Range<u64>, order: Order) -> Elements<'a> {
        Elements(self.0.read(range, order))
    }
}

impl Elements<'_> {
    pub async fn next(&mut self) -> Result<Option<&[u8]>> {
        Ok(self.0.next().await?.map(|(_, element)| element))
    }
}
