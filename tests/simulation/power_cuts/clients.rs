//! Random reads and transactions, each checked against the model.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use drumlin::engine::{Error, Loaded, WhenHot, Worker};
use fastrand::Rng;
use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::model::{Model, Value, Verdict};
use super::{Tally, count};
use crate::machine::{BLOCK_BYTES, Node, WORKERS, digest, record};

pub struct Clients<'a> {
    pub model: RefCell<Model>,
    pub keys: usize,
    pub tally: &'a Tally,
    /// A write has been made to fail in this life.
    pub writes_fail: Cell<bool>,
    pub reads_fail: Cell<bool>,
}

/// A value's bytes follow from its id, so that reading one back checks all of it.
fn bytes_of(id: u64) -> Vec<u8> {
    let mut rng = Rng::with_seed(id);
    let most = [40, 40, 300, 300, 3000, 3000, 9000, BLOCK_BYTES as usize - 200][rng.usize(..8)];
    let mut bytes = vec![0; rng.usize(8..most)];
    rng.fill(&mut bytes);
    bytes[..8].copy_from_slice(&id.to_le_bytes());
    bytes
}

fn id_of(loaded: Option<Loaded>) -> Result<Option<u64>, String> {
    let Some(loaded) = loaded else { return Ok(None) };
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

/// Checks what a node holds just after recovery, and starts the model afresh from there.
pub async fn check_recovered(model: &RefCell<Model>, keys: usize, node: &Node) -> Verdict {
    let (namespace, worker) = (node.namespace(), &node.workers[0]);
    let start_ms = namespace.now_ms();
    let read = async |key| loop {
        match namespace.read(worker, &digest(key as u32)).await {
            Err(Error::ReadFailed) => {}
            read => return id_of(read.map_err(|error| format!("key {key}: {error}"))?),
        }
    };
    let seen = try_join_all((0..keys).map(read)).await?;
    model.borrow_mut().recover(&seen, &(start_ms..=namespace.now_ms()))
}

impl Clients<'_> {
    /// Runs until it finds a violation.
    pub async fn client(&self, node: &Node, mut rng: Rng) -> Verdict {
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
        let seen = match namespace.read(worker, &digest(key as u32)).await {
            Err(Error::ReadFailed) if self.reads_fail.get() => return Ok(()),
            read => id_of(read.map_err(|error| format!("key {key}: {error}"))?)?,
        };
        let mut model = self.model.borrow_mut();
        let version = model.explain(key, floor, seen, &(start_ms..=namespace.now_ms()))?;
        model.settle(key, version)
    }

    async fn transact(&self, node: &Node, worker: &Worker, rng: &mut Rng) -> Verdict {
        let namespace = node.namespace();
        let width = [1, 1, 1, 2, 3, 6][rng.usize(..6)];
        // Most keys are seldom written, so their old versions linger in blocks not worth cleaning.
        let reach = if rng.u8(..4) == 0 { self.keys } else { 6 };
        let keys = rng.choose_multiple(0..reach, width);
        let digests: Vec<_> = keys.iter().map(|key| digest(*key as u32)).collect();
        let mut number = None;
        let body = async |transaction: &mut drumlin::engine::Transaction<'_>| {
            let (declines, mut writes) = (rng.u8(..10) == 0, Vec::new());
            // A transaction's time stands still, so that its keys expire together.
            let began_ms = namespace.now_ms();
            for (&key, digest) in keys.iter().zip(&digests) {
                let start_ms = namespace.now_ms();
                if rng.bool() && !self.writes_fail.get() {
                    let seen = id_of(transaction.read(digest).await?).map_err(Stop::Violation)?;
                    let (model, time) = (self.model.borrow(), began_ms..=namespace.now_ms());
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
            number = Some(self.model.borrow_mut().run(
                &keys,
                if declines { &[] } else { &writes },
                namespace.now_ms(),
            ));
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
            Err(Stop::Engine(Error::ReadFailed)) if self.reads_fail.get() => {
                assert_eq!(number, None)
            }
            Err(Stop::Engine(Error::KeyBusy)) => assert_eq!(number, None),
            Err(Stop::Engine(Error::Full)) => {
                count(&self.tally.refused_as_full);
                model.refuse(number.unwrap());
            }
            Err(Stop::Engine(Error::WritesStopped)) if self.writes_fail.get() => {
                model.refuse(number.unwrap());
            }
            Err(Stop::Engine(Error::OutcomeUnknown)) if self.writes_fail.get() => {
                count(&self.tally.unknown_outcomes);
            }
            Err(Stop::Engine(error)) => return Err(format!("a transaction failed: {error}")),
        }
        Ok(())
    }
}
