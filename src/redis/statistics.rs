//! Counting commands, errors and traffic. Each worker writes only to counts of its own.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::Service;
use super::command::{Command, table};
use crate::engine::Worker;

/// Scripts can make up error codes without end.
const MAX_ERROR_CODES: usize = 128;
const MAX_ERROR_CODE_BYTES: usize = 32;

#[derive(Clone, Copy)]
pub enum Figure {
    Connections,
    InputBytes,
    OutputBytes,
    InputOverflows,
    OutputOverflows,
    ErrorReplies,
}

/// What is counted for each command.
#[derive(Clone, Copy)]
pub enum Usage {
    Calls,
    Nanoseconds,
    Rejected,
    Failed,
}

const FIGURES: usize = Figure::ErrorReplies as usize + 1;
const USAGES: usize = Usage::Failed as usize + 1;

pub struct Statistics {
    shares: Box<[CachePadded<Share>]>,
    /// The totals at the last reset. Zeroing the counts would race with their workers.
    baseline: Mutex<Totals>,
    /// Likewise for [`Service::key_events`].
    key_baseline: Mutex<[u64; 4]>,
    rejected_connections: AtomicU64,
}

struct Share {
    /// The figures, and then each command's usage.
    counts: Box<[AtomicU64]>,
    errors: Mutex<BTreeMap<String, u64>>,
}

/// All workers' counts at one moment.
pub struct Totals(Vec<u64>);

fn place(command: &Command, usage: Usage) -> usize {
    FIGURES + usize::from(command.number) * USAGES + usage as usize
}

impl Statistics {
    pub fn new(workers: usize) -> Self {
        let length = FIGURES + table::all().len() * USAGES;
        let counts = || (0..length).map(|_| AtomicU64::new(0)).collect();
        let share = |_| Share { counts: counts(), errors: Mutex::default() }.into();
        Self {
            shares: (0..workers).map(share).collect(),
            baseline: Mutex::new(Totals(vec![0; length])),
            key_baseline: Mutex::default(),
            rejected_connections: 0.into(),
        }
    }

    pub fn add(&self, worker: &Worker, figure: Figure, amount: u64) {
        self.shares[worker.number].add(figure as usize, amount);
    }

    pub fn count_call(
        &self,
        worker: &Worker,
        command: &Command,
        elapsed: Duration,
        error: Option<&[u8]>,
    ) {
        let share = &self.shares[worker.number];
        share.add(place(command, Usage::Calls), 1);
        share.add(place(command, Usage::Nanoseconds), elapsed.as_nanos() as u64);
        if let Some(error) = error {
            share.add(place(command, Usage::Failed), 1);
            share.count_error(error);
        }
    }

    pub fn count_rejection(&self, worker: &Worker, command: Option<&Command>, error: &[u8]) {
        let share = &self.shares[worker.number];
        command.inspect(|command| share.add(place(command, Usage::Rejected), 1));
        share.count_error(error);
    }

    pub fn count_rejected_connection(&self) {
        self.rejected_connections.fetch_add(1, Relaxed);
    }

    pub fn rejected_connections(&self) -> u64 {
        self.rejected_connections.load(Relaxed)
    }

    /// Since the last reset.
    pub fn totals(&self) -> Totals {
        let baseline = self.baseline.lock();
        let since = |(place, before): (_, &u64)| self.sum(place).wrapping_sub(*before);
        Totals(baseline.0.iter().enumerate().map(since).collect())
    }

    /// How many error replies began with each code.
    pub fn errors(&self) -> BTreeMap<String, u64> {
        let mut errors = BTreeMap::new();
        for (code, count) in self.shares.iter().flat_map(|share| share.errors.lock().clone()) {
            *errors.entry(code).or_default() += count;
        }
        errors
    }

    fn reset(&self) {
        self.baseline.lock().0.iter_mut().enumerate().for_each(|(at, count)| *count = self.sum(at));
        self.shares.iter().for_each(|share| share.errors.lock().clear());
        self.rejected_connections.store(0, Relaxed);
    }

    fn sum(&self, place: usize) -> u64 {
        self.shares.iter().map(|share| share.counts[place].load(Relaxed)).fold(0, u64::wrapping_add)
    }
}

impl Service {
    /// How many keys have expired, been evicted, been found and been missed since the last reset.
    pub(super) fn key_events(&self) -> [u64; 4] {
        let (totals, baseline) = (self.all_key_events(), *self.statistics.key_baseline.lock());
        std::array::from_fn(|kind| totals[kind].saturating_sub(baseline[kind]))
    }

    pub(super) fn reset_statistics(&self) {
        self.statistics.reset();
        self.scripts.cache.reset_evictions();
        *self.statistics.key_baseline.lock() = self.all_key_events();
    }

    fn all_key_events(&self) -> [u64; 4] {
        let figures = self.shared.figures(self.namespace());
        [figures.expired, self.namespace().statistics().evicted, figures.hits, figures.misses]
    }
}

impl Share {
    /// With one writer, this needs no locked instruction.
    fn add(&self, place: usize, amount: u64) {
        let count = &self.counts[place];
        count.store(count.load(Relaxed).wrapping_add(amount), Relaxed);
    }

    fn count_error(&self, error: &[u8]) {
        self.add(Figure::ErrorReplies as usize, 1);
        let start = &error[..error.len().min(MAX_ERROR_CODE_BYTES)];
        let code = memchr::memchr(b' ', start).map_or(&b"ERR"[..], |end| &start[..end]);
        // It becomes part of a field's name in INFO.
        let tame = |&byte: &u8| if byte.is_ascii_alphanumeric() { char::from(byte) } else { '_' };
        let code: String = code.iter().map(tame).collect();
        let mut errors = self.errors.lock();
        if errors.len() < MAX_ERROR_CODES || errors.contains_key(&code) {
            *errors.entry(code).or_default() += 1;
        }
    }
}

impl Totals {
    pub fn of(&self, figure: Figure) -> u64 {
        self.0[figure as usize]
    }

    pub fn usage(&self, command: &Command, usage: Usage) -> u64 {
        self.0[place(command, usage)]
    }

    pub fn commands(&self) -> u64 {
        table::all().iter().map(|command| self.usage(command, Usage::Calls)).sum()
    }
}
