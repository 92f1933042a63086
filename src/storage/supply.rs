//! The hand-over of fresh blocks from the keeper to the streams.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::Error;
use super::blocks::BlockId;

/// A block that the block table durably lists as open, so frames may be written to it.
#[derive(Clone, Copy, Debug)]
pub struct OpenBlock {
    pub id: BlockId,
    pub stamp: u64,
}

pub struct Supply {
    stock: Mutex<Stock>,
    /// Blocks that no stream has taken, in stock or not. Changed only under the lock.
    available: AtomicUsize,
    /// Blocks that only deletes may take.
    reserve: usize,
}

#[derive(Default)]
struct Stock {
    ready: VecDeque<OpenBlock>,
    /// The most blocks that a waiting commit needs.
    wanted: usize,
    /// The file system would not give the keeper any more space.
    starved: bool,
}

impl Supply {
    pub fn new(reserve: usize) -> Self {
        Self { stock: Mutex::default(), available: AtomicUsize::new(0), reserve }
    }

    pub fn available(&self) -> usize {
        self.available.load(Relaxed)
    }

    /// Whether deletes have begun to use the reserve, so that nothing else may be written.
    pub fn is_in_reserve(&self) -> bool {
        self.available() < self.reserve
    }

    /// Whether a write that needs another block would be refused.
    pub fn is_short(&self) -> bool {
        self.available() <= self.reserve || self.stock.lock().starved
    }

    /// Takes `count` blocks, or returns `None` if the keeper must prepare some first.
    pub fn take(&self, count: usize, from_reserve: bool) -> Result<Option<Vec<OpenBlock>>, Error> {
        let mut stock = self.stock.lock();
        // On a full file system, the last prepared block is all the reserve there is.
        let (reserve, kept) = if from_reserve { (0, 0) } else { (self.reserve, 1) };
        if self.available() < count + reserve {
            Err(Error::Full)
        } else if stock.ready.len() >= count + kept {
            self.available.fetch_sub(count, Relaxed);
            Ok(Some(stock.ready.drain(..count).collect()))
        } else if stock.starved {
            Err(Error::Full)
        } else {
            stock.wanted = stock.wanted.max(count + kept);
            Ok(None)
        }
    }

    /// Returns blocks that were taken and not needed.
    pub fn put_back(&self, blocks: Vec<OpenBlock>) {
        let mut stock = self.stock.lock();
        self.available.fetch_add(blocks.len(), Relaxed);
        stock.ready.extend(blocks);
    }

    /// Counts blocks that have become free.
    pub fn add_free(&self, count: usize) {
        let _stock = self.stock.lock();
        self.available.fetch_add(count, Relaxed);
    }

    /// How many blocks the keeper should prepare to have `usual` ready and satisfy all waiters.
    pub fn shortfall(&self, usual: usize) -> usize {
        let mut stock = self.stock.lock();
        std::mem::take(&mut stock.wanted).max(usual).saturating_sub(stock.ready.len())
    }

    /// Stocks prepared blocks. Returns whether the store was starved before.
    pub fn restock(&self, blocks: Vec<OpenBlock>, starved: bool) -> bool {
        let mut stock = self.stock.lock();
        stock.ready.extend(blocks);
        std::mem::replace(&mut stock.starved, starved)
    }
}
