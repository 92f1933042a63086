//! Strings.

use std::ops::{ControlFlow, Range};

use super::contents::Body;
use super::node::Run;
use super::run::{PIECE_BYTES, append_to, overwrite};
use super::{Value, check_value};
use crate::redis::error::Result;

/// How much of a string is in memory at once while it is copied.
const COPY_BYTES: u64 = 4 << 20;

/// A string.
#[derive(Clone)]
pub struct Text<'a>(pub(super) Value<'a>);

impl Text<'_> {
    pub fn len(&self) -> u64 {
        self.run().map_or_else(|| self.0.contents.root_bytes() as u64, |run| run.bytes)
    }

    /// Shows `visit` a range, in pieces.
    pub async fn visit(
        &self,
        range: Range<u64>,
        mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        if let Some(run) = self.run() {
            return Box::pin(self.0.visit_run(run, range, visit)).await;
        }
        if !range.is_empty() {
            let _ = self.with_short(|all| visit(&all[range.start as usize..range.end as usize]));
        }
        Ok(())
    }

    pub async fn to_vec(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut out = Vec::with_capacity(range.end.saturating_sub(range.start) as usize);
        self.visit(range, append_to(&mut out)).await?;
        Ok(out)
    }

    /// Writes `bytes` at `offset`, filling any gap with zeros.
    pub async fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let end = offset.saturating_add(bytes.len() as u64);
        check_value(end)?;
        self.0.begin_change().await?;
        if end > PIECE_BYTES || self.run().is_some() {
            return Box::pin(self.write_long(offset, bytes)).await;
        }
        let mut short = self.take_short();
        self.0.pager.hold((end as usize).saturating_sub(short.len()));
        overwrite(&mut short, offset as usize, bytes);
        self.0.contents.body.replace(Body::Short(short));
        Ok(())
    }

    async fn write_long(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut run = self.run().unwrap_or_default();
        if run.bytes == 0 {
            self.0.write_run(&mut run, 0, &self.take_short()).await?;
        }
        self.0.write_run(&mut run, offset, bytes).await?;
        self.0.contents.body.replace(Body::Long(run.bytes));
        Ok(())
    }

    pub(super) async fn copy_from(&self, source: &Self) -> Result<()> {
        for start in (0..source.len()).step_by(COPY_BYTES as usize) {
            let part = source.to_vec(start..source.len().min(start + COPY_BYTES)).await?;
            self.write(start, &part).await?;
        }
        Ok(())
    }

    fn run(&self) -> Option<Run> {
        match *self.0.contents.body.borrow() {
            Body::Long(bytes) => Some(Run { first_page: 1, bytes }),
            _ => None,
        }
    }

    fn with_short<T>(&self, look: impl FnOnce(&[u8]) -> T) -> T {
        match &*self.0.contents.body.borrow() {
            Body::Loaded(loaded) => look(loaded.value()),
            Body::Short(bytes) => look(bytes),
            Body::Long(_) | Body::Tree(_) => unreachable!("it is a short string"),
        }
    }

    fn take_short(&self) -> Vec<u8> {
        if let Body::Short(bytes) = &mut *self.0.contents.body.borrow_mut() {
            return std::mem::take(bytes);
        }
        self.with_short(<[u8]>::to_vec)
    }
}
