//! Sorted sets.
//!
//! Each member has a *ranking* entry, whose key is its score and then itself. An indexed set also
//! has an entry that leads from the member to its score; those all come first.

use std::ops::Range;

use super::members::Key;
use super::node::{Node, Stored};
use super::pager::DAMAGED;
use super::reader::Reader;
use super::{Order, Value, check_name};
use crate::redis::error::Result;

/// Starts a ranking key, and so puts it after every hash.
const RANKING: u8 = 0x80;
const MEMBER_OFFSET: usize = 1 + size_of::<f64>();
const SIGN: u64 = 1 << 63;
/// How many members are in memory at once while a range is removed.
const REMOVAL_MEMBERS: u64 = 64;

/// A sorted set.
#[derive(Clone)]
pub struct SortedSet<'a>(pub(super) Value<'a>);

/// Some of a sorted set's members, with their scores.
pub struct Ranked<'a>(Reader<'a>);

/// Bytes that sort as scores do. Minus zero becomes zero.
fn encode(score: f64) -> [u8; 8] {
    let bits = (score + 0.0).to_bits();
    (if bits & SIGN == 0 { bits | SIGN } else { !bits }).to_be_bytes()
}

fn decode(bytes: &[u8]) -> Result<f64> {
    let bits = u64::from_be_bytes(*bytes.first_chunk().ok_or(DAMAGED)?);
    Ok(f64::from_bits(if bits & SIGN == 0 { !bits } else { bits & !SIGN }))
}

/// What one of the entries that a scan goes through says.
fn member_and_score<'k>(set: &Value<'_>, entry: (&'k [u8], Stored<'_>)) -> Result<(&'k [u8], f64)> {
    match entry {
        (key, Stored::Here(score)) if set.is_indexed() => {
            Ok((&key[set.name_offset()..], decode(score)?))
        }
        (key, _) => read_ranking(key),
    }
}

fn read_ranking(key: &[u8]) -> Result<(&[u8], f64)> {
    let (score, member) = key.split_at_checked(MEMBER_OFFSET).ok_or(DAMAGED)?;
    Ok((member, decode(&score[1..])?))
}

fn ranking_key(score: f64, member: &[u8]) -> Key {
    let mut key = Key::from_slice(&[RANKING]);
    key.extend_from_slice(&encode(score));
    key.extend_from_slice(member);
    key
}

impl<'a> SortedSet<'a> {
    pub fn len(&self) -> u64 {
        self.0.len() - self.first_ranking()
    }

    fn first_ranking(&self) -> u64 {
        if self.0.is_indexed() { self.0.len() / 2 } else { 0 }
    }

    pub async fn score(&self, member: &[u8]) -> Result<Option<f64>> {
        Ok(self.find(member).await?.ok().map(|(_, score)| score))
    }

    /// The position of the entry that has a member's score, and the score; or where it would go.
    async fn find(&self, member: &[u8]) -> Result<Result<(u64, f64), u64>> {
        let found = match self.0.is_indexed() {
            true => self.0.seek(&self.0.key_of(member)).await?,
            false => self.0.find_in_root(|key| key.get(MEMBER_OFFSET..) == Some(member)).await?,
        };
        Ok(match found {
            Ok(place) => Ok((place.position, member_and_score(&self.0, place.entry())?.1)),
            Err(position) => Err(position),
        })
    }

    /// Like [`Value::prefetch`], for members that are about to get these scores.
    pub async fn prefetch_moves(&self, moves: &[(f64, &[u8])]) -> Result<()> {
        if !self.0.is_worth_prefetching(moves.len()) {
            return Ok(());
        }
        self.0.prefetch(moves.iter().map(|(_, member)| *member)).await?;
        let mut keys = Vec::new();
        for &(score, member) in moves {
            let scores = self.score(member).await?.into_iter().chain([score]);
            keys.extend(scores.map(|score| ranking_key(score, member)));
        }
        Box::pin(self.0.load_paths(&keys)).await
    }

    /// Returns the member's old score.
    pub async fn insert(&self, member: &[u8], score: f64) -> Result<Option<f64>> {
        check_name(member)?;
        let found = self.find(member).await?;
        let old = found.ok().map(|(_, old)| old);
        if old == Some(score) {
            return Ok(old);
        }
        if let Some(old) = old.filter(|_| self.0.is_worth_prefetching(2)) {
            let keys = [old, score].map(|score| ranking_key(score, member));
            Box::pin(self.0.load_paths(&keys)).await?;
        }
        match found {
            _ if !self.0.is_indexed() => {}
            Ok((position, _)) => self.0.set(position, &encode(score)).await?,
            Err(position) => {
                self.0.insert(position, &self.0.key_of(member), &encode(score)).await?
            }
        }
        // Added first, so that the set is never empty on the way.
        self.0.insert_in_order(&ranking_key(score, member), Stored::Here(&[])).await?;
        if let Some(old) = old {
            self.remove_ranking(old, member).await?;
        }
        if let Some(leaf) = self.0.start_index() {
            Box::pin(self.index(&leaf)).await?;
        }
        Ok(old)
    }

    async fn index(&self, leaf: &Node) -> Result<()> {
        for key in (0..leaf.count()).map(|slot| leaf.key(slot)) {
            let (member, score) = read_ranking(key)?;
            self.0.insert_in_order(key, Stored::Here(&[])).await?;
            self.0.insert_in_order(&self.0.key_of(member), Stored::Here(&encode(score))).await?;
        }
        Ok(())
    }

    /// Returns the score that the member had.
    pub async fn remove(&self, member: &[u8]) -> Result<Option<f64>> {
        let Ok((position, score)) = self.find(member).await? else { return Ok(None) };
        self.0.remove(position..position + 1).await?;
        if self.0.is_indexed() {
            self.remove_ranking(score, member).await?;
        }
        Ok(Some(score))
    }

    async fn remove_ranking(&self, score: f64, member: &[u8]) -> Result<()> {
        let position = self.0.search(&ranking_key(score, member)).await?.map_err(|_| DAMAGED)?;
        self.0.remove(position..position + 1).await
    }

    /// A member's rank and score.
    pub async fn rank(&self, member: &[u8]) -> Result<Option<(u64, f64)>> {
        let Some(score) = self.score(member).await? else { return Ok(None) };
        Ok(Some((self.count_below(score, member).await?, score)))
    }

    /// How many members rank before this score and member.
    pub async fn count_below(&self, score: f64, member: &[u8]) -> Result<u64> {
        let (Ok(position) | Err(position)) = self.0.search(&ranking_key(score, member)).await?;
        Ok(position - self.first_ranking())
    }

    pub fn read(&self, ranks: Range<u64>, order: Order) -> Ranked<'a> {
        let first = self.first_ranking();
        Ranked(self.0.read(first + ranks.start..first + ranks.end, order))
    }

    pub async fn remove_range(&self, ranks: Range<u64>) -> Result<()> {
        let (length, mut left) = (self.len(), ranks.end.saturating_sub(ranks.start));
        if !self.0.is_indexed() {
            return self.0.remove(ranks).await;
        }
        if left == length || (left > length / 4 * 3 && self.0.is_worth_rebuilding()) {
            return Box::pin(self.keep_only([0..ranks.start, ranks.end..length])).await;
        }
        while left > 0 {
            let part = ranks.start..ranks.start + left.min(REMOVAL_MEMBERS);
            let (mut members, mut keys) = (self.read(part.clone(), Order::Forward), Vec::new());
            while let Some((member, _)) = members.next().await? {
                keys.push(self.0.key_of(member));
            }
            drop(members);
            left -= keys.len() as u64;
            self.0
                .remove(self.first_ranking() + part.start..self.first_ranking() + part.end)
                .await?;
            self.0.load_paths(&keys).await?;
            for key in keys {
                let position = self.0.search(&key).await?.map_err(|_| DAMAGED)?;
                self.0.remove(position..position + 1).await?;
            }
        }
        Ok(())
    }

    /// Builds it again from a few of its members, which costs less than removing the rest.
    async fn keep_only(&self, kept: [Range<u64>; 2]) -> Result<()> {
        self.0.begin_change().await?;
        let old = Self(self.0.take());
        self.0.contents.salt.set(None);
        for ranks in kept {
            let mut members = old.read(ranks, Order::Forward);
            while let Some((member, score)) = members.next().await? {
                self.insert(member, score).await?;
            }
        }
        Ok(())
    }

    /// About `count` members from `cursor` on, and the next cursor.
    pub async fn scan(&self, cursor: u64, count: usize) -> Result<(Vec<(Vec<u8>, f64)>, u64)> {
        let (positions, next) = self.0.scan(cursor, count as u64, self.len()).await?;
        let (mut entries, mut members) = (self.0.read(positions, Order::Forward), Vec::new());
        while let Some((key, value)) = entries.next().await? {
            self.0.pager.hold(key.len());
            let (member, score) = member_and_score(&self.0, (key, Stored::Here(value)))?;
            members.push((member.to_vec(), score));
        }
        Ok((members, next))
    }
}

impl Ranked<'_> {
    pub async fn next(&mut self) -> Result<Option<(&[u8], f64)>> {
        self.0.next_key().await?.map(read_ranking).transpose()
    }
}
