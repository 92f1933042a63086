//! Long reads that go on past bad sectors.

use std::io;
use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::{Device, Disk, PAGE_BYTES};

/// Short enough that clients' reads do not queue long behind one.
const PIECE_BYTES: usize = 256 << 10;
const PIECES_AT_ONCE: usize = 2;
const RETRIES: usize = 2;

/// What a read had to leave out.
#[derive(Debug)]
pub struct Unreadable {
    /// How much, in whole pages.
    pub bytes: usize,
    /// Why the last of it could not be read.
    pub error: io::Error,
}

impl Disk {
    /// Fills `into`, which is whole pages, with zeros in place of each page that cannot be read.
    pub async fn read_what_can_be(
        &self,
        device: &Arc<Device>,
        offset: u64,
        into: &mut [u8],
    ) -> Option<Unreadable> {
        let pieces = (offset..).step_by(PIECE_BYTES).zip(into.chunks_mut(PIECE_BYTES));
        let reads = pieces.map(|(offset, piece)| self.read_piece(device, offset, piece));
        let outcomes = stream::iter(reads).buffered(PIECES_AT_ONCE);
        outcomes.fold(None, async |all, next| Unreadable::sum(all, next)).await
    }

    async fn read_piece(
        &self,
        device: &Arc<Device>,
        offset: u64,
        piece: &mut [u8],
    ) -> Option<Unreadable> {
        let fill = async |offset, into: &mut [u8]| {
            self.read(device, offset, into.len()).await.map(|read| into.copy_from_slice(&read))
        };
        fill(offset, piece).await.err()?;
        let mut unreadable = None;
        for (offset, page) in (offset..).step_by(PAGE_BYTES).zip(piece.chunks_mut(PAGE_BYTES)) {
            let mut outcome = fill(offset, page).await;
            for _ in 0..RETRIES {
                if outcome.is_err() {
                    outcome = fill(offset, page).await;
                }
            }
            if let Err(error) = outcome {
                page.fill(0);
                unreadable =
                    Unreadable::sum(unreadable, Some(Unreadable { bytes: page.len(), error }));
            }
        }
        unreadable
    }
}

impl Unreadable {
    fn sum(earlier: Option<Self>, later: Option<Self>) -> Option<Self> {
        let earlier_bytes = earlier.as_ref().map_or(0, |earlier| earlier.bytes);
        later.map(|later| Self { bytes: earlier_bytes + later.bytes, ..later }).or(earlier)
    }
}
