//! Long byte strings, cut into consecutive pages. A page leaves out its trailing zeros.

use std::ops::{ControlFlow, Range};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::Value;
use super::node::{Run, Stored};
use crate::redis::error::Result;

pub const PIECE_BYTES: u64 = 32 << 10;
/// A longer value gets pages of its own, so that changing its neighbours does not rewrite it.
const MAX_NEIGHBOURLY_BYTES: usize = 4 << 10;
const PIECES_AT_ONCE: usize = 32;
static ZEROS: [u8; PIECE_BYTES as usize] = [0; PIECE_BYTES as usize];

/// The number of each piece that a range touches, and the part of that piece.
fn pieces(range: Range<u64>) -> impl Iterator<Item = (u64, Range<usize>)> {
    let numbers = range.start / PIECE_BYTES..range.end.div_ceil(PIECE_BYTES);
    let parts = numbers.map(move |number| {
        let within = |at: u64| at.saturating_sub(number * PIECE_BYTES).min(PIECE_BYTES) as usize;
        (number, within(range.start)..within(range.end))
    });
    parts.filter(|(_, part)| !part.is_empty())
}

impl Value<'_> {
    /// Shows `visit` a range of a run, in order.
    pub(super) async fn visit_run(
        &self,
        run: Run,
        range: Range<u64>,
        mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        let read = async |(number, part)| {
            self.piece(run.first_page + number).await.map(|piece| (piece, part))
        };
        let mut reads = stream::iter(pieces(range)).map(read).buffered(PIECES_AT_ONCE);
        while let Some((piece, part)) = reads.try_next().await? {
            let kept = piece.bytes().get(part.start..).unwrap_or_default();
            let kept = &kept[..kept.len().min(part.len())];
            let mut parts = [kept, &ZEROS[kept.len()..part.len()]].into_iter();
            if parts
                .try_for_each(
                    |it| if it.is_empty() { ControlFlow::Continue(()) } else { visit(it) },
                )
                .is_break()
            {
                break;
            }
            self.pager.step().await?;
        }
        Ok(())
    }

    /// Replaces the contents of `out` by a value.
    pub(super) async fn read_into(&self, value: Stored<'_>, out: &mut Vec<u8>) -> Result<()> {
        out.clear();
        out.reserve(value.len() as usize);
        match value {
            Stored::Here(bytes) => out.extend_from_slice(bytes),
            Stored::Apart(run) => {
                Box::pin(self.visit_run(run, 0..run.bytes, append_to(out))).await?
            }
        }
        Ok(())
    }

    /// Writes into a run. Only the run that was made last may grow.
    pub(super) async fn write_run(&self, run: &mut Run, offset: u64, bytes: &[u8]) -> Result<()> {
        let end = offset + bytes.len() as u64;
        let (old_pieces, new_pieces) = (run.bytes.div_ceil(PIECE_BYTES), end.div_ceil(PIECE_BYTES));
        if end > run.bytes {
            run.first_page = self.allocate(new_pieces - old_pieces) - old_pieces;
            self.resize(run.bytes, end);
            run.bytes = end;
        }
        let gap = old_pieces..if bytes.is_empty() { new_pieces } else { offset / PIECE_BYTES };
        gap.for_each(|number| self.put_piece(run.first_page + number, Vec::new()));
        let mut rest = bytes;
        for (number, part) in pieces(offset..end) {
            self.begin_step().await?;
            let page = run.first_page + number;
            let mut piece = match number < old_pieces && part.len() < PIECE_BYTES as usize {
                true => self.piece(page).await?.bytes().to_vec(),
                false => Vec::new(),
            };
            overwrite(&mut piece, part.start, rest.split_off(..part.len()).expect("they add up"));
            piece.truncate(piece.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1));
            self.put_piece(page, piece);
        }
        Ok(())
    }

    /// What an entry holds for a value.
    pub(super) async fn store<'v>(&self, value: &'v [u8]) -> Result<Stored<'v>> {
        if value.len() <= MAX_NEIGHBOURLY_BYTES {
            return Ok(Stored::Here(value));
        }
        let mut run = Run::default();
        Box::pin(self.write_run(&mut run, 0, value)).await?;
        self.contents.pages.borrow_mut().runs += 1;
        Ok(Stored::Apart(run))
    }

    /// Frees the pages of an entry's value, if it has any.
    pub(super) fn forget(&self, value: Stored<'_>) {
        if let Stored::Apart(run) = value {
            for (number, part) in pieces(0..run.bytes) {
                self.free(run.first_page + number, part.len() as u64);
            }
            self.contents.pages.borrow_mut().runs -= 1;
        }
    }
}

/// Writes `bytes` at `offset`, filling any gap with zeros.
pub fn overwrite(target: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    target.resize(target.len().max(offset), 0);
    let (over, beyond) = bytes.split_at(bytes.len().min(target.len() - offset));
    target[offset..][..over.len()].copy_from_slice(over);
    target.extend_from_slice(beyond);
}

/// A visitor that collects what it is shown.
pub fn append_to(out: &mut Vec<u8>) -> impl FnMut(&[u8]) -> ControlFlow<()> {
    |bytes| {
        out.extend_from_slice(bytes);
        ControlFlow::Continue(())
    }
}
