//! Sharing out the seats of shards evenly among nodes, with as little change as it takes.
//!
//! A seat is a copy, or a mastership. Nodes and shards are indices here. Each node's share is
//! fixed first; seats then go only from nodes above their share to nodes below it, directly where
//! they can and else along the shortest chain, as in a maximum flow.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use smallvec::SmallVec;

/// What it takes to give a node a seat.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Price {
    /// It has it.
    Free,
    /// It is part of the way there.
    Begun,
    /// It starts from nothing.
    Full,
}

/// What one shard's seats cost on some nodes.
pub(super) type Offers = SmallVec<[(usize, Price); 3]>;

/// The nodes that have one shard's seats.
pub(super) type Row = SmallVec<[usize; 3]>;

/// A seat that changes hands.
#[derive(Clone, Copy)]
struct Move {
    shard: usize,
    from: usize,
    to: usize,
}

pub(super) struct Balance {
    offers: Vec<Offers>,
    /// Nodes that make no offer may have a seat too, at the full price.
    is_open: bool,
    racks: Vec<u32>,
    /// How many each shard has.
    seats: usize,
    /// How many of those may be in one rack.
    seats_per_rack: usize,
    seed: u64,
    rows: Vec<Row>,
    loads: Vec<usize>,
    shares: Vec<usize>,
}

/// A number that looks random and is the same on every node. This is SplitMix64.
pub(super) fn lot(seed: u64, index: usize) -> u64 {
    let mut x = seed.wrapping_add((index as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

impl Balance {
    /// Any node may have a seat of any shard. There are no more `seats` than nodes.
    pub fn open(offers: Vec<Offers>, racks: &[u32], seats: usize, seed: u64) -> Self {
        Self::new(offers, true, racks.to_vec(), seats, seed)
    }

    /// Each shard has one seat, for one of the nodes that make an offer.
    pub fn closed(offers: Vec<Offers>, nodes: usize, seed: u64) -> Self {
        Self::new(offers, false, vec![0; nodes], 1, seed)
    }

    fn new(offers: Vec<Offers>, is_open: bool, racks: Vec<u32>, seats: usize, seed: u64) -> Self {
        let mut sizes = BTreeMap::<u32, usize>::new();
        racks.iter().for_each(|rack| *sizes.entry(*rack).or_default() += 1);
        let suffices = |each: &usize| sizes.values().map(|it| it.min(each)).sum::<usize>() >= seats;
        let mut balance = Self {
            seats_per_rack: (1..seats).find(suffices).unwrap_or(seats),
            rows: vec![Row::new(); offers.len()],
            loads: vec![0; racks.len()],
            shares: vec![0; racks.len()],
            offers,
            is_open,
            racks,
            seats,
            seed,
        };
        balance.keep_seats();
        balance.fix_shares();
        balance
    }

    /// How many seats each node is to have.
    pub fn shares(&self) -> &[usize] {
        &self.shares
    }

    /// Who has each shard's seats.
    pub fn solve(mut self) -> Vec<Row> {
        // Taking them in no order leaves each node sharing shards with many others.
        let mut seats: Vec<_> = (0..self.rows.len() * self.seats).collect();
        seats.sort_by_cached_key(|it| lot(self.seed, *it));
        for shard in seats.iter().map(|it| it / self.seats).collect::<Vec<_>>() {
            if self.rows[shard].len() < self.seats
                && let Some(node) = self.neediest(shard, |it| self.fits(shard, None, it))
            {
                self.seat(shard, node);
            }
        }
        for budget in [Price::Free, Price::Begun, Price::Full] {
            for seat in &seats {
                self.offer_seat(seat / self.seats, seat % self.seats, budget);
            }
            while let Some(chain) = self.find_chain(budget) {
                chain.into_iter().for_each(|it| self.make(it));
            }
        }
        self.rows
    }

    fn keep_seats(&mut self) {
        for shard in 0..self.rows.len() {
            let mut offers = self.offers[shard].clone();
            offers.sort_by_key(|it| it.1);
            for (node, _) in offers.into_iter().filter(|it| it.1 < Price::Full) {
                if self.rows[shard].len() < self.seats && self.fits(shard, None, node) {
                    self.seat(shard, node);
                }
            }
        }
    }

    /// Deals the seats out in rounds. The odd ones go to the nodes that already have the most.
    fn fix_shares(&mut self) {
        let shards = self.rows.len();
        let mut nodes: Vec<_> = (0..self.racks.len()).collect();
        nodes.sort_by_key(|it| (Reverse(self.loads[*it]), lot(self.seed, *it)));
        let mut room: BTreeMap<_, _> =
            self.racks.iter().map(|rack| (*rack, shards * self.seats_per_rack)).collect();
        let turns = (0..shards).flat_map(|_| &nodes).filter(|node| {
            let room = room.entry(self.racks[**node]).or_default();
            room.checked_sub(1).map(|left| *room = left).is_some()
        });
        turns.take(shards * self.seats).for_each(|node| self.shares[*node] += 1);
    }

    fn need(&self, node: usize) -> isize {
        self.shares[node] as isize - self.loads[node] as isize
    }

    fn price(&self, shard: usize, node: usize) -> Price {
        self.offers[shard].iter().find(|it| it.0 == node).map_or(Price::Full, |it| it.1)
    }

    /// The nodes that could have one of a shard's seats.
    fn bidders(&self, shard: usize) -> impl Iterator<Item = usize> {
        let (all, some) =
            if self.is_open { (self.racks.len(), &[][..]) } else { (0, &self.offers[shard][..]) };
        (0..all).chain(some.iter().map(|it| it.0))
    }

    fn neediest(&self, shard: usize, test: impl Fn(usize) -> bool) -> Option<usize> {
        let seed = lot(self.seed, shard);
        self.bidders(shard).filter(|it| test(*it)).max_by_key(|it| (self.need(*it), lot(seed, *it)))
    }

    /// Whether a node may join a shard's row, once another has left it.
    fn fits(&self, shard: usize, leaver: Option<usize>, node: usize) -> bool {
        let row = &self.rows[shard];
        let is_neighbour =
            |it: &&usize| Some(**it) != leaver && self.racks[**it] == self.racks[node];
        !row.contains(&node) && row.iter().filter(is_neighbour).count() < self.seats_per_rack
    }

    /// A move that makes nothing dearer is within any budget.
    fn allows(&self, Move { shard, from, to }: Move, budget: Price) -> bool {
        self.price(shard, to) <= budget.max(self.price(shard, from))
            && self.fits(shard, Some(from), to)
    }

    fn seat(&mut self, shard: usize, node: usize) {
        self.rows[shard].push(node);
        self.loads[node] += 1;
    }

    fn make(&mut self, Move { shard, from, to }: Move) {
        self.rows[shard].iter_mut().filter(|it| **it == from).for_each(|it| *it = to);
        self.loads[from] -= 1;
        self.loads[to] += 1;
    }

    /// Passes a seat on, if its node has too many and another has too few.
    fn offer_seat(&mut self, shard: usize, seat: usize, budget: Price) {
        let Some(&from) = self.rows[shard].get(seat).filter(|it| self.need(**it) < 0) else {
            return;
        };
        let takes = |to| self.need(to) > 0 && self.allows(Move { shard, from, to }, budget);
        if let Some(to) = self.neediest(shard, takes) {
            self.make(Move { shard, from, to });
        }
    }

    /// The fewest moves, each in another shard, that take a seat from a node that has too many and
    /// give one to a node that has too few.
    fn find_chain(&self, budget: Price) -> Option<Vec<Move>> {
        let nodes = self.racks.len();
        let mut queue: VecDeque<_> = (0..nodes).filter(|it| self.need(*it) < 0).collect();
        queue.front()?;
        let mut shards_of = vec![Vec::new(); nodes];
        for (shard, row) in self.rows.iter().enumerate() {
            row.iter().for_each(|node| shards_of[*node].push(shard));
        }
        let mut chains: Vec<Option<Vec<Move>>> =
            (0..nodes).map(|it| (self.need(it) < 0).then(Vec::new)).collect();
        while let Some(from) = queue.pop_front() {
            let chain = chains[from].clone()?;
            for &shard in shards_of[from].iter().filter(|it| chain.iter().all(|m| m.shard != **it))
            {
                for to in self.bidders(shard) {
                    let next = Move { shard, from, to };
                    if chains[to].is_none() && self.allows(next, budget) {
                        let longer = [&chain[..], &[next]].concat();
                        if self.need(to) > 0 {
                            return Some(longer);
                        }
                        chains[to] = Some(longer);
                        queue.push_back(to);
                    }
                }
            }
        }
        None
    }
}
