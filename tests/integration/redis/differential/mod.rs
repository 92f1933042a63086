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

use self::run::Run;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return 0..5 };
    let (first, end) = text.split_once("..").expect("SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_reply_equals_that_of_redis() {
    let play = |seed| Run::play(seed).map_err(|why| format!("seed {seed}: {why}"));
    let runs: Result<Vec<_>, _> = seeds().par_bridge().map(play).collect();
    let (mut replies, mut errors, mut crossed) = (0, 0, BTreeSet::new());
    for coverage in runs.unwrap_or_else(|why| panic!("{why}")) {
        replies += coverage.replies;
        errors += coverage.errors;
        crossed.extend(coverage.crossed);
    }
    println!("{replies} replies compared, {errors} of them errors");
    assert!((replies / 50..replies / 3).contains(&errors), "{errors} errors in {replies}");
    if seeds().count() >= 5 {
        assert_eq!(
            crossed.len(),
            templates::TIDES.len(),
            "only {crossed:?} went to pages and back"
        );
    }
}
