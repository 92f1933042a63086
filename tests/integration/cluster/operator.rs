//! `drumlin cluster` and `drumlin check`, and the HTTP interface beneath them.

use std::fs;
use std::os::unix::fs::FileExt;

use serde_json::{Value, json};

use super::harness::{Cluster, Settings, TEST, eventually};
use super::records::KEYS;

impl Cluster {
    #[track_caller]
    fn prints(&self, number: usize, words: &str, expected: &str) {
        let printed = self.run(number, words).unwrap();
        assert!(printed.contains(expected), "{printed}");
    }

    #[track_caller]
    fn fails(&self, number: usize, words: &str, expected: &str) {
        let printed = self.run(number, words).unwrap_err();
        assert!(printed.contains(expected), "{printed}");
    }

    #[track_caller]
    fn await_alarms(&self, number: usize, kinds: &[&str]) {
        eventually(|| {
            let alarms = &self.status(number)?["alarms"];
            let raised = alarms.as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap());
            raised.eq(kinds.iter().copied()).then_some(()).ok_or_else(|| format!("{alarms:#}"))
        });
    }

    /// A member, as node 0 sees it.
    fn member_status(&self, number: usize) -> Value {
        let (status, id) = (self.status(0).unwrap(), self.id(number));
        status["nodes"].as_array().unwrap().iter().find(|it| it["name"] == id).unwrap().clone()
    }

    /// Wipes its devices, and leaves it its work directory.
    fn wipe(&self, number: usize) {
        let format = self.members[number].node.command("format").arg("--force").output().unwrap();
        assert!(format.status.success(), "{format:?}");
    }
}

#[test]
fn a_node_is_drained_and_removed_through_another() {
    let mut cluster = Cluster::start(3, TEST);
    cluster.write(0, KEYS, "kept");
    let (name, member) = (cluster.id(2), cluster.member_status(2));
    let address = member["address"].as_str().unwrap();
    cluster.prints(1, "cluster status", "no alarms");
    cluster.fails(0, &format!("cluster remove {name}"), "drain it first");
    cluster.fails(0, "cluster drain nobody:1", "no member");

    cluster.prints(1, &format!("cluster drain {address} --wait"), "holds nothing");
    cluster.prints(1, "cluster status", "drained");
    cluster.prints(0, &format!("cluster remove {name}"), "is removed");
    cluster.process(2).await_log("was removed from the cluster");
    cluster.kill(2);
    let log = cluster.configured(2).try_start(&[]).err().unwrap();
    assert!(log.contains("was removed from the cluster"), "{log}");

    cluster.settle();
    cluster.expect(0, KEYS, Some("kept"));
    cluster.expect_copies(2 * KEYS.len());
    cluster.prints(0, "check", "4096 of 4096 shards compared, 300 records, 0 differences");
}

#[test]
fn a_rebalance_is_paused_limited_and_resumed() {
    let mut cluster = Cluster::start(2, TEST);
    cluster.write(0, KEYS, "kept");
    cluster.prints(0, "cluster pause", "paused");
    cluster.prints(1, "cluster rate 5MiB", "5.0 MiB/s");
    cluster.fails(1, "cluster rate 0", "above 0");
    let joiner = cluster.join();

    let status: Value =
        serde_json::from_str(&cluster.run(joiner, "cluster status --json").unwrap()).unwrap();
    let rebalance = &status["rebalance"];
    assert_eq!((&rebalance["paused"], &rebalance["rate_limit"]), (&json!(true), &json!(5 << 20)));
    assert!(rebalance["shards_left"].as_u64() > Some(0), "{status:#}");
    assert_eq!(cluster.member_status(joiner)["traffic"]["received_bytes"], 0);

    let name = cluster.id(joiner);
    cluster.prints(0, &format!("cluster drain {name}"), "is draining");
    assert_eq!(cluster.member_status(joiner)["stores"]["test"]["masters"], 0);
    cluster.prints(0, &format!("cluster drain {name} --cancel"), "no longer");
    cluster.prints(joiner, "cluster resume", "resumed");
    eventually(|| match &cluster.member_status(joiner)["traffic"]["migrate_rate"] {
        rate if *rate == 5 << 20 => Ok(()),
        rate => Err(format!("the rate is {rate}")),
    });
    cluster.prints(0, "cluster rate --default", "its own migrate-rate");
    cluster.settle();
    assert_eq!(cluster.member_status(joiner)["stores"]["test"]["masters"], 1365);
    cluster.expect(joiner, KEYS, Some("kept"));
}

#[test]
fn alarms_come_and_go_with_a_node_and_are_logged() {
    let mut cluster = Cluster::start(3, TEST);
    cluster.kill(2);
    cluster.await_alarms(0, &["degraded", "node-down"]);
    cluster.process(0).await_log("will be made anew elsewhere in");
    cluster.fails(0, "check", "not every copy could be compared");

    cluster.kill(1);
    cluster.await_alarms(0, &["no-leader", "degraded", "node-down"]);
    cluster.fails(0, "cluster pause", "leader");

    cluster.start_all();
    cluster.await_alarms(0, &[]);
    while !cluster.process(0).await_log("alarm over").contains("degraded") {}
}

#[test]
fn the_loss_of_an_only_copy_waits_to_be_accepted() {
    let mut cluster = Cluster::start(3, &format!("{TEST}replication-factor = 1\n"));
    cluster.write(0, KEYS, "first");
    cluster.fails(0, "cluster accept-loss", "no shard is lost");
    cluster.kill(2);
    cluster.await_alarms(0, &["unavailable", "node-down"]);
    cluster.fails(0, &format!("cluster remove {}", cluster.id(2)), "--accept-loss");

    cluster.wipe(2);
    cluster.restart(2);
    cluster.await_alarms(0, &["lost", "wrong-devices"]);
    cluster.prints(1, "cluster accept-loss", "is accepted");
    cluster.write(0, KEYS, "second");

    cluster.kill(2);
    cluster.await_alarms(0, &["unavailable", "node-down"]);
    cluster.prints(0, &format!("cluster remove {} --accept-loss", cluster.id(2)), "is removed");
    cluster.settle();
    cluster.write(0, KEYS, "third");
    cluster.expect_copies(KEYS.len());
}

#[test]
fn check_finds_and_mends_damage_on_masters_and_replicas() {
    const VALUE: &str = "a value that is about to rot";
    let cluster = Cluster::start(2, "[namespace.test]\nfiles = ['test.dat']\nfilesize = '64MiB'\n");
    cluster.write(0, 0..16, VALUE);
    cluster.prints(0, "check --namespace test", "16 records, 0 differences");
    cluster.fails(0, "check --namespace other", "no namespace");

    let path = cluster.members[1].node.path("test.dat");
    let file = fs::File::options().write(true).open(&path).unwrap();
    for offset in memchr::memmem::find_iter(&fs::read(&path).unwrap(), VALUE) {
        file.write_all_at(b"?", offset as u64).unwrap();
    }
    file.sync_data().unwrap();

    cluster.fails(0, "check", "16 differences");
    cluster.fails(0, "check --repair", "16 differences");
    cluster.prints(1, "check", "16 records, 0 differences");
    cluster.expect(1, 0..16, Some(VALUE));
}

#[test]
fn bad_requests_are_refused_and_change_nothing() {
    let cluster = Cluster::start(1, TEST);
    let post = |path: &str, headers: &str, body: &str| {
        cluster.process(0).http_status(&format!(
            "POST /api/v1/cluster/{path} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}",
            body.len()
        ))
    };
    let json = "Content-Type: application/json\r\n";
    for path in ["pause", "check"] {
        assert_eq!(post(path, "", ""), 403);
        assert_eq!(post(path, &format!("{json}Origin: http://localhost\r\n"), ""), 403);
        assert_eq!(post(path, json, "{"), 400);
        assert_eq!(post(path, json, r#"{"for": "ever"}"#), 400);
        assert_eq!(post(path, json, &" ".repeat(5000)), 413);
    }
    assert_eq!(post("dance", json, ""), 400);
    assert_eq!(post("check", json, r#"{"namespace": "test", "from": 9, "to": 4097}"#), 409);
    cluster.fails(0, &format!("cluster drain {}", cluster.id(0)), "min-in-sync");
    assert_eq!(cluster.status(0).unwrap()["rebalance"]["paused"], false);
    assert_eq!(post("pause", json, ""), 200);
}

#[test]
fn a_lone_node_says_that_it_is_in_no_cluster() {
    let mut cluster = Cluster::new(1, &Settings { cluster: None, ..Settings::new(TEST) });
    cluster.start_all();
    for words in ["cluster status", "cluster pause", "check"] {
        cluster.fails(0, words, "not in a cluster");
    }
}
