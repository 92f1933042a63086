//! Real clients on both protocols, while nodes are killed, paused, cut off, added and drained.
//!
//! A round does each fault once, and then checks the history of every key. `SECONDS_OF_FAULTS`
//! repeats rounds for that long. `SEED` fixes the faults, though not what they meet.

mod clients;
mod history;
mod nemesis;
mod workload;

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use clients::Kind;
use fastrand::Rng;
use nemesis::{MEMBERS, Nemesis};
use tokio_util::sync::CancellationToken;
use workload::{Role, Workload};

use super::harness::{Cluster, Settings, TEST, redis_namespace};
use crate::common::IO_PATHS;

/// Each is a namespace too.
const REDIS_MODES: [&str; 3] = ["standalone", "cluster", "proxy"];
/// With fewer of either in a round, for any kind of client, the checks would show little.
const MIN_READS_AND_WRITES: u64 = 50;

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect(name))
}

/// A time in the test's own pace, which `SLOWDOWN` stretches for a busy machine.
fn paced(ms: u64) -> Duration {
    static SLOWDOWN: LazyLock<u64> = LazyLock::new(|| variable("SLOWDOWN").unwrap_or(1));
    Duration::from_millis(ms * *SLOWDOWN)
}

fn start_cluster() -> Cluster {
    let redis = REDIS_MODES.map(|mode| redis_namespace(mode, mode)).concat();
    let settings = Settings { threads: 2, ..Settings::new(&format!("{TEST}{redis}")) };
    let settings = settings.with(&format!("failure-timeout = '{}ms'", paced(1200).as_millis()));
    let mut cluster = Cluster::new(MEMBERS, &settings).with_relays();
    for (member, io) in cluster.members.iter_mut().zip(IO_PATHS.iter().cycle()) {
        member.settings.io = io;
    }
    let mut cluster = cluster.started();
    cluster.add(settings);
    cluster
}

fn workloads(cluster: &Cluster, start: Instant) -> [Workload; 4] {
    let on_each_node =
        |kind, only_reads| (0..=MEMBERS).map(move |node| Role { kind, node, only_reads });
    let roaming = |kind, count| on_each_node(kind, false).take(count);
    let fixed = |kind| on_each_node(kind, false).chain(on_each_node(kind, true));
    let workload = |namespace, roles| {
        let port = match namespace {
            "test" => cluster.aerospike(0).port(),
            _ => cluster.redis(0, namespace).port(),
        };
        let nodes = (0..=MEMBERS).map(|it| SocketAddr::new(cluster.aerospike(it).ip(), port));
        Workload::new(namespace, roles, nodes.collect(), start)
    };
    [
        workload("test", roaming(Kind::Aerospike, 2).chain(fixed(Kind::AerospikeNode)).collect()),
        workload(
            "standalone",
            roaming(Kind::RedisSentinel, 2).chain(fixed(Kind::RedisNode)).collect(),
        ),
        workload("cluster", roaming(Kind::RedisCluster, 4).collect()),
        workload("proxy", fixed(Kind::RedisNode).collect()),
    ]
}

#[test]
fn every_key_stays_linearizable_through_faults() {
    let seed = variable("SEED").unwrap_or_else(|| fastrand::u64(..1_000_000));
    let length = Duration::from_secs(variable("SECONDS_OF_FAULTS").unwrap_or(0));
    println!("seed {seed}");
    let (mut rng, cluster, start) = (Rng::with_seed(seed), start_cluster(), Instant::now());
    let workloads = workloads(&cluster, start);
    let mut nemesis = Nemesis::new(cluster, rng.fork(), start);
    for round in 1.. {
        let stop = CancellationToken::new();
        thread::scope(|scope| {
            let _even_on_failure = stop.drop_guard_ref();
            workloads.iter().for_each(|it| it.spawn(scope, &mut rng, &stop));
            nemesis.round();
        });
        println!("round {round}: {} faults in {:.0?}", nemesis.faults, start.elapsed());
        let node = nemesis.cluster.running().next().unwrap();
        for workload in &workloads {
            println!("  {}: {}", workload.namespace, workload.tally.lock());
            workload.audit(node, &mut rng).unwrap_or_else(|why| panic!("seed {seed}: {why}"));
        }
        nemesis.cluster.run(node, "check").unwrap_or_else(|why| panic!("seed {seed}: {why}"));
        nemesis.note("the end of the round");
        for workload in &workloads {
            let fewest = workload.tally.lock().take_fewest();
            assert!(fewest >= MIN_READS_AND_WRITES, "{}: only {fewest}", workload.namespace);
        }
        if start.elapsed() >= length {
            break;
        }
    }
}
