//! The command line of `drumlin bench`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::ensure;
use clap::builder::ArgPredicate;
use clap::value_parser;

use super::{inbox, value};
use crate::config::{parse_duration, parse_size};
use crate::record::{MAX_RECORD_BYTES, MAX_SET_BYTES};

/// Counters are read one at a time, before and after the run.
const MAX_COUNTERS: u64 = 10_000;
/// An inbox can hold thousands, and is loaded and read in one command.
const MAX_MESSAGE_BYTES: usize = 64 << 10;
const MAX_DURATION: Duration = Duration::from_hours(365 * 24);

#[derive(clap::Args)]
pub struct Arguments {
    /// Speak the Redis protocol rather than Aerospike's.
    #[arg(long, conflicts_with_all = ["namespace", "merge"])]
    pub(super) redis: bool,
    /// Any node of the cluster. The port is 3000 by default, and 6379 with --redis.
    #[arg(long, value_name = "HOST[:PORT]", default_value = "127.0.0.1")]
    pub(super) host: String,
    /// The Redis password.
    #[arg(long, requires = "redis")]
    pub(super) password: Option<String>,
    /// The namespace to use.
    #[arg(short, long, default_value = "test")]
    pub(super) namespace: String,
    /// The set to use. Its records with integer keys are overwritten. With --redis, the keys' prefix.
    #[arg(long, default_value = "drumlin-bench")]
    pub(super) set: String,

    /// How many keys to use; 1 by default with --increment.
    #[arg(short, long, default_value = "100000", value_parser = value_parser!(u64).range(1..=1 << 53))]
    #[arg(default_value_if("increment", ArgPredicate::Equals("true".into()), "1"))]
    pub(super) keys: u64,
    /// First write each key once.
    #[arg(long)]
    pub(super) load: bool,
    /// The percentage of requests that are reads; 60 by default with --inbox.
    #[arg(short, long, value_name = "PERCENT", default_value_t = 50)]
    #[arg(value_parser = value_parser!(u32).range(0..=100))]
    #[arg(default_value_if("inbox", ArgPredicate::Equals("true".into()), "60"))]
    pub(super) read_pct: u32,
    /// The size of a value, or a range such as 100B-4KiB; 200B by default with --inbox.
    #[arg(short, long, default_value = "1KiB", value_parser = parse_sizes)]
    #[arg(default_value_if("inbox", ArgPredicate::Equals("true".into()), "200B"))]
    pub(super) size: RangeInclusive<usize>,
    /// Merge each write into the record's bins, rather than replace the record.
    #[arg(long)]
    pub(super) merge: bool,
    /// Only add 1 to counters, then check that they grew by what was acknowledged.
    #[arg(long, conflicts_with_all = ["load", "read_pct", "size", "merge"])]
    pub(super) increment: bool,
    /// Push messages to lists, read each list whole, and now and then trim what was read.
    #[arg(long, requires = "redis", conflicts_with = "increment")]
    pub(super) inbox: bool,
    /// The TTL that each push gives its inbox.
    #[arg(long, requires = "inbox", default_value = "7d", value_parser = parse_duration)]
    pub(super) ttl: Duration,
    /// Choose keys by Zipf's law rather than uniformly; the exponent is 0.99 if left out.
    #[arg(long, value_name = "EXPONENT", num_args = 0..=1, default_missing_value = "0.99")]
    pub(super) zipf: Option<f64>,

    /// Requests or pipelines in flight at once. Each has a socket to every node.
    #[arg(short, long, default_value = "32")]
    pub(super) connections: NonZeroUsize,
    /// How many requests a connection sends together, before it waits for their replies.
    #[arg(short = 'P', long, requires = "redis", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(1..=10_000))]
    pub(super) pipeline: u32,
    /// Threads that share the connections.
    #[arg(short, long, default_value = "1")]
    pub(super) threads: NonZeroUsize,
    /// How long to run, after any load; 0 to load only.
    #[arg(short, long, default_value = "10s", value_parser = parse_duration)]
    pub(super) duration: Duration,
    /// Send this many requests a second, timing each from when it was due.
    ///
    /// Without it, each connection sends as soon as it has its last reply.
    #[arg(long, value_name = "PER_SECOND")]
    pub(super) rate: Option<NonZeroU32>,
    /// How long to wait for a reply or a connection.
    #[arg(long, default_value = "1s", value_parser = parse_duration)]
    pub(super) timeout: Duration,
    /// Print the report as JSON.
    #[arg(long)]
    pub(super) json: bool,
}

impl Arguments {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        ensure!(self.set.len() <= MAX_SET_BYTES, "--set has at most {MAX_SET_BYTES} bytes");
        ensure!(self.threads <= self.connections, "--threads cannot be more than --connections");
        ensure!(self.load || !self.duration.is_zero(), "--duration 0 is only useful with --load");
        ensure!(self.duration <= MAX_DURATION, "--duration is at most 365 days");
        ensure!(
            (Duration::from_millis(1)..=Duration::from_hours(1)).contains(&self.timeout),
            "--timeout must be from 1ms to 1h"
        );
        ensure!(
            self.zipf.is_none_or(|exponent| (0.0..=10.0).contains(&exponent)),
            "--zipf takes an exponent from 0 to 10"
        );
        ensure!(
            !self.increment || self.keys <= MAX_COUNTERS,
            "--increment takes at most {MAX_COUNTERS} keys"
        );
        if self.inbox { self.check_inbox() } else { Ok(()) }
    }

    fn check_inbox(&self) -> anyhow::Result<()> {
        let (least_pct, least_bytes) = (inbox::MIN_READ_PCT, value::MIN_MESSAGE_BYTES);
        ensure!(self.read_pct >= least_pct, "--inbox needs a --read-pct of at least {least_pct}");
        ensure!(
            *self.size.start() >= least_bytes && *self.size.end() <= MAX_MESSAGE_BYTES,
            "a message has from {least_bytes} bytes to 64KiB"
        );
        ensure!(self.ttl.as_secs() > 0, "--ttl is at least 1s");
        Ok(())
    }
}

fn parse_sizes(text: &str) -> Result<RangeInclusive<usize>, String> {
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    let (least, most) = (parse_size(least)?, parse_size(most)?);
    // In "1-4KiB" the unit could be meant for both ends.
    let has_unit = |text: &str| text.contains(char::is_alphabetic);
    if text.split_once('-').is_some_and(|(least, most)| !has_unit(least) && has_unit(most)) {
        return Err("give both ends of the range a unit, as in 100B-4KiB".to_owned());
    }
    if least > most {
        return Err("the smaller size comes first".to_owned());
    }
    if least < value::MIN_BYTES as u64 || most > MAX_RECORD_BYTES as u64 {
        return Err(format!("a value has from {} bytes to 8MiB", value::MIN_BYTES));
    }
    Ok(least as usize..=most as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_one_number_or_an_unambiguous_range() {
        assert_eq!(parse_sizes("1KiB"), Ok(1024..=1024));
        assert_eq!(parse_sizes("100-200"), Ok(100..=200));
        assert_eq!(parse_sizes("100B-4KiB"), Ok(100..=4096));
        for text in ["10-40KiB", "200-100", "7", "9MiB", "1K", "-8"] {
            assert!(parse_sizes(text).is_err(), "{text}");
        }
    }
}
