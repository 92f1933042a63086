//! What large values cost to write, and that their pages go when they do.

use std::time::Duration;

use drumlin::config::{Eviction, EvictionOrder};
use tokio::time::timeout;

use super::audit::{Census, audit};
use super::{Client, machine, serve};
use crate::machine::{Node, pause};

fn written(node: &Node) -> u64 {
    node.statistics().totals.written_bytes
}

#[test]
fn a_large_list_goes_for_a_few_bytes_however_it_ends_and_stays_gone() {
    for end in ["DEL list", "SET list short PX 1", "PEXPIRE list 100", "LTRIM list 1 0", "FLUSHALL"]
    {
        let mut machine = machine(200, 0);
        let life = async |node: &mut Node| {
            let service = serve(node).await;
            let mut client = Client::new(&service, node, 0);
            assert_eq!(client.fill("RPUSH source", 3000, 1000).await, ":3000");
            let before = written(node);
            assert_eq!(client.run("RENAME source list").await, "+OK");
            assert!(audit(node).await.pages > 700);
            client.run(end).await;
            assert!(written(node) - before <= 5 * 4096, "{end}: {}", written(node) - before);
            pause(2).await;
            assert_eq!(audit(node).await, Census::default(), "{end}");
        };
        machine.run(life).unwrap();
        machine.cut_power();
        let life = async |node: &mut Node| {
            pause(1).await;
            assert_eq!(audit(node).await, Census::default(), "{end}");
        };
        machine.run(life).unwrap();
    }
}

#[test]
fn a_renewed_list_keeps_its_pages() {
    let life = async |node: &mut Node| {
        let service = serve(node).await;
        let mut client = Client::new(&service, node, 0);
        client.fill("RPUSH list", 100, 1000).await;
        for command in ["PEXPIRE list 1500", "PEXPIRE list 1500", "PERSIST list", "LLEN list"] {
            assert_ne!(client.run(command).await, ":0");
            pause(1).await;
        }
        assert_eq!(audit(node).await.keys, 1);
    };
    machine(200, 0).run(life).unwrap();
}

#[test]
fn a_push_costs_the_same_however_long_the_list() {
    let life = async |node: &mut Node| {
        let service = serve(node).await;
        let mut client = Client::new(&service, node, 0);
        for _ in 0..1500 {
            let before = node.namespace().store().totals();
            client.fill("RPUSH inbox", 1, 1024).await;
            let after = node.namespace().store().totals();
            assert!(after.written_bytes - before.written_bytes <= 16 << 10);
        }
        assert_eq!(audit(node).await.tallest_tree, 3);
    };
    let mut machine = machine(200, 0);
    machine.config.defrag_lwm_pct = 0;
    machine.run(life).unwrap();
}

#[test]
fn a_value_that_is_written_ahead_is_whole_or_leaves_nothing() {
    let (mut found, mut cut_ms) = (Vec::new(), 1);
    while found.last() != Some(&1) {
        let mut machine = machine(200, cut_ms);
        let life = async |node: &mut Node| {
            let service = serve(node).await;
            let mut client = Client::new(&service, node, 0);
            drop(timeout(Duration::from_millis(cut_ms), client.fill("SET big", 1, 36 << 20)).await);
        };
        machine.run(life).unwrap();
        machine.cut_power();
        let life = async |node: &mut Node| {
            let recovered = node.statistics().objects;
            pause(1).await;
            (recovered, audit(node).await.keys)
        };
        let (recovered, keys) = machine.run(life).unwrap();
        found.extend((recovered > 0).then_some(keys));
        cut_ms += 1 + cut_ms / 2;
    }
    assert_eq!(found[0], 0, "no cut fell between the first pages and the root");
}

#[test]
fn eviction_takes_whole_collections() {
    let life = async |node: &mut Node| {
        let service = serve(node).await;
        let mut client = Client::new(&service, node, 0);
        for key in 0..300 {
            assert_eq!(client.fill(&format!("RPUSH {key}"), 100, 1000).await, ":100");
        }
        pause(2).await;
        let keys = audit(node).await.keys;
        assert!((110..140).contains(&keys), "{keys}");
    };
    let mut machine = machine(60, 0);
    machine.config.eviction = Some(Eviction { only_volatile: false, order: EvictionOrder::Lru });
    machine.run(life).unwrap();
}

#[test]
fn a_full_store_takes_pops_trims_and_flushes_and_then_recovers() {
    for (stop_writes_used_pct, last) in [(90, "DEL 2 3 4 5 6 7 8 9"), (100, "FLUSHALL")] {
        let life = async |node: &mut Node| {
            let service = serve(node).await;
            let mut client = Client::new(&service, node, 0);
            let mut count = 0;
            while !client.fill(&format!("RPUSH {}", count % 20), 20, 1000).await.starts_with("-OOM")
            {
                count += 1;
            }
            for command in ["LPOP 0", "RPOP 0 3", "LTRIM 1 2 -3", "EXPIRE 0 1000", "LLEN 0", last] {
                assert!(!client.run(command).await.starts_with('-'), "{command}");
            }
            pause(1).await;
            assert_eq!(client.fill("RPUSH new", 500, 1000).await, ":500");
            audit(node).await;
        };
        let mut machine = machine(30, 0);
        machine.config.stop_writes_used_pct = stop_writes_used_pct;
        machine.run(life).unwrap();
    }
}

#[test]
fn a_key_that_is_seen_to_have_expired_is_no_longer_counted() {
    let life = async |node: &mut Node| {
        let service = serve(node).await;
        let mut client = Client::new(&service, node, 0);
        client.run("SET kept x").await;
        client.run("SET brief x PX 20").await;
        while client.run("EXISTS brief").await == ":1" {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        assert_eq!(client.run("DBSIZE").await, ":1");
    };
    machine(200, 0).run(life).unwrap();
}
