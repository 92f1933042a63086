//! Seeded random commands, sent to Drumlin and to a real Redis, which must answer alike.
//!
//! `SEEDS=FIRST..END` chooses the seeds. A seed always sends the same commands, and a failure shows
//! those that touched the keys in question.

mod command;
mod judge;
mod pair;
mod reply;
mod run;
mod templates;
mod unpredictable;
mod words;

use std::collections::BTreeSet;
use std::ops::Range;

use rayon::prelude::*;

pub use self::run::{Run, Subject};
use crate::common::{IO_PATHS, Server};

/// The first `count`, unless `SEEDS` chooses others.
pub fn seeds(count: u64) -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return 0..count };
    let (first, end) = text.split_once("..").expect("SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_reply_equals_that_of_redis() {
    let play = |seed| {
        let server = Server::start_redis(IO_PATHS[seed as usize % IO_PATHS.len()], "");
        Run::play(seed, server).map_err(|why| format!("seed {seed}: {why}"))
    };
    let runs: Result<Vec<_>, _> = seeds(5).par_bridge().map(play).collect();
    let (mut replies, mut errors, mut crossed) = (0, 0, BTreeSet::new());
    for coverage in runs.unwrap_or_else(|why| panic!("{why}")) {
        replies += coverage.replies;
        errors += coverage.errors;
        crossed.extend(coverage.crossed);
    }
    println!("{replies} replies compared, {errors} of them errors");
    assert!((replies / 50..replies / 3).contains(&errors), "{errors} errors in {replies}");
    if seeds(5).count() >= 5 {
        assert_eq!(
            crossed.len(),
            templates::TIDES.len(),
            "only {crossed:?} went to pages and back"
        );
    }
}
