//! `drumlin bench` against a real node.
//!
//! Runs have a fixed rate and a long timeout, so their counts are exact however slow the machine.

use aerospike::{Bins, Client, ClientPolicy, ReadPolicy, WritePolicy, as_bin, as_key};
use serde_json::{Value, json};

use crate::common::{PATIENCE, Server, drumlin};

pub const THOUSAND_REQUESTS: &str = "--rate 100000 --duration 10ms";

pub struct Run {
    status: Option<i32>,
    pub stdout: String,
    stderr: String,
}

impl Run {
    pub fn against(server: &Server, options: &str) -> Self {
        let target = match server.process.redis.get("test") {
            Some(address) => format!("--redis --host {address}"),
            None => format!("--host {}", server.address()),
        };
        let command_line = format!("bench {target} --timeout {} {options}", PATIENCE.as_secs());
        let output = drumlin().args(command_line.split(' ')).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn assert_fails(&self, cause: &str) {
        assert_eq!(self.status, Some(1), "{}", self.stdout);
        assert!(self.stderr.contains(cause), "{cause:?} is not in: {}", self.stderr);
    }
}

#[track_caller]
pub fn report(server: &Server, options: &str) -> Value {
    let run = Run::against(server, &format!("--json {options}"));
    assert_eq!(run.status, Some(0), "{}", run.stderr);
    serde_json::from_str(&run.stdout).unwrap()
}

#[test]
fn loads_every_key_and_sends_every_request_that_falls_due() {
    let server = Server::start("auto", "transaction-pending-limit = 0");
    let load = report(&server, "--load --duration 0 --keys 500 --size 8B-20KiB --threads 3");
    assert_eq!(load["load"]["writes"]["succeeded"], 500);
    assert_eq!(load["run"], Value::Null);

    for options in ["--threads 3", "--merge --zipf --size 100"] {
        let run = &report(&server, &format!("--keys 500 {options} {THOUSAND_REQUESTS}"))["run"];
        let [reads, writes] =
            ["reads", "writes"].map(|kind| run[kind]["succeeded"].as_u64().unwrap());
        assert!(reads > 0 && writes > 0 && reads + writes == 1000, "{run}");
        assert_eq!(run["unsent"], 0);
        assert!(run["reads"]["latency_us"]["p99"].as_f64().unwrap() > 0.0, "{run}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn another_keys_value_fails_the_run() {
    let server = Server::start("auto", "");
    report(&server, "--load --duration 0 --keys 2");
    let client =
        Client::new(&ClientPolicy::default(), &server.address().to_string()).await.unwrap();
    let [first, second] = [0, 1].map(|key| as_key!("test", "drumlin-bench", key));
    let (mut read, mut write) = (ReadPolicy::default(), WritePolicy::default());
    for policy in [&mut read.base_policy, &mut write.base_policy] {
        policy.total_timeout = PATIENCE.as_millis() as u32;
    }
    let record = client.get(&read, &first, Bins::All).await.unwrap();
    client.put(&write, &second, &[as_bin!("v", record.bins["v"].clone())]).await.unwrap();

    let run = Run::against(&server, &format!("--keys 2 --read-pct 100 {THOUSAND_REQUESTS}"));
    run.assert_fails("gave a wrong value, as for key 1");
    assert!(run.stdout.contains("reads gave a WRONG value"), "{}", run.stdout);
}

#[test]
fn counters_grow_by_what_was_acknowledged_and_not_by_what_was_refused() {
    let server = Server::start("auto", "transaction-pending-limit = 1");
    // The second run starts from counters that are not 0.
    for keys in [1, 3] {
        let report = report(&server, &format!("--increment --keys {keys} {THOUSAND_REQUESTS}"));
        let writes = &report["run"]["writes"];
        let applied = writes["succeeded"].as_u64().unwrap();
        let counters =
            json!({"acknowledged": applied, "in_doubt": 0, "growth": applied, "wrong": 0});
        assert_eq!(report["counters"], counters);
        if applied < 1000 {
            let refused =
                json!({"code": 14, "cause": "hot key", "in_doubt": false, "count": 1000 - applied});
            assert_eq!(writes["errors"], json!([refused]));
        }
    }
}

#[test]
fn a_run_that_measured_nothing_fails_and_says_why() {
    let server = Server::start("auto", "max-record-size = '1KiB'");
    Run::against(&server, "--namespace tset").assert_fails(r#"no namespace "tset", only ["test"]"#);

    let reads = Run::against(&server, &format!("--read-pct 100 {THOUSAND_REQUESTS}"));
    reads.assert_fails("no request succeeded, and no key was found; add --load");
    assert!(reads.stdout.contains("1,000 reads found no record"), "{}", reads.stdout);

    let load = Run::against(&server, "--load --size 2KiB");
    load.assert_fails("the load stopped after 0 of 100000 keys");
    assert!(load.stdout.contains("writes failed: record too big (code 13)"), "{}", load.stdout);
}
