//! The defragmenter and tombstones.

use drumlin::engine::Statistics;
use fastrand::Rng;
use futures_util::future::try_join_all;

use crate::machine::{BLOCK_BYTES, Machine, Node, pause, some};

/// With its header and listing, a record of about a hundredth of a block.
const VALUE: &[u8] = &[7; 275];

fn blocks_in_use(figures: &Statistics) -> u64 {
    (figures.total_bytes - figures.available_bytes) / u64::from(BLOCK_BYTES)
}

#[test]
fn overwriting_goes_on_with_no_block_under_the_threshold() {
    for (blocks, percent) in [(7, 50), (16, 72), (100, 86)] {
        let keys = blocks * percent;
        // Large enough that padding is as slight as in a real block. Each holds 100 of these.
        let (mut machine, value) =
            (Machine::with_blocks_of(512 << 10, 1, blocks.into(), 4096, 0), [7; 5190]);
        let life = async |node: &mut Node| {
            node.put_all(0..keys, &value).await;
            let mut rng = Rng::with_seed(1);
            node.put_all((0..blocks * 200).map(|_| rng.u32(..keys)), &value).await;
        };
        machine.run(life).unwrap();
        let present = machine.run(async |node| node.present(0..keys).await).unwrap();
        assert_eq!(present.len(), keys as usize);
    }
}

#[test]
fn with_no_garbage_it_writes_nothing() {
    // Records of over half a block leave space that no cleaning can win.
    for value_bytes in [4000, 12_000, 17_000] {
        let life = async |node: &mut Node| {
            node.put_all(0..100, &vec![1; value_bytes]).await;
            pause(10).await;
            let settled = node.statistics().totals;
            pause(600).await;
            assert_eq!(settled.moved_bytes, 0);
            assert_eq!(node.statistics().totals.written_bytes, settled.written_bytes);
        };
        Machine::new(1, 140, 4096, 0).run(life).unwrap();
    }
}

#[test]
fn background_cleaning_keeps_to_its_threshold_and_its_rate() {
    let mut machine = Machine::new(1, 140, 4096, 0);
    machine.config.defrag_lwm_pct = 20;
    let life = async |node: &mut Node| {
        node.put_all(0..400, &[1; 4000]).await;
        try_join_all((0..400).filter(|key| key % 3 > 0).map(|key| node.delete(key))).await.unwrap();
        pause(10).await;
        let before = node.statistics().totals.cleaned_blocks;
        assert!(before < 10, "{before}");
        let mut config = drumlin::config::Namespace::clone(&node.namespace().config());
        (config.defrag_lwm_pct, config.defrag_rate) = (50, Some(2 * u64::from(BLOCK_BYTES)));
        node.namespace().reconfigure(config);
        pause(10).await;
        let cleaned = node.statistics().totals.cleaned_blocks - before;
        assert!((17..=24).contains(&cleaned), "{cleaned}");
    };
    machine.run(life).unwrap();
}

#[test]
fn space_follows_the_live_keys_and_nothing_deleted_returns() {
    const RESIDENTS: u32 = 3000;
    let mut machine = Machine::new(1, 100, 4096, 0);
    let life = async |node: &mut Node| {
        // Each of these blocks stays nearly full, and holds a version that is soon deleted.
        node.put_all(0..RESIDENTS, VALUE).await;
        for key in (0..RESIDENTS).step_by(40) {
            node.delete(key).await.unwrap();
        }
        for first in (RESIDENTS..RESIDENTS + 60_000).step_by(200) {
            node.put_all(first..first + 200, VALUE).await;
            try_join_all((first..first + 200).map(|key| node.delete(key))).await.unwrap();
        }
        pause(10).await;
        let figures = node.statistics();
        assert!(blocks_in_use(&figures) <= 55, "{figures:?}");
    };
    machine.run(life).unwrap();
    let life = async |node: &mut Node| {
        assert_eq!(node.statistics().objects, u64::from(RESIDENTS - RESIDENTS / 40));
        assert_eq!((node.get(40).await, node.get(41).await), (Ok(None), some(VALUE)));
    };
    machine.run(life).unwrap();
}
