//! Unions, intersections and differences. A plain set counts as a sorted set whose scores are 1.

use std::ops::ControlFlow::{self, Break, Continue};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::limit;
use crate::redis::command::arguments::is;
use crate::redis::value::{Order, Set, SortedSet};
use crate::redis::{Error, Result};

/// The memory that one command may fill with members. The STORE forms need none for their result.
const MAX_HELD_BYTES: u64 = 512 << 20;

/// What holding a member costs beyond its own bytes.
const HELD_OVERHEAD_BYTES: u64 = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy, Default)]
pub enum Aggregate {
    #[default]
    Sum,
    Min,
    Max,
}

impl Aggregate {
    pub fn parse(word: &[u8]) -> Result<Self> {
        let known = [("SUM", Self::Sum), ("MIN", Self::Min), ("MAX", Self::Max)];
        known.into_iter().find(|(name, _)| is(word, name)).map(|it| it.1).ok_or(Error::SYNTAX)
    }

    pub fn apply(self, so_far: f64, score: f64) -> f64 {
        match self {
            Self::Sum => zero_if_nan(so_far + score),
            Self::Min if score < so_far => score,
            Self::Max if score > so_far => score,
            _ => so_far,
        }
    }
}

/// Infinity times zero, and infinity less infinity, count as zero.
fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

/// The argument of SINTERCARD's and ZINTERCARD's LIMIT.
pub fn parse_limit(arg: &[u8]) -> Result<u64> {
    limit(arg, "ERR LIMIT can't be negative")
}

pub enum Members<'a> {
    Missing,
    Plain(Set<'a>),
    Sorted(SortedSet<'a>),
}

pub struct Source<'a> {
    members: Members<'a>,
    pub weight: f64,
}

impl<'a> Source<'a> {
    pub fn new(members: Members<'a>) -> Self {
        Self { members, weight: 1.0 }
    }

    pub fn size(&self) -> u64 {
        match &self.members {
            Members::Missing => 0,
            Members::Plain(set) => set.len(),
            Members::Sorted(set) => set.len(),
        }
    }

    async fn weighted_score(&self, member: &[u8]) -> Result<Option<f64>> {
        let score = match &self.members {
            Members::Missing => None,
            Members::Plain(set) => set.contains(member).await?.then_some(1.0),
            Members::Sorted(set) => set.score(member).await?,
        };
        Ok(score.map(|score| score * self.weight))
    }

    async fn each(&self, visit: &mut impl Visit) -> Result<ControlFlow<()>> {
        match &self.members {
            Members::Missing => {}
            Members::Plain(set) => {
                let mut reader = set.read(0..set.len());
                while let Some(member) = reader.next().await? {
                    if visit(member, self.weight).await?.is_break() {
                        return Ok(Break(()));
                    }
                }
            }
            Members::Sorted(set) => {
                let mut reader = set.read(0..set.len(), Order::Forward);
                while let Some((member, score)) = reader.next().await? {
                    if visit(member, zero_if_nan(score * self.weight)).await?.is_break() {
                        return Ok(Break(()));
                    }
                }
            }
        }
        Ok(Continue(()))
    }
}

/// Is given members with their scores, until it breaks.
pub trait Visit: AsyncFnMut(&[u8], f64) -> Result<ControlFlow<()>> {}

impl<F: AsyncFnMut(&[u8], f64) -> Result<ControlFlow<()>>> Visit for F {}

pub struct Combination<'a> {
    pub operation: Operation,
    pub aggregate: Aggregate,
    pub sources: Vec<Source<'a>>,
}

impl Combination<'_> {
    /// An intersection then reads only its smallest source. This is also the order in which Redis
    /// adds scores up, which shows in the rounding.
    pub fn put_smallest_first(&mut self) {
        self.sources.sort_by_key(Source::size);
    }

    /// Streams the result. A union gives a member once for each source that has it.
    pub async fn each(&self, mut visit: impl Visit) -> Result<()> {
        let Some((first, others)) = self.sources.split_first() else { return Ok(()) };
        match self.operation {
            Operation::Union => {
                for source in &self.sources {
                    if source.each(&mut visit).await?.is_break() {
                        break;
                    }
                }
                Ok(())
            }
            Operation::Intersection => intersect(first, others, self.aggregate, visit).await,
            Operation::Difference => subtract(first, others, visit).await,
        }
    }

    /// The size of an intersection, or `limit` if that is less.
    pub async fn count(&self, limit: u64) -> Result<u64> {
        let mut count = 0;
        self.each(async |_: &[u8], _| {
            count += 1;
            Ok(if count < limit { Continue(()) } else { Break(()) })
        })
        .await?;
        Ok(count)
    }

    /// The whole result in memory, in the order in which members were first met.
    pub async fn gather(&self) -> Result<Vec<(Box<[u8]>, f64)>> {
        const TOO_LARGE: Error =
            Error::fixed("ERR the result needs over 512 MiB of memory, use the STORE form");
        if !Held::could_take(self.least_size()) {
            return Err(TOO_LARGE);
        }
        let mut held = Held::default();
        self.each(async |member: &[u8], score| {
            if let Some(so_far) = held.scores.get_mut(member) {
                *so_far = self.aggregate.apply(*so_far, score);
            } else if held.add(member, score).is_break() {
                return Err(TOO_LARGE);
            }
            Ok(Continue(()))
        })
        .await?;
        Ok(held.scores.into_iter().collect())
    }

    /// A size that the result is sure to reach, known without reading.
    fn least_size(&self) -> u64 {
        let sizes = self.sources.iter().map(Source::size);
        let least = match self.operation {
            Operation::Union => sizes.max(),
            Operation::Intersection => None,
            Operation::Difference => sizes.reduce(u64::saturating_sub),
        };
        least.unwrap_or(0)
    }
}

async fn intersect(
    first: &Source<'_>,
    others: &[Source<'_>],
    aggregate: Aggregate,
    mut visit: impl Visit,
) -> Result<()> {
    let mut visit_if_common = async |member: &[u8], mut so_far| {
        for other in others {
            let Some(score) = other.weighted_score(member).await? else { return Ok(Continue(())) };
            so_far = aggregate.apply(so_far, score);
        }
        visit(member, so_far).await
    };
    first.each(&mut visit_if_common).await.map(drop)
}

/// Looking every member up in each of many small sources would take quadratic time. So those
/// smaller than the first are read into memory, as far as they fit.
async fn subtract(first: &Source<'_>, others: &[Source<'_>], mut visit: impl Visit) -> Result<()> {
    let mut excluded = Held::default();
    let mut unread = Vec::new();
    for other in others {
        let is_worth_holding = other.size() <= first.size()
            && Held::could_take(excluded.scores.len() as u64 + other.size());
        let mut hold = async |member: &[u8], score| Ok(excluded.add(member, score));
        if !is_worth_holding || other.each(&mut hold).await?.is_break() {
            unread.push(other);
        }
    }
    let mut visit_if_alone = async |member: &[u8], score| {
        if excluded.scores.contains_key(member) {
            return Ok(Continue(()));
        }
        for other in &unread {
            if other.weighted_score(member).await?.is_some() {
                return Ok(Continue(()));
            }
        }
        visit(member, score).await
    };
    first.each(&mut visit_if_alone).await.map(drop)
}

/// Members in memory, up to [`MAX_HELD_BYTES`].
#[derive(Default)]
struct Held {
    scores: IndexMap<Box<[u8]>, f64, RandomState>,
    bytes: u64,
}

impl Held {
    fn could_take(count: u64) -> bool {
        count <= MAX_HELD_BYTES / HELD_OVERHEAD_BYTES
    }

    /// Breaks if there is no room.
    fn add(&mut self, member: &[u8], score: f64) -> ControlFlow<()> {
        let bytes = self.bytes + HELD_OVERHEAD_BYTES + member.len() as u64;
        if bytes > MAX_HELD_BYTES {
            return Break(());
        }
        if self.scores.insert(member.into(), score).is_none() {
            self.bytes = bytes;
        }
        Continue(())
    }
}
