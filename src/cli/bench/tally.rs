//! Counts and latencies, kept by each thread and added up at the end.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use super::request::{Failure, Operation, Outcome, Request};

#[derive(Default)]
pub struct Tally {
    pub reads: Outcomes,
    pub writes: Outcomes,
    /// In a fixed-rate run, how long after it was due each request was sent.
    pub send_lag: Latencies,
    /// A key whose value was wrong, for the operator to look at.
    pub wrong_key: Option<u64>,
    /// The increments of each counter.
    pub increments: BTreeMap<u64, Increments>,
    pub messages: Messages,
}

/// Inbox messages, in requests that succeeded.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Messages {
    pub pushed: u64,
    pub read: u64,
    pub trimmed: u64,
}

#[derive(Default)]
pub struct Outcomes {
    pub succeeded: u64,
    pub misses: u64,
    pub wrong: u64,
    pub failures: BTreeMap<Failure, u64>,
    pub latencies: Latencies,
}

#[derive(Clone, Copy, Default)]
pub struct Increments {
    pub acknowledged: u64,
    pub in_doubt: u64,
}

/// Nanoseconds, to three significant digits.
pub struct Latencies(pub Histogram<u64>);

impl Default for Latencies {
    fn default() -> Self {
        Self(Histogram::new_with_max(u64::MAX, 3).expect("the bounds are valid"))
    }
}

impl Latencies {
    pub fn record(&mut self, latency: Duration) {
        self.0.saturating_record(latency.as_nanos() as u64);
    }
}

impl Tally {
    pub fn record(&mut self, request: Request, outcome: Outcome, latency: Duration) {
        let outcomes = if request.operation.is_read() { &mut self.reads } else { &mut self.writes };
        outcomes.record(outcome, latency);
        if outcome == Outcome::Wrong {
            self.wrong_key = Some(request.key);
        }
        let Messages { pushed, read, trimmed } = &mut self.messages;
        match (request.operation, outcome) {
            (Operation::Push { .. }, Outcome::Done) => *pushed += 1,
            (Operation::Fill { messages, .. }, Outcome::Done) => *pushed += u64::from(messages),
            (Operation::Trim { messages }, Outcome::Done) => *trimmed += u64::from(messages),
            (_, Outcome::Inbox { messages }) => *read += u64::from(messages),
            _ => {}
        }
        if request.operation == Operation::Increment {
            let increments = self.increments.entry(request.key).or_default();
            match outcome {
                Outcome::Done => increments.acknowledged += 1,
                Outcome::Failed(failure) if failure.in_doubt => increments.in_doubt += 1,
                _ => {}
            }
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.reads.add(&other.reads);
        self.writes.add(&other.writes);
        self.send_lag.0 += &other.send_lag.0;
        self.wrong_key = self.wrong_key.or(other.wrong_key);
        self.messages.pushed += other.messages.pushed;
        self.messages.read += other.messages.read;
        self.messages.trimmed += other.messages.trimmed;
        for (&key, more) in &other.increments {
            let increments = self.increments.entry(key).or_default();
            increments.acknowledged += more.acknowledged;
            increments.in_doubt += more.in_doubt;
        }
    }

    pub fn answered(&self) -> u64 {
        self.reads.answered() + self.writes.answered()
    }

    pub fn failed(&self) -> u64 {
        self.reads.failed() + self.writes.failed()
    }
}

impl Outcomes {
    fn record(&mut self, outcome: Outcome, latency: Duration) {
        match outcome {
            Outcome::Done | Outcome::Counter(_) | Outcome::Inbox { .. } => self.succeeded += 1,
            Outcome::Miss => self.misses += 1,
            Outcome::Wrong => self.wrong += 1,
            Outcome::Failed(failure) => *self.failures.entry(failure).or_default() += 1,
        }
        // Counting quick refusals would flatter the server, and so would leaving out timeouts.
        if !matches!(outcome, Outcome::Failed(failure) if !failure.in_doubt) {
            self.latencies.record(latency);
        }
    }

    fn add(&mut self, other: &Self) {
        self.succeeded += other.succeeded;
        self.misses += other.misses;
        self.wrong += other.wrong;
        for (&failure, count) in &other.failures {
            *self.failures.entry(failure).or_default() += count;
        }
        self.latencies.0 += &other.latencies.0;
    }

    /// Requests that did not fail.
    pub fn answered(&self) -> u64 {
        self.succeeded + self.misses + self.wrong
    }

    pub fn failed(&self) -> u64 {
        self.failures.values().sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latency_includes_timeouts_and_leaves_out_refusals() {
        let mut outcomes = Outcomes::default();
        outcomes.record(Outcome::Failed(Failure::UNREACHABLE), Duration::from_nanos(1));
        outcomes.record(Outcome::Done, Duration::from_nanos(20));
        outcomes.record(Outcome::Failed(Failure::TIMEOUT), Duration::from_nanos(300));
        assert_eq!((outcomes.latencies.0.min(), outcomes.latencies.0.max()), (20, 300));
        assert_eq!((outcomes.answered(), outcomes.failed()), (1, 2));
    }
}
