//! Hot keys, group commit and buffered durability.

use std::time::Duration;

use drumlin::config::Durability;
use drumlin::engine::{Error, WhenHot};
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::machine::{Machine, Node, WORKERS, digest, record};

async fn increment(node: &Node, worker: usize, when_hot: WhenHot) -> Result<(), Error> {
    let (namespace, key) = (node.namespace(), digest(0));
    namespace
        .transact(&node.workers[worker % WORKERS], &[key], when_hot, async |transaction| {
            let count = transaction.read(&key).await?.map_or(0, |old| old.record().value[0]);
            transaction.put(record(0, &[count + 1; 1000], None));
            Ok(())
        })
        .await
}

#[test]
fn writers_of_one_key_share_a_device_write_whichever_threads_they_are_on() {
    let life = async |node: &mut Node| {
        // Gives each stream a block, so that no writer has to wait for one.
        join_all((5..10).map(|key| node.put(key, b""))).await;
        let before = node.namespace().statistics();
        let outcomes = join_all((0..25).map(|worker| increment(node, worker, WhenHot::Wait))).await;
        assert_eq!(outcomes, [Ok(()); 25]);
        assert_eq!(node.get(0).await, Ok(Some(vec![25; 1000])));
        let after = node.namespace().statistics();
        assert_eq!(after.totals.flushes - before.totals.flushes, 1);
        assert_eq!(after.totals.written_bytes - before.totals.written_bytes, 4096);
    };
    Machine::roomy().run(life).unwrap();
}

#[test]
fn the_pending_limit_admits_that_many_behind_the_first() {
    for (limit, admitted) in [(Some(20), 21), (Some(1), 2), (None, 30)] {
        let mut machine = Machine::roomy();
        machine.config.transaction_pending_limit = limit;
        let life = async |node: &mut Node| {
            let outcomes = join_all((0..30).map(|n| increment(node, n, WhenHot::Refuse))).await;
            assert_eq!(outcomes[..admitted], vec![Ok(()); admitted]);
            assert_eq!(outcomes[admitted..], vec![Err(Error::KeyBusy); 30 - admitted]);
            assert_eq!(node.get(0).await, Ok(Some(vec![admitted as u8; 1000])));
            assert_eq!(node.namespace().statistics().key_busy, 30 - admitted as u64);
        };
        machine.run(life).unwrap();
    }
}

#[test]
fn a_buffered_write_is_read_back_at_once_and_durable_soon_after_its_deadline() {
    for (pause_ms, survives) in [(0, false), (1200, true)] {
        let mut machine = Machine::roomy();
        machine.config.durability = Durability::Buffered { flush_max: Duration::from_secs(1) };
        let life = async |node: &mut Node| {
            node.put(0, b"value").await.unwrap();
            assert_eq!(node.get(0).await, Ok(Some(b"value".to_vec())));
            sleep(Duration::from_millis(pause_ms)).await;
        };
        machine.run(life).unwrap();
        machine.cut_power();
        assert_eq!(
            machine.run(async |node| node.get(0).await).unwrap().unwrap().is_some(),
            survives
        );
    }
}

#[test]
fn counts_by_set_follow_writes_and_are_rebuilt() {
    let mut machine = Machine::roomy();
    let figures = |node: &Node| {
        let sets = node.namespace().sets().into_iter();
        let sets: Vec<_> = sets.map(|set| (set.name, set.objects, set.used_bytes)).collect();
        (node.namespace().statistics().objects, sets)
    };
    let life = async |node: &mut Node| {
        join_all((0..30).map(|key| node.put(key, b"12345"))).await;
        node.write(&[(1, None), (2, Some(&[0; 35]))]).await.unwrap();
        figures(node)
    };
    let sets = vec![(b"inbox".to_vec(), 9, 9 * 48), (b"sessions".to_vec(), 10, 9 * 56 + 80)];
    assert_eq!(machine.run(life).unwrap(), (29, sets.clone()));
    assert_eq!(machine.run(async |node| figures(node)).unwrap(), (29, sets));
}
