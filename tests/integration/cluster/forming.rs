//! How nodes come to be a cluster, and which are kept out.

use std::net::TcpStream;

use super::harness::{Cluster, Settings, TEST, eventually, redis_namespace};
use super::records::KEYS;
use crate::common::IO_PATHS;
use crate::redis::client::Client;

/// Adds a node that has been alone, and has stopped with every key set to `value`.
fn add_lone_node(cluster: &mut Cluster, value: &str) -> usize {
    let number = cluster.add(Settings { cluster: None, ..Settings::new(TEST) });
    cluster.restart(number);
    cluster.write(number, KEYS, value);
    cluster.stop(number);
    number
}

#[test]
fn three_nodes_form_one_store_on_either_io_path() {
    let namespaces = format!("{TEST}{}", redis_namespace("plain", "standalone"));
    for io in IO_PATHS {
        let settings = Settings { io, threads: 2, ..Settings::new(&namespaces) };
        let cluster = Cluster::new(3, &settings).started();
        cluster.write(0, KEYS, "first");
        cluster.expect_copies(2 * KEYS.len());
        for number in cluster.running() {
            assert_eq!(cluster.process(number).health(), 200);
            cluster.expect(number, KEYS, Some("first"));
            let count = Client::connect(cluster.redis(number, "plain")).run("INCR visits");
            assert_eq!(count.to_string(), (number + 1).to_string());
        }
    }
}

#[test]
fn nothing_is_founded_without_a_seed_or_with_one_that_has_another_secret() {
    let mut cluster = Cluster::new(3, &Settings::new(TEST));
    let secret = std::mem::replace(&mut cluster.members[2].settings.secret, "not the right secret");
    let [mut first, mut second, mut wrong] = [0, 1, 2].map(|it| cluster.configured(it).launch(&[]));
    for node in [&mut first, &mut second, &mut wrong] {
        assert!(node.await_log("another cluster `secret`").is_some());
    }
    drop(wrong);
    assert!(first.await_log("waiting").is_some());
    for number in 0..2 {
        assert_eq!(cluster.get(number, "/health").unwrap().0, 503);
        assert!(TcpStream::connect(cluster.aerospike(number)).is_err());
    }

    cluster.members[2].settings.secret = secret;
    cluster.restart(2);
    cluster.members[0].process = Some(first.ready().unwrap());
    cluster.members[1].process = Some(second.ready().unwrap());
    cluster.settle();
}

#[test]
fn a_node_that_joins_takes_its_share_and_the_others_let_go_of_it() {
    let mut cluster = Cluster::start(3, TEST);
    cluster.write(0, KEYS, "first");
    let joiner = cluster.join();
    cluster.settle();
    cluster.expect_copies(2 * KEYS.len());
    cluster.kill(0);
    cluster.expect(joiner, KEYS, Some("first"));
}

#[test]
fn a_lone_node_grows_into_a_cluster_and_cannot_go_back() {
    let mut cluster = Cluster::new(0, &Settings::new(TEST));
    let lone = add_lone_node(&mut cluster, "from when it was alone");
    cluster.members[lone].settings = Settings::new(TEST);
    cluster.seeds = 3;
    (1..3).for_each(|_| _ = cluster.add(Settings::new(TEST)));
    let mut cluster = cluster.started();
    cluster.expect_copies(2 * KEYS.len());
    cluster.stop(lone);
    cluster.expect(1, KEYS, Some("from when it was alone"));

    cluster.members[lone].settings.cluster = None;
    let log = cluster.configured(lone).try_start(&[]).err().unwrap();
    assert!(log.contains("has been in the cluster \"test\""), "{log}");
    assert!(!cluster.members[lone].node.check_config().status.success());
}

#[test]
fn a_node_with_records_of_its_own_is_refused_and_keeps_them() {
    let mut cluster = Cluster::start(1, TEST);
    cluster.write(0, KEYS, "the cluster's");
    let other = add_lone_node(&mut cluster, "its own");
    cluster.members[other].settings = Settings::new(TEST);
    let log = cluster.configured(other).try_start(&[]).err().unwrap();
    assert!(log.contains("joining would destroy them"), "{log}");

    cluster.members[other].settings.cluster = None;
    cluster.restart(other);
    cluster.expect(other, KEYS, Some("its own"));
    cluster.expect(0, KEYS, Some("the cluster's"));
}

#[test]
fn a_witness_lets_either_of_two_data_nodes_go_on_alone() {
    let mut cluster = Cluster::new(3, &Settings::new(TEST));
    cluster.members[2].settings = Settings::new("").with("witness = true");
    let mut cluster = cluster.started();
    cluster.write(0, KEYS, "before 0 died");
    for (victim, survivor) in [(0, 1), (1, 0)] {
        cluster.kill(victim);
        cluster.expect(survivor, KEYS, Some(&format!("before {victim} died")));
        cluster.write(survivor, KEYS, &format!("before {survivor} died"));
        cluster.restart(victim);
        cluster.settle();
    }
}

#[test]
fn a_namespace_that_differs_on_one_node_is_reported_and_the_rest_are_served() {
    let with_mode = |mode| Settings::new(&format!("{TEST}{}", redis_namespace("odd", mode)));
    let mut cluster = Cluster::new(2, &with_mode("standalone")).started();
    let odd = cluster.add(with_mode("cluster"));
    cluster.restart(odd);
    let name = cluster.id(odd);
    eventually(|| {
        let alarms = cluster.status(0)?["alarms"].to_string();
        (alarms.contains("odd") && alarms.contains(&name)).then_some(()).ok_or(alarms)
    });
    cluster.write(odd, KEYS, "first");
    cluster.expect(0, KEYS, Some("first"));
}

#[test]
fn a_reload_adds_a_namespace_to_a_running_cluster() {
    let mut cluster = Cluster::start(3, &TEST.replace("test", "first"));
    for number in 0..3 {
        cluster.members[number].settings.namespaces += TEST;
        assert_eq!(cluster.reload(number).unwrap(), "[namespace.test] added\n");
    }
    cluster.write(0, KEYS, "first");
    cluster.settle();
    cluster.expect_copies(2 * KEYS.len());
    cluster.kill(0);
    cluster.expect(1, KEYS, Some("first"));
}

#[test]
fn a_node_that_was_cut_off_or_paused_serves_nothing_stale() {
    let cluster = Cluster::new(3, &Settings::new(TEST)).with_relays().started();
    cluster.write(0, KEYS, "first");
    cluster.isolate(0);
    cluster.write(1, KEYS, "while cut off");
    cluster.heal();
    cluster.expect(0, KEYS, Some("while cut off"));
    cluster.settle();

    cluster.pause(1);
    cluster.write(2, KEYS, "while paused");
    cluster.resume(1);
    cluster.expect(1, KEYS, Some("while paused"));
    cluster.settle();
}

#[test]
fn the_rate_of_moves_follows_the_file_its_schedule_and_the_operator() {
    let mut cluster = Cluster::new(1, &Settings::new(TEST).with("migrate-rate = '3MiB'")).started();
    let expect_rate = |cluster: &Cluster, rate: u64| {
        eventually(|| {
            let found = cluster.status(0)?["nodes"][0]["traffic"]["migrate_rate"].clone();
            (found == rate).then_some(()).ok_or_else(|| format!("{found} is not {rate}"))
        });
    };
    expect_rate(&cluster, 3 << 20);
    let schedule = "migrate-schedule = { '06:00-18:00' = '2MiB', '18:00-06:00' = '2MiB' }";
    cluster.members[0].settings.cluster = Some(schedule.to_owned());
    cluster.reload(0).unwrap();
    expect_rate(&cluster, 2 << 20);
    for (order, rate) in [("rate 1MiB", 1 << 20), ("pause", 0), ("resume", 1 << 20)] {
        eventually(|| cluster.run(0, &format!("cluster {order}")));
        expect_rate(&cluster, rate);
    }
}
