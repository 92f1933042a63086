//! Aerospike clients of a cluster: what they are told, forwarding, and changes under load.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use aerospike::{Bins, Client, ClientPolicy, ReadPolicy, Value, WritePolicy, as_bin, as_key};
use base64::prelude::{BASE64_STANDARD, Engine};
use drumlin::aerospike::wire::ResultCode;
use drumlin::record::PARTITIONS;
use futures_util::future::join_all;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use super::harness::{Cluster, Settings, TEST, eventually};
use crate::common::{KillOnDrop, PATIENCE};
use crate::connection::{Command, Connection, add_one, read};
use crate::install::{PROJECT, python};

/// Keeps a busy machine from causing a failover in a test that expects none.
const PATIENT: &str = "failure-timeout = '4s'\n";

fn connect(cluster: &Cluster, node: usize) -> Connection {
    Connection::to(cluster.aerospike(node))
}

fn two_nodes_and_a_witness(lines: &str) -> Cluster {
    let mut cluster = Cluster::new(3, &Settings::new(TEST).with(lines)).with_relays();
    cluster.members[2].settings = Settings::new("").with(&format!("{lines}witness = true\n"));
    cluster
}

/// The partitions that a node claims to be master of.
fn mastered(cluster: &Cluster, node: usize) -> Vec<usize> {
    let replicas = connect(cluster, node).info("replicas");
    let bitmap = BASE64_STANDARD.decode(replicas.split(',').nth(2).unwrap()).unwrap();
    (0..PARTITIONS).filter(|it| bitmap[it / 8] & (0x80 >> (it % 8)) != 0).collect()
}

fn in_partition(partition: usize, mut command: Command<'_>) -> Command<'_> {
    command.digest[..2].copy_from_slice(&(partition as u16).to_le_bytes());
    command
}

#[test]
fn clients_are_told_of_data_nodes_that_are_up() {
    let mut cluster = two_nodes_and_a_witness(PATIENT);
    let second = &mut cluster.members[1].settings;
    second.namespaces.insert_str(0, "alternate-access-address = 'outside.test:4000'\n");
    second.cluster = Some(format!("{PATIENT}rack-id = 7\n"));
    let mut cluster = cluster.started();
    let (ids, address) = ([0, 1].map(|it| cluster.id(it)), cluster.aerospike(1));
    let [mut first, mut second] = [0, 1].map(|it| connect(&cluster, it));
    // A node fails this poll until it serves.
    let generation: i32 =
        eventually(|| first.info("peers-generation").parse().map_err(|_| "no generation".into()));
    let prefix = format!("{generation},{}", address.port());
    for (command, expected) in [
        ("cluster-name", "test".into()),
        ("services", address.to_string()),
        ("peers-clear-std", format!("{prefix},[[{},,[{address}]]]", ids[1])),
        ("peers-clear-alt", format!("{prefix},[[{},,[outside.test:4000]]]", ids[1])),
        ("racks:", format!("ns=test:rack_0={}:rack_7={}", ids[0], ids[1])),
    ] {
        assert_eq!(first.info(command), expected);
    }
    assert_eq!(second.info("node"), ids[1]);
    assert_eq!(second.info("rack-ids"), "test:7");
    assert_eq!(second.info("service-clear-alt"), "outside.test:4000");
    assert_eq!(first.figures("statistics")["cluster_size"], 2);

    let generation = first.info("partition-generation");
    cluster.stop(1);
    assert_eq!(first.info("services"), "");
    assert_ne!(first.info("partition-generation"), generation);
    assert_eq!(mastered(&cluster, 0).len(), PARTITIONS);
    assert_eq!(first.figures("namespace/test")["effective_replication_factor"], 1);
}

#[test]
fn one_node_answers_for_every_partition_and_counts_each_command() {
    let cluster = Cluster::new(3, &Settings::new(TEST).with(PATIENT)).started();
    // More connections than a worker has channels.
    const CONNECTIONS: usize = 256;
    thread::scope(|scope| {
        for first in 0..CONNECTIONS {
            let [mut writer, mut reader] = [0, 1].map(|it| connect(&cluster, it));
            scope.spawn(move || {
                for partition in (first..PARTITIONS).step_by(CONNECTIONS) {
                    let value = partition.to_be_bytes();
                    writer.run(&in_partition(partition, Command::put("", &value)));
                    let reply = reader.run(&in_partition(partition, Command::get("")));
                    assert_eq!((reply.header.generation, reply.values), (1, vec![value.into()]));
                }
            });
        }
    });

    let claims = [0, 1, 2].map(|it| mastered(&cluster, it));
    let mut claimed = claims.concat();
    claimed.sort_unstable();
    assert!(claimed.into_iter().eq(0..PARTITIONS));
    let figures = [0, 1, 2].map(|it| connect(&cluster, it).figures("namespace/test"));
    let each = |name: &str| figures.each_ref().map(|it| it[name] as usize);
    let masters = claims.map(|it| it.len());
    assert_eq!(each("master_objects"), masters);
    assert_eq!(each("prole_objects").iter().sum::<usize>(), PARTITIONS);
    assert_eq!(each("client_write_success"), [PARTITIONS, 0, 0]);
    assert_eq!(each("client_read_success"), [0, PARTITIONS, 0]);
    let forwarded = [PARTITIONS - masters[0], PARTITIONS - masters[1], 0];
    assert_eq!(each("client_proxy_complete"), forwarded);
}

#[test]
fn a_forwarded_write_without_a_reply_is_in_doubt_and_is_not_sent_again() {
    let cluster = Cluster::new(3, &Settings::new(TEST).with(PATIENT)).started();
    let partition = mastered(&cluster, 1)[0];
    let add = in_partition(partition, Command::operate("", &[add_one("n"), read("n")]));
    let [mut writer, mut reader] = [0, 2].map(|it| connect(&cluster, it));
    let get = in_partition(partition, Command::get(""));
    writer.run(&add);
    reader.run(&get);

    cluster.pause(1);
    reader.send(&get.encode());
    assert_eq!(writer.result_of(&add), ResultCode::TIMEOUT);
    assert_eq!(reader.reply().values, [1u64.to_be_bytes()]);
    assert_eq!(writer.run(&add).values, [2u64.to_be_bytes()]);
    // The old master now finds the write, and must not apply it.
    cluster.resume(1);
    cluster.settle();
    assert_eq!(writer.run(&get).values, [2u64.to_be_bytes()]);
}

#[test]
fn a_partition_without_a_master_is_refused_until_that_returns() {
    let mut cluster = Cluster::start(3, &format!("{TEST}replication-factor = 1\n"));
    let add = Command::operate("", &[add_one("n"), read("n")]);
    let (add, mut connection) = (in_partition(mastered(&cluster, 1)[0], add), connect(&cluster, 0));
    connection.run(&add);
    cluster.kill(1);
    connection.wait_for("unavailable_partitions", |count| count > 0);
    assert_eq!(connection.result_of(&add.clone().with_timeout_ms(200)), ResultCode::UNAVAILABLE);
    cluster.restart(1);
    // The channel that the first write left idle is dead.
    assert_eq!(connection.run(&add).values, [2u64.to_be_bytes()]);
}

/// The official Rust client, with its default settings.
fn rust_client(runtime: &Runtime, cluster: &Cluster) -> Client {
    let seed = cluster.aerospike(0).to_string();
    eventually(|| {
        runtime.block_on(Client::new(&ClientPolicy::default(), &seed)).map_err(|it| it.to_string())
    })
}

/// Counts in records of its own until `stop`, with no retries. Returns how many times.
async fn count_steadily(client: &Client, task: i64, stop: &CancellationToken) -> i64 {
    const KEYS: i64 = 100;
    let (mut read, mut write) = (ReadPolicy::default(), WritePolicy::default());
    for policy in [&mut read.base_policy, &mut write.base_policy] {
        (policy.total_timeout, policy.max_retries) = (PATIENCE.as_millis() as u32, 0);
    }
    let mut calls = 0;
    while !stop.is_cancelled() {
        let key = as_key!("test", "rust", task * KEYS + calls % KEYS);
        client.add(&write, &key, &[as_bin!("n", 1)]).await.unwrap();
        let record = client.get(&read, &key, Bins::All).await.unwrap();
        assert_eq!(record.bins["n"], Value::from(calls / KEYS + 1));
        calls += 1;
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    calls
}

/// Fails if the Rust client, or the C client inside Python's, sees any error during `changes`.
fn without_client_errors(cluster: &mut Cluster, changes: impl FnOnce(&mut Cluster)) {
    let (seed, mut python) = (cluster.aerospike(0), python());
    python.arg(format!("{PROJECT}/tests/python/cluster/steady_load.py"));
    python.args([seed.ip().to_string(), seed.port().to_string()]);
    let mut python =
        KillOnDrop(python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let (mut printed, mut text) = (BufReader::new(python.0.stdout.take().unwrap()), String::new());
    printed.read_line(&mut text).unwrap();

    let (runtime, stop) = (Runtime::new().unwrap(), CancellationToken::new());
    let client = rust_client(&runtime, cluster);
    let rust_calls = thread::scope(|scope| {
        let tasks = (0..4).map(|task| count_steadily(&client, task, &stop));
        let load = scope.spawn(|| runtime.block_on(join_all(tasks)));
        let stopping = stop.drop_guard_ref();
        changes(cluster);
        drop(stopping);
        load.join().unwrap().iter().sum::<i64>()
    });
    assert!(python.0.wait().unwrap().success(), "the Python client failed");
    printed.read_to_string(&mut text).unwrap();
    let python_calls: i64 = text.strip_prefix("ready").unwrap().trim().parse().unwrap();
    assert!(rust_calls.min(python_calls) > 100, "only {rust_calls} and {python_calls} calls");
}

fn restart_in_turn(cluster: &mut Cluster) {
    for node in Vec::from_iter(cluster.running()) {
        cluster.stop(node);
        cluster.restart(node);
        cluster.settle();
    }
}

#[test]
fn clients_see_no_error_through_a_join_a_drain_and_a_rolling_restart() {
    let mut cluster = Cluster::new(3, &Settings::new(TEST).with(PATIENT)).started();
    without_client_errors(&mut cluster, |cluster| {
        cluster.join();
        cluster.settle();
        cluster.run(0, &format!("cluster drain {}", cluster.id(0))).unwrap();
        cluster.settle();
        assert_eq!(mastered(cluster, 0), [0; 0]);
        cluster.stop(0);
        cluster.run(1, &format!("cluster remove {}", cluster.id(0))).unwrap();
        restart_in_turn(cluster);
    });
}

/// Clients ignore the map of a node without peers for as long as any other answers them.
#[test]
fn clients_see_no_error_through_a_rolling_restart_of_two_data_nodes() {
    without_client_errors(&mut two_nodes_and_a_witness(PATIENT).started(), restart_in_turn);
}

/// Gives the time from `fault` on node 1 until the client has written to every one of some keys.
fn time_to_recover(mut cluster: Cluster, fault: impl FnOnce(&mut Cluster)) -> Duration {
    let runtime = Runtime::new().unwrap();
    let (client, policy) = (rust_client(&runtime, &cluster), WritePolicy::default());
    let write_all = |value: i64| {
        let write = async |key| client.put(&policy, &key, &[as_bin!("n", value)]).await;
        let writes = (0..30).map(|number| write(as_key!("test", "rust", number)));
        let results = runtime.block_on(join_all(writes));
        results.into_iter().collect::<Result<(), _>>().map_err(|error| error.to_string())
    };
    eventually(|| write_all(1));
    fault(&mut cluster);
    let start = Instant::now();
    eventually(|| write_all(2));
    let elapsed = start.elapsed();
    eventually(|| match client.node_names().contains(&cluster.id(1)) {
        true => Err("the client still uses the node".into()),
        false => Ok(()),
    });
    elapsed
}

#[test]
fn a_client_follows_the_failover_of_a_killed_master() {
    let elapsed = time_to_recover(Cluster::start(3, TEST), |cluster| cluster.kill(1));
    println!("writes succeeded {elapsed:.2?} after the kill");
}

#[test]
fn a_client_leaves_a_master_that_it_reaches_and_the_cluster_does_not() {
    let cluster = two_nodes_and_a_witness("").started();
    let elapsed = time_to_recover(cluster, |cluster| cluster.isolate(1));
    println!("writes succeeded {elapsed:.2?} after the cut");
}
