//! Keeping records of a similar lifetime together, so that their blocks die whole.

use crate::storage::geometry::MOST_LANES;

/// Lifetimes share a lane without question if their logarithms are this close: a factor of 1.3.
const SIMILAR: f32 = 0.4;
const FOREVER: f32 = 64.0;
/// A lane that has had no record for this many batches may be given to another lifetime.
const STALE_BATCHES: u32 = 1000;

#[derive(Clone, Copy)]
struct Lane {
    /// As a power of two milliseconds.
    lifetime: f32,
    idle_batches: u32,
}

/// Which lifetime each of a writer's open blocks is for.
#[derive(Clone, Copy)]
pub struct Lanes {
    lanes: [Lane; MOST_LANES],
    count: usize,
    latest: u8,
}

impl Lanes {
    pub fn new(count: usize) -> Self {
        let unused = Lane { lifetime: f32::NEG_INFINITY, idle_batches: STALE_BATCHES };
        Self { lanes: [unused; MOST_LANES], count, latest: 0 }
    }

    /// The same lanes, a batch later.
    #[must_use]
    pub fn aged(mut self) -> Self {
        self.lanes.iter_mut().for_each(|it| it.idle_batches = it.idle_batches.saturating_add(1));
        self
    }

    /// The lane for a record that could go anywhere: one that costs the batch no extra frame.
    pub fn latest(&self) -> u8 {
        self.latest
    }

    pub fn set_latest(&mut self, lane: u8) {
        self.latest = lane;
    }

    /// The lane for a record that has this long to live; `None` is forever.
    pub fn choose(&mut self, lifetime_ms: Option<u64>) -> u8 {
        let lifetime = lifetime_ms.map_or(FOREVER, |ms| (ms.max(1) as f32).log2());
        let lanes = &mut self.lanes[..self.count];
        let distance = |number: &usize| (lanes[*number].lifetime - lifetime).abs();
        let nearest = (0..lanes.len()).min_by(|a, b| distance(a).total_cmp(&distance(b)));
        let mut number = nearest.expect("there is a lane");
        if distance(&number) > SIMILAR
            && let Some(stale) = lanes.iter().position(|lane| lane.idle_batches >= STALE_BATCHES)
        {
            (number, lanes[stale].lifetime) = (stale, lifetime);
        }
        let lane = &mut lanes[number];
        // Drifting toward its records spreads the lanes over whatever range of lifetimes there is.
        lane.lifetime += (lifetime - lane.lifetime).clamp(-1.0, 1.0) / 256.0;
        (lane.idle_batches, self.latest) = (0, number as u8);
        self.latest
    }
}
