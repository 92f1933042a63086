//! Stretches of the index, which has the same order on every node.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::record::Digest;
use crate::storage::{Listed, Store};

/// A partition and the next 32 bits of a digest. Nearly always it stands for one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Point(u64);

impl Point {
    pub fn new(partition: usize, offset: u32) -> Self {
        Self((partition as u64) << 32 | u64::from(offset))
    }

    pub fn of(digest: &Digest) -> Self {
        let [_, _, a, b, c, d, ..] = digest.0;
        Self::new(digest.partition(), u32::from_be_bytes([a, b, c, d]))
    }

    pub fn partition(self) -> usize {
        (self.0 >> 32) as usize
    }

    pub fn offset(self) -> u32 {
        self.0 as u32
    }

    fn first_digest(self) -> Digest {
        let mut digest = Digest::from_prefix(self.partition() as u32);
        digest.0[2..6].copy_from_slice(&self.offset().to_be_bytes());
        digest
    }
}

/// The points from `first` to `first + more`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    first: Point,
    more: u64,
}

impl Span {
    pub fn at(point: Point) -> Self {
        Self { first: point, more: 0 }
    }

    pub fn partitions(partitions: Range<usize>) -> Self {
        Self { first: Point::new(partitions.start, 0), more: ((partitions.len() as u64) << 32) - 1 }
    }

    /// Where the digests with these first four bytes are.
    pub fn of_prefix(prefix: u32) -> Self {
        Self { first: Point::of(&Digest::from_prefix(prefix)), more: u16::MAX.into() }
    }

    pub fn is_point(self) -> bool {
        self.more == 0
    }

    pub fn last(self) -> Point {
        Point(self.first.0 + self.more)
    }
}

/// Sorts digests as the index does.
pub fn rank(digest: &Digest) -> (usize, &[u8], u8) {
    (digest.partition(), &digest.0[2..], digest.0[1])
}

/// The keys of some spans, which are in order, from one digest up to another.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Slice {
    pub spans: Vec<Span>,
    pub from: Option<Digest>,
    /// The first that is not in it.
    pub until: Option<Digest>,
}

impl Slice {
    pub fn of(spans: Vec<Span>) -> Self {
        Self { spans, ..Self::default() }
    }

    /// Offers `take` its records, and ends it at the first that is refused.
    pub fn list<'a>(&mut self, store: &'a Store, mut take: impl FnMut(&Listed<'a>) -> bool) {
        for span in &self.spans {
            let start = span.first.first_digest();
            let mut next = Some(self.from.filter(|it| rank(it) > rank(&start)).unwrap_or(start));
            let is_inside = |digest: &Digest, until: Option<Digest>| {
                Point::of(digest) <= span.last() && until.is_none_or(|it| rank(digest) < rank(&it))
            };
            while let Some(from) = next.filter(|it| is_inside(it, self.until)) {
                let rest = store.list(from, if span.is_point() { 1 } else { 64 }, |listed| {
                    if is_inside(&listed.digest, self.until) && !take(&listed) {
                        self.until = Some(listed.digest);
                    }
                });
                let following =
                    Some(from.partition() + 1).filter(|it| *it <= span.last().partition());
                next = rest.or(following.map(|it| Point::new(it, 0).first_digest()));
            }
        }
    }

    /// Moves on to what its spans have beyond its end.
    pub fn advance(&mut self) {
        self.from = self.until.take();
        let from = self.from.as_ref().map(Point::of);
        self.spans.retain(|span| from.is_some_and(|from| span.last() >= from));
    }

    /// Without the spans that lie beyond its end.
    pub fn trimmed(&self) -> Self {
        let is_reached = |span: &&Span| self.until.is_none_or(|it| span.first <= Point::of(&it));
        Self { spans: self.spans.iter().take_while(is_reached).copied().collect(), ..*self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_holds_exactly_its_digests() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let digest = Digest(std::array::from_fn(|_| rng.u8(..)));
            let (point, partition) = (Point::of(&digest), digest.partition());
            let holds = |span: Span| (span.first..=span.last()).contains(&point);
            assert!(holds(Span::of_prefix(digest.prefix())));
            assert!(!holds(Span::of_prefix(digest.prefix() ^ 1 << 24)));
            assert!(holds(Span::partitions(partition..partition + 1)));
            assert!(!holds(Span::partitions(partition + 1..partition + 3)));
            assert!(rank(&point.first_digest()) <= rank(&digest));
            assert_eq!(Point::of(&point.first_digest()), point);
        }
    }
}
