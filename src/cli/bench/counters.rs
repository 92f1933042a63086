//! The check that ends an increment run: each counter grew by what the server acknowledged.

use anyhow::bail;
use serde::Serialize;

use super::client::Client;
use super::request::{Operation, Outcome, Request};
use super::tally::Tally;
use super::worker::insist;

#[derive(Debug, Default, Serialize)]
pub struct CounterCheck {
    pub acknowledged: u64,
    pub in_doubt: u64,
    pub growth: i128,
    /// Counters that grew by less than was acknowledged, or by more than could have been applied.
    pub wrong: u64,
}

/// The counters, in key order. One that does not exist is 0.
pub async fn read(client: &mut Client, keys: u64) -> anyhow::Result<Vec<i64>> {
    let mut counters = Vec::new();
    for key in 0..keys {
        let request = Request { key, operation: Operation::ReadCounter };
        let mut outcome = Outcome::Miss;
        if let Err(failure) = insist(client, &mut vec![request], |_, last| outcome = last[0]).await
        {
            bail!("cannot read counter {key}: {failure}");
        }
        counters.push(match outcome {
            Outcome::Counter(count) => count,
            Outcome::Miss => 0,
            _ => bail!("counter {key} does not hold an integer"),
        });
    }
    Ok(counters)
}

pub fn check(before: &[i64], after: &[i64], tally: &Tally) -> CounterCheck {
    let mut check = CounterCheck::default();
    for (key, (&before, &after)) in (0..).zip(before.iter().zip(after)) {
        let increments = tally.increments.get(&key).copied().unwrap_or_default();
        let growth = i128::from(after) - i128::from(before);
        let unacknowledged = growth - i128::from(increments.acknowledged);
        check.wrong += u64::from(!(0..=increments.in_doubt.into()).contains(&unacknowledged));
        check.acknowledged += increments.acknowledged;
        check.in_doubt += increments.in_doubt;
        check.growth += growth;
    }
    check
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::cli::bench::request::Failure;

    #[test]
    fn only_increments_in_doubt_may_go_either_way() {
        let mut tally = Tally::default();
        let request = Request { key: 0, operation: Operation::Increment };
        let failures = [Failure::TIMEOUT, Failure::UNREACHABLE].map(Outcome::Failed);
        for outcome in [[Outcome::Done; 2], failures].concat() {
            tally.record(request, outcome, Duration::ZERO);
        }
        let wrong = |after| check(&[10, 0], after, &tally).wrong;
        assert_eq!(
            [&[11, 0], &[12, 0], &[13, 0], &[14, 0]].map(|after| wrong(after)),
            [1, 0, 0, 1]
        );
        assert_eq!(wrong(&[11, 1]), 2, "a right total hid an increment of the wrong key");
    }
}
