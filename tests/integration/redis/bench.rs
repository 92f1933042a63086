//! `drumlin bench --redis` against a real node.

use serde_json::json;

use super::client::{Client, Value};
use crate::bench::{Run, THOUSAND_REQUESTS, report};
use crate::common::Server;

#[test]
fn pipelines_carry_every_request_that_falls_due() {
    let server = Server::start_redis("auto", "");
    // The last pipeline is not full, and the others are larger than a socket's buffer.
    report(&server, "--load --duration 0 --keys 205 --size 8B-200KiB --pipeline 100");
    assert_eq!(Client::of(&server).run("DBSIZE"), "205");

    let options = format!("--keys 205 --pipeline 8 --threads 3 {THOUSAND_REQUESTS}");
    let run = &report(&server, &options)["run"];
    let [reads, writes] = ["reads", "writes"].map(|kind| run[kind]["succeeded"].as_u64().unwrap());
    assert!(reads > 0 && writes > 0 && reads + writes == 1000 && run["unsent"] == 0, "{run}");

    let counters = &report(&server, &format!("--increment {options}"))["counters"];
    assert_eq!(*counters, json!({"acknowledged": 1000, "in_doubt": 0, "growth": 1000, "wrong": 0}));
}

#[test]
fn inboxes_hold_what_was_pushed_and_not_trimmed() {
    let server = Server::start_redis("auto", "");
    // With one request at a time, no two trims take the same message.
    let options = format!("--inbox --load --keys 100 --ttl 1h -c 1 {THOUSAND_REQUESTS}");
    let report = report(&server, &options);
    let count = |phase: &str, name: &str| report[phase]["messages"][name].as_i64().unwrap();
    assert!(count("run", "pushed") > 200 && count("run", "trimmed") > 0, "{report}");

    let (mut client, mut held) = (Client::of(&server), 0);
    for key in client.run("KEYS drumlin-bench:inbox:*").items() {
        let replies = ["LLEN", "TTL"].map(|name| client.run(&format!("{name} {key}")));
        let [Value::Integer(length), Value::Integer(3000..=3600)] = replies else {
            panic!("{key}: {replies:?}");
        };
        held += length;
    }
    assert_eq!(held, count("load", "pushed") + count("run", "pushed") - count("run", "trimmed"));
}

#[test]
fn a_wrong_value_or_message_fails_the_run() {
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    let (first, second) = ("drumlin-bench:inbox:0", "drumlin-bench:inbox:1");
    while !matches!(client.run(&format!("LLEN {first}")), Value::Integer(2..)) {
        report(&server, "--inbox --load --keys 1 --duration 0");
    }
    let read =
        |options| Run::against(&server, &format!("{options} --read-pct 100 {THOUSAND_REQUESTS}"));

    client.run(&format!("COPY {first} {second}"));
    read("--inbox --keys 2").assert_fails("gave a wrong value, as for key 1");
    let Value::Bulk(last) = client.run(&format!("LINDEX {first} -1")) else { panic!() };
    client.call(&[b"RPUSH", first.as_bytes(), &last]);
    read("--inbox --keys 1").assert_fails("gave a wrong value, as for key 0");

    report(&server, "--load --keys 1 --duration 0");
    client.run("APPEND drumlin-bench:0 x");
    read("--keys 1").assert_fails("gave a wrong value, as for key 0");
}

#[test]
fn refusals_are_reported_in_the_servers_words() {
    let server = Server::start_redis("auto", "requirepass = 'sesame'");
    Run::against(&server, "--load").assert_fails("NOAUTH");
    Run::against(&server, "--password wrong").assert_fails("WRONGPASS");

    let mut client = Client::of(&server);
    client.run("AUTH sesame");
    client.run("SET drumlin-bench:inbox:0 text");
    let run = Run::against(&server, &format!("--password sesame --inbox -k 1 {THOUSAND_REQUESTS}"));
    run.assert_fails("no request succeeded");
    assert!(run.stdout.contains("writes failed: WRONGTYPE Operation"), "{}", run.stdout);
}
