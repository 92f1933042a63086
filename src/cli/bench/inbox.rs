//! The inbox workload: messages pile up for a user, who often looks and now and then collects them.
//!
//! A user who collects once for every `m` messages pushed has an inbox whose size is geometric with
//! mean `m`, however often that user is chosen. The load draws sizes from the same distribution, so
//! a run starts in its steady state and stays there, with no record kept of any inbox.

use std::ops::RangeInclusive;

use rand::RngExt;
use rand::rngs::SmallRng;

use super::request::{Operation, Outcome, Request};

/// With fewer reads, some collections would have no read to follow.
pub const MIN_READ_PCT: u32 = 20;

/// The mean size of a user's inbox. Over every hundred users it averages 10.
fn mean_size(key: u64) -> f64 {
    match key % 100 {
        99 => 220.0,
        80.. => 20.0,
        _ => 5.0,
    }
}

pub fn fill(key: u64, sizes: &RangeInclusive<usize>, random: &mut SmallRng) -> Operation {
    let mean = mean_size(key);
    let messages = (1.0 - random.random::<f64>()).log(mean / (mean + 1.0)) as u32;
    Operation::Fill { messages, bytes: random.random_range(sizes.clone()) }
}

/// A push or a read, such that reads are `read_pct` of all requests once the trims are counted.
pub fn choose(
    key: u64,
    read_pct: u32,
    sizes: &RangeInclusive<usize>,
    random: &mut SmallRng,
) -> Operation {
    let (mean, reads) = (mean_size(key), f64::from(read_pct) / 100.0);
    let share_not_empty = mean / (mean + 1.0);
    let collections = (1.0 - reads) / (mean + share_not_empty);
    let pushes = collections * mean;
    match random.random::<f64>() * (reads + pushes) {
        draw if draw < reads => Operation::ReadInbox { collects: draw < collections },
        _ => Operation::Push { bytes: random.random_range(sizes.clone()) },
    }
}

/// The trim that acknowledges what a collecting read found.
pub fn sequel(request: Request, outcome: Outcome) -> Option<Request> {
    match (request.operation, outcome) {
        (Operation::ReadInbox { collects: true }, Outcome::Inbox { messages: messages @ 1.. }) => {
            Some(Request { key: request.key, operation: Operation::Trim { messages } })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn sizes_are_skewed_and_keep_their_mean_at_any_share_of_reads() {
        let assert_skewed_around_ten = |inboxes: &[u32]| {
            let mut sizes = inboxes.to_vec();
            sizes.sort_unstable();
            let mean = f64::from(sizes.iter().sum::<u32>()) / sizes.len() as f64;
            assert!((9.3..10.7).contains(&mean), "{mean}");
            assert!(sizes[sizes.len() / 2] <= 4 && sizes[sizes.len() - 10] > 400);
        };
        let mut random = SmallRng::seed_from_u64(1);
        for read_pct in [MIN_READ_PCT, 60] {
            let filled = (0..20_000).map(|key| match fill(key, &(16..=16), &mut random) {
                Operation::Fill { messages, .. } => messages,
                other => panic!("{other:?}"),
            });
            let mut inboxes: Vec<_> = filled.collect();
            assert_skewed_around_ten(&inboxes);

            let (mut reads, mut writes) = (0_u32, 0);
            while reads + writes < 4_000_000 {
                let key = random.random_range(0..20_000);
                let messages = &mut inboxes[key as usize];
                let operation = choose(key, read_pct, &(16..=16), &mut random);
                if !operation.is_read() {
                    (*messages, writes) = (*messages + 1, writes + 1);
                    continue;
                }
                reads += 1;
                let found = Outcome::Inbox { messages: *messages };
                if let Some(trim) = sequel(Request { key, operation }, found) {
                    assert_eq!(trim.operation, Operation::Trim { messages: *messages });
                    (*messages, writes) = (0, writes + 1);
                }
            }
            assert_skewed_around_ten(&inboxes);
            assert_eq!((reads + 2_000) / 4_000, read_pct * 10);
        }
    }
}
