//! Random transactions, cleaning, snapshots and device changes under crashes, power cuts and I/O
//! errors. Every run of a node is recovered both with and without its snapshot, and checked
//! against the model.
//!
//! `SEEDS=FIRST..END` chooses the seeds. A failure names its seed, and replays exactly.

mod clients;
mod model;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use drumlin::config::Durability;
use drumlin::io::simulated::Faults;
use drumlin::io::{Device, Disk};
use drumlin::storage::{Problem, Snapshotter};
use fastrand::Rng;
use futures_util::future::try_join_all;
use tokio::time::{sleep, timeout};

use crate::machine::{Machine, Node, seeds};
use clients::{Clients, check_recovered};
use model::{Model, Verdict};

const RUNS_PER_SEED: usize = 10;

#[derive(Debug, Default, PartialEq)]
struct Tally {
    power_cuts: Cell<u64>,
    kills: Cell<u64>,
    failed_recoveries: Cell<u64>,
    acknowledged: Cell<u64>,
    refused_as_full: Cell<u64>,
    unknown_outcomes: Cell<u64>,
    cleaned_blocks: Cell<u64>,
    snapshots: Cell<u64>,
    device_changes: Cell<u64>,
}

fn count(counter: &Cell<u64>) {
    counter.update(|count| count + 1);
}

async fn take_snapshots(mut snapshotter: Snapshotter, mut rng: Rng, span: Duration) -> Verdict {
    loop {
        sleep(span.mul_f32(rng.f32())).await;
        snapshotter.take(&Disk::simulated()).await;
    }
}

/// Adds a drive that is not in use, or drains one that is.
async fn change_devices(
    node: &Node,
    devices: &[Arc<Device>],
    mut rng: Rng,
    span: Duration,
    tally: &Tally,
) -> Verdict {
    let store = node.namespace().store();
    loop {
        sleep(span.mul_f32(3.0 * rng.f32()) + Duration::from_millis(1)).await;
        let device = &devices[rng.usize(..devices.len())];
        let stays = |path: &std::path::Path| path != device.path();
        if store.devices().iter().all(|path| stays(path)) {
            // A failing drive may refuse.
            let _ = store.add_device(Arc::clone(device)).await;
        } else if store.statistics().draining_devices == 0 && store.check_room(stays, 0).is_ok() {
            store.keep_devices(stays);
        } else {
            continue;
        }
        count(&tally.device_changes);
    }
}

/// One run of a node after its recovery, to a crash or, now and then, a clean stop.
async fn live(
    clients: &Clients<'_>,
    node: &mut Node,
    devices: &[Arc<Device>],
    rng: &mut Rng,
) -> Verdict {
    let span = Duration::from_millis([10, 100, 400, 1200][rng.usize(..4)]);
    let most_clients = if span.as_secs() > 0 { 6 } else { 20 };
    let snapshots = take_snapshots(node.snapshotter.take().unwrap(), rng.fork(), span);
    let changes = change_devices(node, devices, rng.fork(), span, clients.tally);
    let requests: Vec<_> =
        (0..rng.usize(1..most_clients)).map(|_| clients.client(node, rng.fork())).collect();
    let work = async { tokio::try_join!(biased; try_join_all(requests), snapshots, changes) };
    if let Ok(Err(violation)) = timeout(span.mul_f32(rng.f32()), work).await {
        return Err(violation);
    }
    let (tally, totals) = (clients.tally, node.statistics().totals);
    tally.cleaned_blocks.update(|count| count + totals.cleaned_blocks);
    tally.snapshots.update(|count| count + totals.snapshots);
    if rng.u8(..10) == 0 && !clients.writes_fail.get() {
        node.stop().await;
    } else if node.namespace().config().durability != Durability::Sync {
        clients.model.borrow_mut().unsettle();
    }
    Ok(())
}

/// However the store was left, it must take deletes, and after them writes.
async fn check_alive(node: &Node, keys: usize) -> Verdict {
    for key in 0..keys as u32 {
        node.delete(key).await.map_err(|error| format!("cannot delete key {key}: {error}"))?;
    }
    node.put(0, &[0; 20_000]).await.map_err(|error| format!("cannot write when empty: {error}"))
}

fn build(seed: u64, rng: &mut Rng) -> Machine {
    let (drives, sector_bytes) = (rng.u64(1..=3), [512, 4096][rng.usize(..2)]);
    let blocks = [7, 12, 25, 60, 300, 760][rng.usize(..6)];
    let spares = rng.u64(..2);
    let mut machine =
        Machine::new(drives + spares, (blocks / drives + 1).max(7), sector_bytes, seed);
    machine.spares = spares as usize;
    let config = &mut machine.config;
    if rng.u8(..6) == 0 {
        config.durability = Durability::Buffered { flush_max: Duration::from_millis(15) };
    }
    config.transaction_pending_limit = rng.bool().then_some(4);
    config.defrag_lwm_pct = [0, 50, 50, 95][rng.usize(..4)];
    config.stop_writes_used_pct = [90, 100][rng.usize(..2)];
    config.cache_size = [0, 8 << 20][rng.usize(..2)];
    machine
}

fn simulate(seed: u64, lies_about_flushes: bool, tally: &Tally) -> Verdict {
    let mut rng = Rng::with_seed(seed);
    let (mut machine, keys) = (build(seed, &mut rng), [6, 30, 100][rng.usize(..3)]);
    let (model, writes_fail, reads_fail) =
        (RefCell::new(Model::new(keys)), false.into(), false.into());
    let clients = Clients { model, keys, tally, writes_fail, reads_fail };
    let mut stale_snapshot = None;
    for runs_left in (0..=RUNS_PER_SEED).rev() {
        let scanned = clients.model.clone();
        let scan = machine
            .without_snapshot()
            .run(async |node| check_recovered(&scanned, keys, node).await);
        scan.map_err(|error| error.to_string())
            .flatten()
            .map_err(|why| format!("by scan: {why}"))?;

        // A failure early enough falls within formatting or recovery.
        let writes_until_failure = (runs_left > 0 && rng.u8(..4) == 0).then(|| rng.u32(..50));
        let failing_reads_percent = if rng.u8(..5) == 0 { 5 } else { 0 };
        let faults = Faults {
            writes_until_failure,
            lies_about_flushes,
            failing_reads_percent,
            ..Faults::default()
        };
        machine.drives[rng.usize(..machine.drives.len())].set_faults(faults);
        clients.writes_fail.set(writes_until_failure.is_some());
        clients.reads_fail.set(failing_reads_percent > 0);
        let devices = machine.devices();
        let life = async |node: &mut Node| {
            check_recovered(&clients.model, keys, node).await?;
            clients.model.borrow().compare(&scanned.borrow())?;
            match runs_left {
                0 => check_alive(node, keys).await,
                _ => live(&clients, node, &devices, &mut rng).await,
            }
        };
        match machine.run(life) {
            Ok(verdict) if runs_left == 0 => return verdict,
            Ok(verdict) => verdict?,
            Err(error) if clients.writes_fail.get() && matches!(error.problem, Problem::Io(_)) => {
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
        if rng.u8(..6) == 0 {
            std::mem::swap(&mut stale_snapshot, &mut machine.snapshot.lock());
        }
        machine.now_ms += rng.u64(1..100);
    }
    unreachable!("the last run returns")
}

#[test]
fn every_recovery_equals_the_model() {
    let tally = Tally::default();
    for seed in seeds(0..150) {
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
    let Tally { cleaned_blocks, snapshots, device_changes, .. } = &first;
    let troubles = [kills, failed_recoveries, refused_as_full, unknown_outcomes];
    let work = [cleaned_blocks, snapshots, device_changes];
    assert!(troubles.iter().chain(&work).all(|count| count.get() > 0), "{first:?}");
}

#[test]
fn a_drive_that_does_not_flush_is_caught() {
    let verdict = |seed| simulate(seed, true, &Tally::default());
    assert!((0..20).filter(|seed| verdict(*seed).is_err()).count() >= 15);
    // Mostly recovery itself notices. The model must, too.
    assert!((0..1000).any(|seed| verdict(seed).is_err_and(|why| why.contains("may be only"))));
}
