//! The hand-over of fresh blocks from the keeper to the writers, and who may have the last ones.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Error;
use super::blocks::BlockId;
use super::geometry::Geometry;

/// A commit that cleaning has not made room for in this time is refused.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long a commit waits for eviction to give the cleaner something to do.
const EVICTION_PATIENCE: Duration = Duration::from_secs(5);

/// A block that the block table durably lists as open, so frames may be written to it.
#[derive(Clone, Copy, Debug)]
pub struct OpenBlock {
    pub id: BlockId,
    pub stamp: u64,
}

/// What blocks are wanted for. Each may go deeper into the reserve than the one before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    Values,
    Deletes,
    /// Cleaning that can do without, and does not wait for blocks to be freed.
    Tidying,
    Cleaning,
}

/// One writer's wait for blocks.
pub struct Wait {
    pub claim: Claim,
    pub expects_eviction: bool,
    /// When it first found too few, and how many surveys had begun by then.
    since: Option<(Instant, u64)>,
}

impl Wait {
    pub fn new(claim: Claim) -> Self {
        Self { claim, expects_eviction: false, since: None }
    }
}

/// How badly free blocks are needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pressure {
    None,
    /// They are running short.
    Short,
    /// A commit is waiting for them.
    Stalled,
}

pub struct Supply {
    stock: Mutex<Stock>,
    geometry: Geometry,
    /// Deletes have taken a block from the reserve, and values must keep out of it.
    is_lent: AtomicBool,
    /// Has the keeper hold a round.
    pub keeper_bell: Notify,
    /// Has the cleaners look again.
    pub cleaners_bell: Notify,
    /// Rung after each of the keeper's rounds.
    pub restock_bell: Notify,
    /// Rung when cleaning has found nothing to do for a waiting commit.
    pub exhaustion_bell: Notify,
}

#[derive(Default)]
struct Stock {
    ready: VecDeque<OpenBlock>,
    /// Free blocks that are not yet ready.
    unopened: usize,
    /// Cleaned blocks that are not yet free.
    freeing: usize,
    /// The most ready blocks that a waiting writer needs.
    wanted_ready: usize,
    /// The most available blocks that a waiting commit needs.
    wanted: usize,
    /// The file system would not give the keeper any more space.
    is_starved: bool,
    surveys: u64,
    /// The latest survey that found nothing to clean for a waiting commit.
    fruitless_survey: u64,
    is_exhausted: bool,
}

impl Stock {
    fn available(&self) -> usize {
        self.ready.len() + if self.is_starved { 0 } else { self.unopened }
    }
}

impl Supply {
    pub fn new(geometry: Geometry, free: usize) -> Self {
        let stock = Mutex::new(Stock { unopened: free, ..Stock::default() });
        // A block that deletes took in an earlier run is closed now, so nothing is lent.
        let (is_lent, keeper_bell, cleaners_bell, restock_bell, exhaustion_bell) =
            Default::default();
        Self { stock, geometry, is_lent, keeper_bell, cleaners_bell, restock_bell, exhaustion_bell }
    }

    /// Free blocks that no writer has taken.
    pub fn available(&self) -> usize {
        self.stock.lock().available()
    }

    pub fn pressure(&self) -> Pressure {
        let stock = self.stock.lock();
        let headroom = if stock.is_starved { 0 } else { self.geometry.headroom };
        match stock.available() + stock.freeing {
            soon if soon < stock.wanted => Pressure::Stalled,
            soon if soon < self.reserve(&stock) + headroom => Pressure::Short,
            _ => Pressure::None,
        }
    }

    /// Whether cleaned blocks should be freed without delay.
    pub fn is_low(&self) -> bool {
        let stock = self.stock.lock();
        stock.available() < stock.wanted.max(self.reserve(&stock) + self.geometry.headroom)
    }

    /// Whether commits have been refused for want of a block, and none has been freed since.
    pub fn is_exhausted(&self) -> bool {
        self.stock.lock().is_exhausted
    }

    /// Takes `count` blocks, or returns `None` if the writer must wait to be woken.
    pub fn take(&self, count: usize, wait: &mut Wait) -> Result<Option<Vec<OpenBlock>>, Error> {
        if count == 0 && !(wait.claim == Claim::Values && self.is_lent.load(Relaxed)) {
            return Ok(Some(Vec::new()));
        }
        let mut stock = self.stock.lock();
        let cleaners = self.geometry.cleaners;
        // A file system can fill up at any time, and then the ready blocks are all there is.
        let (kept, kept_ready) = match wait.claim {
            Claim::Values => (self.reserve(&stock), cleaners + 1),
            Claim::Deletes | Claim::Tidying => (cleaners, cleaners),
            Claim::Cleaning => (0, 0),
        };
        if stock.available() < count + kept {
            return self.fall_short(&mut stock, count + kept, wait).map(|()| None);
        }
        self.keeper_bell.notify_one();
        if stock.ready.len() < count + kept_ready {
            stock.wanted_ready = stock.wanted_ready.max(count + kept_ready);
            return Ok(None);
        }
        let taken = stock.ready.drain(..count).collect();
        let spare = stock.available().checked_sub(self.reserve(&stock));
        if wait.claim == Claim::Values || (wait.claim == Claim::Deletes && spare.is_none()) {
            self.is_lent.store(spare.is_none(), Relaxed);
        }
        if spare.is_none_or(|spare| spare < self.geometry.headroom) {
            self.cleaners_bell.notify_waiters();
        }
        Ok(Some(taken))
    }

    fn fall_short(&self, stock: &mut Stock, wanted: usize, wait: &mut Wait) -> Result<(), Error> {
        match wait.claim {
            Claim::Cleaning if stock.freeing > 0 => {
                self.keeper_bell.notify_one();
                return Ok(());
            }
            Claim::Cleaning | Claim::Tidying => return Err(Error::Full),
            Claim::Values | Claim::Deletes => {}
        }
        let (since, surveys) = *wait.since.get_or_insert((Instant::now(), stock.surveys));
        let patience = match (stock.fruitless_survey > surveys, wait.expects_eviction) {
            (false, _) => PATIENCE,
            (true, true) => EVICTION_PATIENCE,
            (true, false) => Duration::ZERO,
        };
        if since.elapsed() >= patience {
            return Err(Error::Full);
        }
        if stock.wanted < wanted {
            stock.wanted = wanted;
            self.cleaners_bell.notify_waiters();
            self.keeper_bell.notify_one();
        }
        Ok(())
    }

    fn reserve(&self, stock: &Stock) -> usize {
        if stock.is_starved { self.geometry.cleaners + 1 } else { self.geometry.reserve }
    }

    /// Keeps values out of the open blocks until the reserve is whole again.
    pub fn lend(&self) {
        self.is_lent.store(true, Relaxed);
    }

    /// Returns blocks that were taken and not needed.
    pub fn put_back(&self, blocks: Vec<OpenBlock>) {
        if !blocks.is_empty() {
            self.stock.lock().ready.extend(blocks);
        }
    }

    /// Numbers a cleaner's look at the blocks.
    pub fn begin_survey(&self) -> u64 {
        let mut stock = self.stock.lock();
        stock.surveys += 1;
        stock.surveys
    }

    /// Has the commits that were waiting when that survey began refused, once they are woken.
    pub fn give_up(&self, survey: u64) {
        let mut stock = self.stock.lock();
        (stock.fruitless_survey, stock.wanted) = (stock.fruitless_survey.max(survey), 0);
        stock.is_exhausted = true;
        self.exhaustion_bell.notify_waiters();
    }

    pub fn expect_free_block(&self) {
        self.stock.lock().freeing += 1;
    }

    /// How many blocks the keeper should open.
    pub fn shortfall(&self) -> usize {
        let mut stock = self.stock.lock();
        let usual = self.geometry.streams + self.geometry.cleaners + 2;
        std::mem::take(&mut stock.wanted_ready).max(usual).saturating_sub(stock.ready.len())
    }

    /// Takes back the ready blocks that `is_unwanted` picks, as far as that leaves the cleaners
    /// their reserve beside `unopened` others. Also returns how many they lack even so.
    pub fn withdraw(
        &self,
        unopened: usize,
        is_unwanted: impl Fn(BlockId) -> bool,
    ) -> (Vec<BlockId>, usize) {
        let mut stock = self.stock.lock();
        let (available, needed) = (stock.ready.len() + unopened, self.geometry.cleaners);
        let ids = stock.ready.iter().map(|block| block.id).filter(|id| is_unwanted(*id));
        let unwanted: Vec<_> = ids.take(available.saturating_sub(needed)).collect();
        stock.ready.retain(|block| !unwanted.contains(&block.id));
        (stock.freeing, stock.unopened) = (stock.freeing + unwanted.len(), unopened);
        (unwanted, needed.saturating_sub(available))
    }

    /// Takes in the results of a keeper's round. Returns whether the store was starved before.
    pub fn restock(&self, delivery: Delivery) -> bool {
        let mut stock = self.stock.lock();
        stock.ready.extend(delivery.opened);
        (stock.unopened, stock.freeing) = (delivery.unopened, stock.freeing - delivery.freed);
        let was_starved = std::mem::replace(&mut stock.is_starved, delivery.is_starved);
        if stock.available() >= stock.wanted {
            stock.wanted = 0;
        }
        stock.is_exhausted &= delivery.freed == 0 && stock.available() <= self.reserve(&stock);
        was_starved
    }
}

/// What a keeper's round has done.
pub struct Delivery {
    pub opened: Vec<OpenBlock>,
    pub freed: usize,
    /// How many free blocks it could still open.
    pub unopened: usize,
    pub is_starved: bool,
}
