//! Which request comes next.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering};

use rand::RngExt;
use rand::rngs::SmallRng;
use rand_distr::{Zipf, ZipfError};

use super::request::{Operation, Request};
use super::{Arguments, inbox};

pub enum Workload {
    /// Writes each key once.
    Load {
        keys: u64,
        next_key: AtomicU64,
        sizes: RangeInclusive<usize>,
        of_inboxes: bool,
    },
    Inbox {
        keys: Keys,
        read_pct: u32,
        sizes: RangeInclusive<usize>,
    },
    Mix {
        keys: Keys,
        read_pct: u32,
        sizes: RangeInclusive<usize>,
        merge: bool,
    },
    Increment {
        keys: Keys,
    },
}

impl Workload {
    pub fn load(arguments: &Arguments) -> Self {
        let (sizes, of_inboxes) = (arguments.size.clone(), arguments.inbox);
        Self::Load { keys: arguments.keys, next_key: AtomicU64::new(0), sizes, of_inboxes }
    }

    pub fn mix(arguments: &Arguments) -> Result<Self, ZipfError> {
        let &Arguments { read_pct, merge, .. } = arguments;
        let (keys, sizes) = (Keys::new(arguments)?, arguments.size.clone());
        Ok(if arguments.inbox {
            Self::Inbox { keys, read_pct, sizes }
        } else {
            Self::Mix { keys, read_pct, sizes, merge }
        })
    }

    pub fn increment(arguments: &Arguments) -> Result<Self, ZipfError> {
        Ok(Self::Increment { keys: Keys::new(arguments)? })
    }

    /// How many requests it has, if it ends by itself.
    pub fn length(&self) -> Option<u64> {
        match self {
            Self::Load { keys, .. } => Some(*keys),
            Self::Inbox { .. } | Self::Mix { .. } | Self::Increment { .. } => None,
        }
    }

    pub fn next(&self, random: &mut SmallRng) -> Option<Request> {
        match self {
            Self::Load { keys, next_key, sizes, of_inboxes } => {
                let key = next_key.fetch_add(1, Ordering::Relaxed);
                let operation = if *of_inboxes {
                    inbox::fill(key, sizes, random)
                } else {
                    Operation::Replace { bytes: random.random_range(sizes.clone()) }
                };
                (key < *keys).then_some(Request { key, operation })
            }
            Self::Inbox { keys, read_pct, sizes } => {
                let key = keys.choose(random);
                Some(Request { key, operation: inbox::choose(key, *read_pct, sizes, random) })
            }
            Self::Mix { keys, read_pct, sizes, merge } => {
                let bytes = random.random_range(sizes.clone());
                let operation = match (random.random_ratio(*read_pct, 100), merge) {
                    (true, _) => Operation::Read,
                    (false, true) => Operation::Merge { bytes },
                    (false, false) => Operation::Replace { bytes },
                };
                Some(Request { key: keys.choose(random), operation })
            }
            Self::Increment { keys } => {
                Some(Request { key: keys.choose(random), operation: Operation::Increment })
            }
        }
    }
}

/// A way to choose among the keys from 0 to `count - 1`.
pub struct Keys {
    count: u64,
    skew: Option<Zipf<f64>>,
}

impl Keys {
    fn new(arguments: &Arguments) -> Result<Self, ZipfError> {
        let count = arguments.keys;
        let skew = arguments.zipf.map(|exponent| Zipf::new(count as f64, exponent)).transpose()?;
        Ok(Self { count, skew })
    }

    fn choose(&self, random: &mut SmallRng) -> u64 {
        match self.skew {
            // Ranks start at 1. Digests scatter the popular keys across partitions.
            Some(zipf) => (random.sample(zipf) as u64).clamp(1, self.count) - 1,
            None => random.random_range(0..self.count),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn zipf_keys_are_chosen_in_inverse_proportion_to_their_rank() {
        let keys = Keys { count: 3, skew: Some(Zipf::new(3.0, 1.0).unwrap()) };
        let mut random = SmallRng::seed_from_u64(1);
        let mut chosen = [0_u32; 3];
        for _ in 0..110_000 {
            chosen[keys.choose(&mut random) as usize] += 1;
        }
        assert_eq!(chosen.map(|count| (count + 1000) / 2000 * 2), [60, 30, 20]);
    }
}
