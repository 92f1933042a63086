//! When snapshots are taken, and which are believed.

use bytes::Bytes;
use drumlin::engine::Error;

use crate::machine::{Machine, Node, pause, some};

#[test]
fn a_restart_with_a_snapshot_reads_only_the_end_of_the_log() {
    let mut machine = Machine::roomy();
    let life = async |node: &mut Node| {
        node.put(0, b"in the snapshot").await.unwrap();
        node.put_all((1..200).map(|key| key * 5), &[1; 4000]).await;
        node.take_snapshot().await;
        node.put(1, b"after it").await.unwrap();
    };
    machine.run(life).unwrap();
    let drive = &machine.drives[0];
    drive.damage(drive.find(b"in the snapshot").unwrap());
    for (mut machine, noticed) in [(machine.without_snapshot(), 1), (machine, 0)] {
        let life = async |node: &mut Node| {
            assert_eq!(node.statistics().totals.damaged_records, noticed);
            assert_eq!(
                (node.get(0).await, node.get(1).await),
                (Err(Error::Damaged), some(b"after it"))
            );
        };
        machine.run(life).unwrap();
    }
}

#[test]
fn a_damaged_or_cut_snapshot_gives_the_same_data() {
    let mut machine = Machine::new(1, 30, 4096, 0);
    machine
        .run(async |node| (node.put_all(0..100, b"v").await, node.take_snapshot().await))
        .unwrap();
    let good = machine.snapshot.lock().clone().unwrap();
    let flipped = (0..good.len()).rev().step_by(311).map(|at| {
        let mut bytes = good.to_vec();
        bytes[at] ^= 1;
        Bytes::from(bytes)
    });
    for bad in flipped.chain([good.slice(..0), good.slice(..good.len() - 1), good.slice(30..)]) {
        *machine.snapshot.lock() = Some(bad);
        assert_eq!(machine.run(async |node| node.present(0..100).await).unwrap().len(), 100);
        assert!(machine.snapshot.lock().is_none(), "it was found out and removed");
    }
}

#[test]
fn a_snapshot_of_other_or_later_drives_is_not_used() {
    let mut machine = Machine::new(1, 30, 4096, 0);
    machine.run(async |node| node.put(0, b"backed up").await.unwrap()).unwrap();
    let (mut restored, mut stranger) = (machine.without_snapshot(), Machine::new(1, 30, 4096, 1));
    stranger.now_ms += 1;
    stranger.run(async |node| node.put_all([0; 100], b"backed up").await).unwrap();
    machine.run(async |node| (node.delete(0).await.unwrap(), node.take_snapshot().await)).unwrap();
    for other in [&mut restored, &mut stranger] {
        *other.snapshot.lock() = machine.snapshot.lock().clone();
        assert_eq!(other.run(async |node| node.get(0).await).unwrap(), some(b"backed up"));
    }
}

#[test]
fn snapshots_add_a_tenth_at_most_under_load_and_one_is_taken_on_going_idle() {
    let life = async |node: &mut Node| {
        node.schedule_snapshots();
        for round in 0..60 {
            node.put_all((0..250).map(|key| round % 20 * 250 + key), &[1; 100]).await;
            pause(1).await;
        }
        let busy = node.statistics().totals;
        assert!(busy.snapshots > 0 && busy.snapshot_bytes * 10 <= busy.written_bytes, "{busy:?}");
        node.put(0, b"last").await.unwrap();
        pause(6).await;
        let idle = node.statistics().totals.snapshots;
        pause(600).await;
        assert_eq!((idle, node.statistics().totals.snapshots), (busy.snapshots + 1, idle));
    };
    Machine::new(1, 140, 4096, 0).run(life).unwrap();
}
