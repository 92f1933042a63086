//! Random transactions under crashes, power cuts and failing writes, checked against the model.
//!
//! `SEEDS=FIRST..END` chooses the seeds. A failure names its seed, and replays exactly.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::time::Duration;

use drumlin::config::Durability;
use drumlin::engine::{Error, Loaded, WhenHot, Worker};
use drumlin::io::simulated::Faults;
use drumlin::storage::Problem;
use fastrand::Rng;
use futures_util::future::try_join_all;
use tokio::time::{sleep, timeout};

use crate::machine::{BLOCK_BYTES, Machine, Node, WORKERS, digest, record};
use crate::model::{Model, Value, Verdict};

const LIVES: usize = 8;

#[derive(Debug, Default, PartialEq)]
struct Tally {
    power_cuts: Cell<u64>,
    kills: Cell<u64>,
    failed_recoveries: Cell<u64>,
    acknowledged: Cell<u64>,
    refused_as_full: Cell<u64>,
    unknown_outcomes: Cell<u64>,
}

fn count(counter: &Cell<u64>) {
    counter.set(counter.get() + 1);
}

struct Run<'a> {
    model: RefCell<Model>,
    keys: usize,
    is_buffered: bool,
    /// A write has been made to fail in this life.
    drive_is_failing: Cell<bool>,
    tally: &'a Tally,
}

/// A value's bytes follow from its id, so that reading one back checks all of it.
fn bytes_of(id: u64) -> Vec<u8> {
    let mut rng = Rng::with_seed(id);
    let most = [40, 40, 300, 300, 3000, BLOCK_BYTES as usize - 200][rng.usize(..6)];
    let mut bytes = vec![0; rng.usize(8..most)];
    rng.fill(&mut bytes);
    bytes[..8].copy_from_slice(&id.to_le_bytes());
    bytes
}

fn id_of(read: Result<Option<Loaded>, Error>) -> Result<Option<u64>, String> {
    let Some(loaded) = read.map_err(|error| format!("a read failed: {error}"))? else {
        return Ok(None);
    };
    let value = loaded.record().value;
    let id = u64::from_le_bytes(*value.first_chunk().unwrap());
    if value == bytes_of(id) { Ok(Some(id)) } else { Err(format!("value {id} came back changed")) }
}

/// Why a transaction did not commit.
enum Stop {
    Engine(Error),
    /// Its body decided against it, as on a failed generation check.
    Declined,
    Violation(String),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Engine(error)
    }
}

impl Run<'_> {
    async fn check_recovered(&self, node: &Node) -> Verdict {
        let (namespace, worker) = (node.namespace(), &node.workers[0]);
        let start_ms = namespace.now_ms();
        let read = async |key| id_of(namespace.read(worker, &digest(key as u32)).await);
        let seen = try_join_all((0..self.keys).map(read)).await?;
        self.model.borrow_mut().recover(&seen, &(start_ms..=namespace.now_ms()))
    }

    async fn client(&self, node: &Node, mut rng: Rng) -> Verdict {
        let worker = &node.workers[rng.usize(..WORKERS)];
        loop {
            if rng.u8(..3) == 0 {
                self.read(node, worker, rng.usize(..self.keys)).await?;
            } else {
                self.transact(node, worker, &mut rng).await?;
            }
            if rng.bool() {
                sleep(Duration::from_millis(rng.u64(1..4))).await;
            }
        }
    }

    async fn read(&self, node: &Node, worker: &Worker, key: usize) -> Verdict {
        let namespace = node.namespace();
        let (floor, start_ms) = (self.model.borrow().floor(key), namespace.now_ms());
        let seen = id_of(namespace.read(worker, &digest(key as u32)).await)?;
        let mut model = self.model.borrow_mut();
        let version = model.explain(key, floor, seen, &(start_ms..=namespace.now_ms()))?;
        model.settle(key, version)
    }

    async fn transact(&self, node: &Node, worker: &Worker, rng: &mut Rng) -> Verdict {
        let namespace = node.namespace();
        let width = [1, 1, 1, 2, 3, 6][rng.usize(..6)];
        let keys = rng.choose_multiple(0..self.keys, width);
        let digests: Vec<_> = keys.iter().map(|key| digest(*key as u32)).collect();
        let mut number = None;
        let body = async |transaction: &mut drumlin::engine::Transaction<'_>| {
            let (declines, mut writes) = (rng.u8(..10) == 0, Vec::new());
            for (&key, digest) in keys.iter().zip(&digests) {
                let start_ms = namespace.now_ms();
                if rng.bool() && !self.drive_is_failing.get() {
                    let seen = id_of(transaction.read(digest).await).map_err(Stop::Violation)?;
                    let (model, time) = (self.model.borrow(), start_ms..=namespace.now_ms());
                    model.explain(key, model.latest(key), seen, &time).map_err(Stop::Violation)?;
                }
                let expires_ms = (rng.u8(..5) == 0).then(|| start_ms + rng.u64(..400));
                let value = Value { id: rng.u64(..), expires_ms };
                match rng.u8(..8) {
                    0 => continue,
                    1 | 2 => {
                        transaction.delete(*digest);
                        writes.push((key, None));
                    }
                    _ => {
                        transaction.put(record(key as u32, &bytes_of(value.id), expires_ms));
                        writes.push((key, Some(value)));
                    }
                }
            }
            number = Some(self.model.borrow_mut().run(&keys, if declines { &[] } else { &writes }));
            if declines { Err(Stop::Declined) } else { Ok(()) }
        };
        let outcome = namespace.transact(worker, &digests, WhenHot::Refuse, body).await;
        let mut model = self.model.borrow_mut();
        match outcome {
            Ok(()) | Err(Stop::Declined) => {
                count(&self.tally.acknowledged);
                model.acknowledge(number.unwrap())?;
            }
            Err(Stop::Violation(violation)) => return Err(violation),
            Err(Stop::Engine(Error::KeyBusy)) => assert_eq!(number, None),
            Err(Stop::Engine(Error::Full)) => {
                count(&self.tally.refused_as_full);
                model.refuse(number.unwrap());
            }
            Err(Stop::Engine(Error::WritesStopped)) if self.drive_is_failing.get() => {
                model.refuse(number.unwrap());
            }
            Err(Stop::Engine(Error::OutcomeUnknown)) if self.drive_is_failing.get() => {
                count(&self.tally.unknown_outcomes);
            }
            Err(Stop::Engine(error)) => return Err(format!("a transaction failed: {error}")),
        }
        Ok(())
    }

    /// One run of a node, from recovery to a crash or, now and then, a clean stop.
    async fn life(&self, node: &mut Node, rng: &mut Rng) -> Verdict {
        self.check_recovered(node).await?;
        let clients: Vec<_> =
            (0..rng.usize(1..24)).map(|_| self.client(node, rng.fork())).collect();
        let span = Duration::from_millis([10, 60, 400][rng.usize(..3)]);
        if let Ok(Err(violation)) = timeout(span.mul_f32(rng.f32()), try_join_all(clients)).await {
            return Err(violation);
        }
        let is_clean = rng.u8(..10) == 0 && !self.drive_is_failing.get();
        if is_clean {
            node.stop().await;
        } else if self.is_buffered {
            self.model.borrow_mut().unsettle();
        }
        Ok(())
    }
}

fn simulate(seed: u64, lies_about_flushes: bool, tally: &Tally) -> Verdict {
    let mut rng = Rng::with_seed(seed);
    let (drives, sector_bytes) = (rng.u64(1..=3), [512, 4096][rng.usize(..2)]);
    let blocks = [40, 250, 1500, 1500][rng.usize(..4)];
    let mut machine = Machine::new(drives, blocks / drives, sector_bytes, seed);
    let is_buffered = rng.u8(..6) == 0;
    if is_buffered {
        machine.config.durability = Durability::Buffered { flush_max: Duration::from_millis(15) };
    }
    machine.config.transaction_pending_limit = rng.bool().then_some(4);
    let keys = [6, 20, 100][rng.usize(..3)];
    let model = RefCell::new(Model::new(keys));
    let run = Run { model, keys, is_buffered, drive_is_failing: Cell::new(false), tally };
    for _ in 0..LIVES {
        // A failure early enough falls within formatting or recovery.
        let writes_until_failure = (rng.u8(..4) == 0).then(|| rng.u32(..40));
        let faults = Faults { writes_until_failure, lies_about_flushes, ..Faults::default() };
        machine.drives[rng.usize(..drives as usize)].set_faults(faults);
        run.drive_is_failing.set(writes_until_failure.is_some());
        match machine.run(async |node| run.life(node, &mut rng).await) {
            Ok(verdict) => verdict?,
            Err(error) if run.drive_is_failing.get() && matches!(error.problem, Problem::Io(_)) => {
                count(&tally.failed_recoveries);
            }
            Err(error) => return Err(format!("recovery failed: {error}")),
        }
        if rng.u8(..5) == 0 {
            count(&tally.kills);
            machine.drives.iter().for_each(|drive| drive.set_faults(Faults::default()));
        } else {
            count(&tally.power_cuts);
            machine.cut_power();
        }
        machine.now_ms += rng.u64(1..100);
    }
    let last = machine.run(async |node| run.check_recovered(node).await);
    last.map_err(|error| format!("recovery failed: {error}"))?
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return 0..120 };
    let (first, end) = text.split_once("..").expect("SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn no_crash_loses_an_acknowledged_write_or_splits_a_commit() {
    let tally = Tally::default();
    for seed in seeds() {
        simulate(seed, false, &tally).unwrap_or_else(|why| panic!("seed {seed}: {why}"));
    }
    println!("{tally:?}");
}

#[test]
fn the_seeds_reach_every_kind_of_trouble_and_replay_exactly() {
    let [first, second] = [(); 2].map(|()| {
        let tally = Tally::default();
        (0..20).for_each(|seed| simulate(seed, false, &tally).unwrap());
        tally
    });
    assert_eq!(first, second);
    let Tally { kills, failed_recoveries, refused_as_full, unknown_outcomes, .. } = &first;
    let troubles = [kills, failed_recoveries, refused_as_full, unknown_outcomes];
    assert!(troubles.iter().all(|count| count.get() > 0), "{first:?}");
}

#[test]
fn a_drive_that_does_not_flush_is_caught() {
    let verdicts = (0..20).map(|seed| simulate(seed, true, &Tally::default()));
    let violations: Vec<_> = verdicts.filter_map(Result::err).collect();
    assert!(violations.len() >= 15, "{violations:#?}");
    assert!(violations.iter().any(|why| why.contains("may be only")), "{violations:#?}");
}
