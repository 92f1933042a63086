//! The result of a benchmark, as JSON or as tables.

use std::fmt::{self, Display, Formatter};
use std::num::{NonZeroU32, NonZeroUsize};

use indicatif::HumanCount;
use serde::Serialize;

use super::Arguments;
use super::counters::CounterCheck;
use super::phase::Phase;
use super::request::Failure;
use super::tally::{Latencies, Messages, Outcomes};

#[derive(Serialize)]
pub struct Report {
    nodes: usize,
    keys: u64,
    connections: NonZeroUsize,
    pipeline: u32,
    rate: Option<NonZeroU32>,
    load: Option<PhaseReport>,
    run: Option<PhaseReport>,
    counters: Option<CounterCheck>,
    /// Why the benchmark failed, if it did.
    pub problems: Vec<String>,
}

#[derive(Serialize)]
struct PhaseReport {
    seconds: f64,
    per_second: u64,
    reads: OutcomesReport,
    writes: OutcomesReport,
    send_lag_us: Option<Percentiles>,
    unsent: u64,
    messages: Option<MessagesReport>,
}

#[derive(Serialize)]
struct MessagesReport {
    #[serde(flatten)]
    counts: Messages,
    pushed_per_second: u64,
    per_read: Option<f64>,
}

#[derive(Serialize)]
struct OutcomesReport {
    per_second: u64,
    succeeded: u64,
    misses: u64,
    wrong: u64,
    errors: Vec<ErrorCount>,
    latency_us: Option<Percentiles>,
}

#[derive(Serialize)]
struct ErrorCount {
    #[serde(flatten)]
    failure: Failure,
    count: u64,
}

#[derive(Serialize)]
struct Percentiles {
    p50: f64,
    p90: f64,
    p99: f64,
    p99_9: f64,
    max: f64,
}

impl Report {
    pub fn new(arguments: &Arguments, nodes: usize) -> Self {
        let &Arguments { keys, connections, pipeline, rate, .. } = arguments;
        let (load, run, counters, problems) = (None, None, None, Vec::new());
        Self { nodes, keys, connections, pipeline, rate, load, run, counters, problems }
    }

    pub fn add_load(&mut self, phase: &Phase) {
        let (written, keys) = (phase.tally.writes.succeeded, self.keys);
        if written < keys {
            self.problems.push(format!("the load stopped after {written} of {keys} keys"));
        }
        self.load = Some(PhaseReport::new(phase));
    }

    pub fn add_run(&mut self, phase: &Phase) {
        let (reads, writes) = (&phase.tally.reads, &phase.tally.writes);
        if let Some(key) = phase.tally.wrong_key {
            let wrong = reads.wrong;
            self.problems.push(format!("{wrong} reads gave a wrong value, as for key {key}"));
        } else if reads.succeeded + writes.succeeded == 0 {
            let hint = if reads.misses > 0 { ", and no key was found; add --load" } else { "" };
            self.problems.push(format!("no request succeeded{hint}"));
        }
        self.run = Some(PhaseReport::new(phase));
    }

    pub fn add_counters(&mut self, check: anyhow::Result<CounterCheck>) {
        match &check {
            Ok(CounterCheck { wrong: 0, .. }) => {}
            Ok(CounterCheck { wrong, .. }) => {
                self.problems.push(format!("{wrong} counters did not grow as acknowledged"));
            }
            Err(error) => self.problems.push(error.to_string()),
        }
        self.counters = check.ok();
    }
}

impl PhaseReport {
    fn new(phase: &Phase) -> Self {
        let seconds = phase.elapsed.as_secs_f64();
        let reads = OutcomesReport::new(&phase.tally.reads, seconds);
        let writes = OutcomesReport::new(&phase.tally.writes, seconds);
        let per_second = reads.per_second + writes.per_second;
        let send_lag_us = Percentiles::new(&phase.tally.send_lag);
        let counts = phase.tally.messages;
        let messages = (counts.pushed + counts.read > 0).then(|| MessagesReport {
            counts,
            pushed_per_second: (counts.pushed as f64 / seconds).round() as u64,
            per_read: (reads.succeeded > 0).then(|| counts.read as f64 / reads.succeeded as f64),
        });
        Self { seconds, per_second, reads, writes, send_lag_us, unsent: phase.unsent, messages }
    }
}

impl OutcomesReport {
    fn new(outcomes: &Outcomes, seconds: f64) -> Self {
        let errors = outcomes.failures.iter();
        Self {
            per_second: (outcomes.answered() as f64 / seconds).round() as u64,
            succeeded: outcomes.succeeded,
            misses: outcomes.misses,
            wrong: outcomes.wrong,
            errors: errors.map(|(&failure, &count)| ErrorCount { failure, count }).collect(),
            latency_us: Percentiles::new(&outcomes.latencies),
        }
    }
}

impl Percentiles {
    fn new(Latencies(nanoseconds): &Latencies) -> Option<Self> {
        let [p50, p90, p99, p99_9, max] = [0.5, 0.9, 0.99, 0.999, 1.0]
            .map(|quantile| nanoseconds.value_at_quantile(quantile) as f64 / 1000.0);
        (!nanoseconds.is_empty()).then_some(Self { p50, p90, p99, p99_9, max })
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { nodes, connections, .. } = self;
        write!(f, "nodes: {nodes}, keys: {}, connections: {connections}, ", HumanCount(self.keys))?;
        if self.pipeline > 1 {
            write!(f, "pipeline: {}, ", self.pipeline)?;
        }
        match self.rate {
            Some(rate) => writeln!(f, "offered: {}/s", HumanCount(rate.get().into()))?,
            None => writeln!(f, "closed loop")?,
        }
        for (name, phase) in [("load", &self.load), ("run", &self.run)] {
            if let Some(phase) = phase {
                write!(f, "\n{name}: {phase}")?;
            }
        }
        if let Some(CounterCheck { acknowledged, in_doubt, growth, .. }) = self.counters {
            writeln!(
                f,
                "\ncounters grew by {growth}: {acknowledged} acknowledged, {in_doubt} in doubt"
            )?;
        }
        Ok(())
    }
}

impl Display for PhaseReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}/s for {:.1} s", HumanCount(self.per_second), self.seconds)?;
        let headings = ["per second", "p50 ms", "p90 ms", "p99 ms", "p99.9 ms", "max ms"];
        let kinds = [("reads", &self.reads), ("writes", &self.writes)];
        if kinds.iter().any(|(_, kind)| kind.latency_us.is_some()) {
            write_row(f, "", headings.map(str::to_owned))?;
        }
        for (name, kind) in kinds {
            if let Some(latency) = &kind.latency_us {
                write_row(f, name, latency.row(HumanCount(kind.per_second).to_string()))?;
            }
        }
        if let Some(lag) = &self.send_lag_us {
            write_row(f, "send lag", lag.row(String::new()))?;
        }
        if let Some(messages) = &self.messages {
            writeln!(f, "  {messages}")?;
        }
        for (name, kind) in kinds {
            write_count(f, kind.misses, format_args!("{name} found no record"))?;
            write_count(f, kind.wrong, format_args!("{name} gave a WRONG value"))?;
            for ErrorCount { failure, count } in &kind.errors {
                write_count(f, *count, format_args!("{name} failed: {failure}"))?;
            }
        }
        write_count(f, self.unsent, "requests were never sent: the rate was not sustained")
    }
}

impl Display for MessagesReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Messages { pushed, trimmed, .. } = self.counts;
        let [pushed, rate, trimmed] = [pushed, self.pushed_per_second, trimmed].map(HumanCount);
        write!(f, "{pushed} messages pushed ({rate}/s)")?;
        match self.per_read {
            Some(mean) => write!(f, ", {trimmed} trimmed, {mean:.1} in an inbox on average"),
            None => Ok(()),
        }
    }
}

impl Percentiles {
    fn row(&self, first: String) -> impl Iterator<Item = String> {
        let microseconds = [self.p50, self.p90, self.p99, self.p99_9, self.max];
        [first].into_iter().chain(microseconds.map(|us| format!("{:.3}", us / 1000.0)))
    }
}

fn write_row(
    f: &mut Formatter<'_>,
    name: &str,
    cells: impl IntoIterator<Item = String>,
) -> fmt::Result {
    write!(f, "  {name:8}")?;
    cells.into_iter().try_for_each(|cell| write!(f, " {cell:>10}"))?;
    writeln!(f)
}

fn write_count(f: &mut Formatter<'_>, count: u64, what: impl Display) -> fmt::Result {
    if count == 0 { Ok(()) } else { writeln!(f, "  {} {what}", HumanCount(count)) }
}
