//! Whole clusters: real stores, replication and consensus, on simulated drives and a simulated
//! network. Each seed draws a cluster and its faults.

mod clients;
mod control;
mod faults;
mod history;
mod node;
mod world;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::catch_unwind;
use std::rc::Rc;
use std::time::Duration;

use drumlin::io::Disk;
use futures_util::future::join_all;
use tokio::task::spawn_local;

use crate::machine::seeds;
use clients::{Clients, value_of};
use history::{GROUP_KEYS, Outcome};
use world::{World, simulate, wait_ms};

const ROUNDS: usize = 2;

#[test]
fn no_fault_loses_a_write_or_shows_a_stale_one() {
    let has_failed = |seed: &u64| {
        let outcome = catch_unwind(|| simulate(*seed, story));
        outcome.inspect_err(|_| eprintln!("seed {seed} has failed")).is_err()
    };
    let failed: Vec<_> = seeds(0..40).filter(has_failed).take(10).collect();
    assert!(failed.is_empty(), "seeds {failed:?} have failed");
}

#[test]
fn a_seed_always_tells_the_same_story() {
    for seed in seeds(0..3) {
        assert_eq!(simulate(seed, story), simulate(seed, story), "seed {seed}");
    }
}

/// After a power cut, masters still have their sessions with the node's last run.
#[test]
fn a_blank_drive_that_is_back_at_once_is_filled_before_it_counts() {
    for seed in seeds(0..12) {
        simulate(seed, async |world| {
            build(world);
            let clients = Clients::new(world);
            world.settle().await;
            clients.write_all().await;
            wait_ms(2000).await;
            let id = world.map().namespaces["test"].shards[0].wanted[1];
            world.cut_power(id);
            world.edit(id, |it| it.drive = node::blank_drive(it.workers));
            world.start(id);
            check_copies(world, &clients).await;
        });
    }
}

/// Returns a hash of the history.
async fn story(world: &Rc<World>) -> u64 {
    build(world);
    let clients = Clients::new(world);
    let running: Vec<_> = (0..4).map(|_| spawn_local(Rc::clone(&clients).run())).collect();
    if fastrand::u8(..4) == 0 {
        faults(world).await;
    }
    world.settle().await;
    clients.write_all().await;
    for _ in 0..ROUNDS {
        let outgoing = world.upheaval(&clients).await;
        faults(world).await;
        if let Some(id) = outgoing {
            world.remove(id).await;
        }
        world.settle().await;
    }
    running.iter().for_each(|client| client.abort());
    clients.check().await;
    check_copies(world, &clients).await;
    for process in world.processes() {
        let time_ms = process.cluster.control.state().time_ms.unwrap();
        assert!(time_ms < world.now_ms() + 1000, "the cluster's time has run ahead");
    }

    let (history, mut hasher) = (clients.history.borrow(), DefaultHasher::new());
    let done = history.iter().filter(|it| matches!(it.outcome, Outcome::Done(_))).count();
    assert!(done > 2 * clients::GROUPS, "the clients did nothing");
    history.hash(&mut hasher);
    hasher.finish()
}

fn build(world: &World) {
    let (nodes, has_witness) = (fastrand::u64(3..=5), fastrand::u8(..4) == 0);
    world.set_seeds(fastrand::u64(2..=3));
    {
        let pattern = &mut *world.pattern.borrow_mut();
        (pattern.shards, pattern.workers) = (4 << fastrand::u8(..3), fastrand::usize(1..=3));
        let copies = fastrand::u8(2..=3).min(nodes as u8 - u8::from(has_witness));
        pattern.namespace.replication_factor = copies;
        pattern.namespace.min_in_sync = if fastrand::u8(..4) == 0 { 2 } else { 1 };
        pattern.namespace.cache_size = if fastrand::bool() { 1 << 20 } else { 0 };
        pattern.config.repair_delay = Duration::from_millis(100 << fastrand::u8(..8));
        // Slow enough for faults to fall in the middle of a move.
        let rate = fastrand::bool().then_some(20_000);
        (pattern.config.migrate_rate, pattern.config.repair_rate) = (rate, rate);
    }
    let (witness, racks) = (fastrand::u64(..nodes), fastrand::u64(1..=3));
    for number in 0..nodes {
        let id = world.add();
        world.edit(id, |it| {
            it.config.witness = has_witness && number == witness;
            it.config.rack_id = (number % racks) as u32;
        });
        world.start(id);
    }
}

async fn faults(world: &World) {
    let fault = async |_| {
        wait_ms(fastrand::u64(..2000)).await;
        world.passing_fault().await;
    };
    join_all((0..fastrand::u8(1..=5)).map(fault)).await;
}

/// Every listed copy has the same bytes, and no node has anything else.
async fn check_copies(world: &World, clients: &Clients) {
    // Writes whose clients gave up may still be on their way.
    wait_ms(700).await;
    world.settle().await;
    let (map, disk) = (world.map(), Disk::simulated());
    let mut expected = std::collections::BTreeMap::new();
    for (number, digest) in clients.digests().enumerate() {
        let mut copies = Vec::new();
        for node in map.namespaces["test"].shard_of(digest.partition()).in_sync() {
            let process = world.process(node).unwrap();
            let store = process.namespace().unwrap().store();
            let loaded = store.load(&disk, &digest, &store.peek(&digest), || 0).await.unwrap();
            *expected.entry(node).or_insert(0) += u64::from(loaded.is_some());
            let sum = loaded.as_ref().map(|it| blake3::hash(it.record().to_shared().bytes()));
            copies.push((node, sum, loaded.map(|it| value_of(it.record().value))));
        }
        let (group, key) = (number / GROUP_KEYS, number % GROUP_KEYS);
        assert!(
            copies.iter().all(|it| it.1 == copies[0].1),
            "group {group}, key {key}: {copies:?}"
        );
    }
    let has_no_more = |process: &Rc<node::Process>| {
        let objects = process.namespace().map_or(0, |it| it.store().objects());
        objects == expected.get(&process.cluster.me).copied().unwrap_or(0)
    };
    world.until("nodes hold only their shards", || world.processes().iter().all(has_no_more)).await;
}
