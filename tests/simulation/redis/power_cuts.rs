//! Random commands on paged values under power cuts. After each, every database is what its client
//! was told or what it was waiting for, and every page is accounted for.

use std::time::Duration;

use drumlin::io::Disk;
use fastrand::Rng;
use futures_util::future::{join, join_all};
use tokio::time::{sleep, timeout};

use super::audit::audit;
use super::model::Database;
use super::{Client, machine, serve, words};
use crate::machine::{Node, pause, seeds};

const RUNS_PER_SEED: usize = 6;
const CLIENTS: usize = 3;

/// What a database may hold: the first is acknowledged, and each other is one command further.
type History = Vec<Database>;

async fn work(client: &mut Client<'_>, history: &mut History, mut rng: Rng) {
    loop {
        let (mut database, is_multi) = (history[0].clone(), rng.u8(..3) == 0);
        let mut commands = Vec::new();
        for _ in 0..rng.usize(1..5) {
            commands.push(database.change(&mut rng));
            history.extend((!is_multi).then(|| database.clone()));
        }
        if is_multi {
            commands = [vec![words("MULTI")], commands, vec![words("EXEC")]].concat();
            history.push(database.clone());
        }
        let replies = client.send(&commands).await;
        let has_error = [&b"\r\n"[..], &replies]
            .concat()
            .windows(4)
            .any(|it| matches!(it, [b'\r', b'\n', b'-', b'E' | b'O' | b'W']));
        assert!(!has_error, "{}", replies[..replies.len().min(300)].escape_ascii());
        *history = vec![database];
        if rng.u8(..16) == 0 {
            assert!(history[0].is_held_by(client).await, "a client does not see its writes");
        }
    }
}

/// Returns the tallest tree that it found.
async fn live(node: &mut Node, histories: &mut [History], rng: &mut Rng) -> u8 {
    let (mut snapshotter, service) = (node.snapshotter.take().unwrap(), serve(node).await);
    let mut clients: Vec<_> = (0..CLIENTS).map(|it| Client::new(&service, node, it)).collect();
    for (db, (client, history)) in clients.iter_mut().zip(&mut *histories).enumerate() {
        client.run(&format!("SELECT {db}")).await;
        while !history.last().expect("an acknowledged write is lost").is_held_by(client).await {
            history.pop();
        }
        history.drain(..history.len() - 1);
    }
    pause(1).await;
    let census = audit(node).await;
    assert_eq!(census.keys, histories.iter().map(|history| history[0].keys()).sum::<usize>());

    let span = Duration::from_micros(rng.u64(..120_000));
    let works = clients.iter_mut().zip(histories).map(|(it, past)| work(it, past, rng.fork()));
    let snapshots = async {
        loop {
            sleep(span / 3 + Duration::from_millis(1)).await;
            snapshotter.take(&Disk::simulated()).await;
        }
    };
    drop(timeout(span, join(join_all(works), snapshots)).await);
    census.tallest_tree
}

#[test]
fn every_recovery_of_redis_keys_equals_the_model() {
    let (mut tallest_tree, mut cleaned_blocks) = (0, 0);
    for seed in seeds(0..12) {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let mut machine = machine([160, 800][rng.usize(..2)], seed);
        machine.config.defrag_lwm_pct = [50, 95][rng.usize(..2)];
        machine.config.cache_size = [0, 8 << 20][rng.usize(..2)];
        let mut histories = vec![vec![Database::default()]; CLIENTS];
        for _ in 0..RUNS_PER_SEED {
            if rng.bool() {
                machine.snapshot.lock().take();
            }
            let life = async |node: &mut Node| {
                let tallest = live(node, &mut histories, &mut rng).await;
                (tallest, node.statistics().totals.cleaned_blocks)
            };
            let (tallest, cleaned) = machine.run(life).unwrap();
            (tallest_tree, cleaned_blocks) = (tallest_tree.max(tallest), cleaned_blocks + cleaned);
            machine.cut_power();
        }
    }
    assert!(tallest_tree >= 3 && cleaned_blocks > 0, "{tallest_tree} {cleaned_blocks}");
}
