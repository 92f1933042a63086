//! Ranges by rank, score or member, and the positions that they cover.

use std::ops::Range;

use crate::redis::command::arguments::{index_range, integer};
use crate::redis::command::collection::pop::End;
use crate::redis::value::{Order, SortedSet};
use crate::redis::{Error, Result, number};

#[derive(Clone, Copy, PartialEq)]
pub enum By {
    Rank,
    Score,
    Lex,
}

pub enum Span<'a> {
    Ranks { start: i64, stop: i64, from: End },
    Between(Cut<'a>, Cut<'a>),
}

impl<'a> Span<'a> {
    /// `near` is the bound that is closer to `from`.
    pub fn parse(by: By, near: &'a [u8], far: &'a [u8], from: End) -> Result<Self> {
        let (min, max) = from.pick([(near, far), (far, near)]);
        let between = |parse: fn(&'a [u8], Side) -> Option<Cut<'a>>, complaint| {
            let cuts = parse(min, Side::Before).zip(parse(max, Side::After));
            cuts.map(|(min, max)| Self::Between(min, max)).ok_or(Error::fixed(complaint))
        };
        match by {
            By::Rank => Ok(Self::Ranks { start: integer(near)?, stop: integer(far)?, from }),
            By::Score => between(Cut::by_score, "ERR min or max is not a float"),
            By::Lex => between(Cut::by_member, "ERR min or max not valid string range item"),
        }
    }

    pub async fn positions(&self, set: &SortedSet<'_>) -> Result<Range<u64>> {
        match *self {
            Self::Ranks { start, stop, from } => {
                let ranks = index_range(start, stop, set.len());
                Ok(from.part(0..set.len(), ranks.start, ranks.end - ranks.start))
            }
            Self::Between(min, max) => {
                let (start, end) = (min.position(set).await?, max.position(set).await?);
                Ok(start..end.max(start))
            }
        }
    }
}

/// A place between two entries.
#[derive(Clone, Copy)]
pub enum Cut<'a> {
    Start,
    Score(Side, f64),
    Member(Side, &'a [u8]),
    End,
}

#[derive(Clone, Copy)]
pub enum Side {
    Before,
    After,
}

impl Side {
    fn other(self) -> Self {
        match self {
            Self::Before => Self::After,
            Self::After => Self::Before,
        }
    }
}

impl<'a> Cut<'a> {
    /// `inclusive` is the side on which a cut keeps the bound itself in the range.
    fn by_score(bound: &[u8], inclusive: Side) -> Option<Self> {
        Some(match bound {
            [b'(', score @ ..] => Self::Score(inclusive.other(), number::loose_float(score)?),
            score => Self::Score(inclusive, number::loose_float(score)?),
        })
    }

    fn by_member(bound: &'a [u8], inclusive: Side) -> Option<Self> {
        match bound {
            [b'-'] | [b'-', 0, ..] => Some(Self::Start),
            [b'+'] | [b'+', 0, ..] => Some(Self::End),
            [b'[', member @ ..] => Some(Self::Member(inclusive, member)),
            [b'(', member @ ..] => Some(Self::Member(inclusive.other(), member)),
            _ => None,
        }
    }

    /// The number of entries before it.
    async fn position(self, set: &SortedSet<'_>) -> Result<u64> {
        match self {
            Self::Start => Ok(0),
            Self::End | Self::Score(Side::After, f64::INFINITY) => Ok(set.len()),
            Self::Score(Side::Before, score) => set.count_below(score, b"").await,
            Self::Score(Side::After, score) => set.count_below(score.next_up(), b"").await,
            Self::Member(Side::Before, member) => count_members_below(set, member).await,
            Self::Member(Side::After, member) => {
                count_members_below(set, &[member, b"\0"].concat()).await
            }
        }
    }
}

/// Ranges by member are meant for sets whose scores are all equal. They also work in Redis where
/// scores differ but leave the members in order, and that takes a binary search here.
async fn count_members_below(set: &SortedSet<'_>, member: &[u8]) -> Result<u64> {
    let (mut low, mut high) = (0, set.len());
    let (_, lowest_score) = probe(set, low, member).await?;
    let (_, highest_score) = probe(set, high - 1, member).await?;
    if lowest_score == highest_score {
        return set.count_below(lowest_score, member).await;
    }
    while low < high {
        let middle = low.midpoint(high);
        let (is_below, _) = probe(set, middle, member).await?;
        if is_below { low = middle + 1 } else { high = middle }
    }
    Ok(low)
}

/// Whether the member at `position` is below `bound`, and its score.
async fn probe(set: &SortedSet<'_>, position: u64, bound: &[u8]) -> Result<(bool, f64)> {
    let mut reader = set.read(position..position + 1, Order::Forward);
    Ok(reader.next().await?.map_or((false, f64::INFINITY), |(it, score)| (it < bound, score)))
}
