//! Expiry, and clocks that are wrong.

use std::time::Duration;

use drumlin::engine::{Error, WhenHot};
use futures_util::future::try_join_all;
use tokio::time::sleep;

use crate::machine::{Machine, Node, digest, pause, record, some};

const HOUR_MS: u64 = 3_600_000;

#[test]
fn expired_records_leave_memory_and_the_device_without_a_write() {
    let life = async |node: &mut Node| {
        try_join_all((0..300).map(|key| node.put_for(key, &[1; 1000], 5000))).await.unwrap();
        pause(4).await;
        let before = node.statistics();
        assert_eq!(before.objects, 300);
        pause(3).await;
        let after = node.statistics();
        assert_eq!((after.objects, after.used_bytes, after.totals.expired), (0, 0, 300));
        assert_eq!(after.totals.written_bytes, before.totals.written_bytes);
        assert!(after.totals.cleaned_blocks >= 9, "{after:?}");
    };
    Machine::roomy().run(life).unwrap();
}

#[test]
fn records_of_different_lifetimes_are_kept_apart_so_that_none_is_copied() {
    let life = async |node: &mut Node| {
        for first in (0..12_000).step_by(60) {
            let put =
                |key: u32| node.put_for(key, &[1; 1000], [2000, 20_000, 60_000][key as usize % 3]);
            try_join_all((first..first + 60).map(put)).await.unwrap();
            sleep(Duration::from_millis(500)).await;
        }
        let totals = node.statistics().totals;
        assert!(totals.cleaned_blocks > 200, "{totals:?}");
        assert!(totals.moved_bytes * 100 < totals.written_bytes, "{totals:?}");
    };
    Machine::new(1, 1700, 4096, 0).run(life).unwrap();
}

#[test]
fn a_shortened_life_still_hides_the_old_version_once_its_block_is_reused() {
    let mut machine = Machine::new(1, 30, 512, 0);
    let life = async |node: &mut Node| {
        node.write(&[(1, Some(&[1; 32_000])), (0, Some(b"for ever"))]).await.unwrap();
        node.put_for(0, b"for a second", 1000).await.unwrap();
        pause(2).await;
        node.put_all((0..2000).map(|n| 100 + n % 40), &[2; 2000]).await;
    };
    machine.run(life).unwrap();
    let drive = &machine.drives[0];
    assert!(drive.find(b"for ever").is_some() && drive.find(b"for a second").is_none());
    assert_eq!(machine.run(async |node| node.get(0).await).unwrap(), Ok(None));
}

#[test]
fn a_record_that_a_writer_renews_just_in_time_is_never_seen_to_expire() {
    let life = async |node: &mut Node| {
        node.put_for(0, b"brief", 1000).await.unwrap();
        let (namespace, keys) = (node.namespace(), [digest(0)]);
        let renew = namespace.transact(&node.workers[1], &keys, WhenHot::Wait, async |writes| {
            assert!(writes.read(&keys[0]).await?.is_some());
            pause(3).await;
            writes.put(record(0, b"renewed", None));
            Ok::<_, Error>(())
        });
        let read = async { (pause(2).await, node.get(0).await).1 };
        assert_eq!(tokio::join!(renew, read), (Ok(()), some(b"renewed")));
    };
    Machine::roomy().run(life).unwrap();
}

#[test]
fn a_clock_set_back_neither_reorders_writes_nor_revives_an_expired_record() {
    for idle_seconds in [3, 6, 100] {
        let mut machine = Machine::roomy();
        let life = async |node: &mut Node| {
            node.put(0, b"earlier").await.unwrap();
            node.put_for(1, b"brief", idle_seconds * 1000).await.unwrap();
            pause(idle_seconds).await;
            assert_eq!(node.get(1).await, Ok(None));
        };
        machine.run(life).unwrap();
        machine.now_ms -= HOUR_MS;
        let life = async |node: &mut Node| (node.get(1).await, node.put(0, b"later").await);
        assert_eq!(machine.run(life).unwrap(), (Ok(None), Ok(())));
        assert_eq!(machine.run(async |node| node.get(0).await).unwrap(), some(b"later"));
    }
}

#[test]
fn a_clock_far_ahead_hides_records_and_purges_them_only_once_confirmed() {
    let mut machine = Machine::new(1, 30, 512, 0);
    machine.run(async |node| node.put_for(0, b"message", 100 * HOUR_MS).await.unwrap()).unwrap();
    let (true_ms, year_ms) = (machine.now_ms, 365 * 24 * HOUR_MS);
    machine.now_ms += year_ms;
    let life = async |node: &mut Node| {
        assert_eq!(node.get(0).await, Ok(None));
        node.put_all((0..2000).map(|n| 100 + n % 40), &[2; 2000]).await;
        node.take_snapshot().await;
        assert!(node.statistics().unconfirmed_gap_ms >= year_ms);
    };
    machine.run(life).unwrap();

    machine.now_ms = true_ms - HOUR_MS;
    for mut machine in [machine.without_snapshot(), machine] {
        assert_eq!(machine.run(async |node| node.get(0).await).unwrap(), some(b"message"));
        machine.now_ms += year_ms;
        let life = async |node: &mut Node| {
            assert!(node.namespace().store().confirm_time());
            pause(1).await;
            assert_eq!((node.statistics().totals.expired, node.statistics().objects), (1, 40));
        };
        machine.run(life).unwrap();
    }
}
