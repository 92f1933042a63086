//! Eviction, which happens only when asked for.

use drumlin::config::{Eviction, EvictionOrder};
use drumlin::engine::Error;
use futures_util::future::try_join_all;

use crate::machine::{Machine, Node, pause};

const ROOM: u32 = 2000;
const DAY_MS: u64 = 86_400_000;

fn machine(blocks: u64, only_volatile: bool, order: EvictionOrder) -> Machine {
    let mut machine = Machine::new(1, blocks, 4096, 0);
    machine.config.memory_limit = Some(u64::from(ROOM) * 32);
    machine.config.eviction = Some(Eviction { only_volatile, order });
    machine
}

#[test]
fn a_cache_takes_any_amount_and_what_it_evicted_stays_gone() {
    for (order, value_bytes, blocks, fewest) in [
        (EvictionOrder::Random, 10, 140, 1800),
        (EvictionOrder::Lru, 3000, 20, 80),
        // Only one of these fits in a block, so the blocks run out long before the bytes do.
        (EvictionOrder::Random, 17_000, 20, 5),
    ] {
        let mut machine = machine(blocks, false, order);
        let life = async |node: &mut Node| {
            node.put_all(0..3 * ROOM, &vec![1; value_bytes]).await;
            node.stop().await;
            let (figures, present) = (node.statistics(), node.present(0..3 * ROOM).await);
            assert_eq!(figures.objects + figures.evicted, u64::from(3 * ROOM));
            assert!(figures.objects >= fewest, "{figures:?}");
            present
        };
        let present = machine.run(life).unwrap();
        assert_eq!(machine.run(async |node| node.present(0..3 * ROOM).await).unwrap(), present);
    }
}

#[test]
fn lru_keeps_what_is_being_read() {
    let survivors = |order| {
        let life = async |node: &mut Node| {
            for first in (0..3 * ROOM).step_by(100) {
                node.put_all(first..first + 100, b"v").await;
                node.present(0..100).await;
            }
            node.present(0..100).await.len()
        };
        machine(140, false, order).run(life).unwrap()
    };
    let (lru, random) = (survivors(EvictionOrder::Lru), survivors(EvictionOrder::Random));
    assert!(lru >= 90 && random <= 40, "{lru} and {random}");
}

#[test]
fn volatile_ttl_takes_what_would_expire_soonest() {
    let life = async |node: &mut Node| {
        for first in (0..ROOM + 500).step_by(100) {
            let put = |key: u32| node.put_for(key, b"v", DAY_MS * u64::from(1 + key % 2 * 30));
            try_join_all((first..first + 100).map(put)).await.unwrap();
        }
        pause(1).await;
        let present = node.present(0..ROOM + 500).await;
        assert!(present.len() <= ROOM as usize);
        assert_eq!(present.iter().filter(|key| *key % 2 == 1).count(), 1250);
    };
    machine(140, true, EvictionOrder::Ttl).run(life).unwrap();
}

#[test]
fn volatile_policies_refuse_a_write_rather_than_evict_a_lasting_record() {
    for order in [EvictionOrder::Ttl, EvictionOrder::Lru, EvictionOrder::Random] {
        let life = async |node: &mut Node| {
            try_join_all((ROOM..ROOM + 300).map(|key| node.put_for(key, b"v", DAY_MS)))
                .await
                .unwrap();
            node.put_all(0..ROOM - 100, b"v").await;
            for key in ROOM - 100..ROOM {
                node.put(key, b"v").await.unwrap();
            }
            assert_eq!(node.put(5000, b"v").await, Err(Error::Full));
            assert_eq!(node.present(0..ROOM + 300).await, Vec::from_iter(0..ROOM));
        };
        machine(140, true, order).run(life).unwrap();
    }
}
