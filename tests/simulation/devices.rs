//! Adding, draining and removing devices.

use std::path::Path;

use drumlin::io::simulated::Faults;
use drumlin::storage::Problem;

use crate::machine::{Machine, Node, pause};

#[test]
fn a_store_moves_to_a_new_drive_under_load_and_leaves_no_deleted_record_behind() {
    let mut machine = Machine::new(2, 40, 4096, 0);
    machine.spares = 1;
    let new = machine.devices().pop().unwrap();
    let life = async |node: &mut Node| {
        node.put_all(0..500, &[1; 1000]).await;
        node.delete(0).await.unwrap();
        node.take_snapshot().await;
        let (store, stays) = (node.namespace().store(), |path: &Path| path == "drive1");
        assert!(matches!(store.check_room(stays, 0).unwrap_err().problem, Problem::NoRoom));
        store.add_device(new).await.unwrap();
        store.check_room(stays, 0).unwrap();
        store.keep_devices(stays);
        node.put_all(400..600, &[2; 1000]).await;
        pause(10).await;
        assert_eq!(store.devices(), [Path::new("drive1")]);
    };
    machine.run(life).unwrap();
    machine.drives.remove(0);
    for mut machine in [machine.without_snapshot(), machine] {
        assert_eq!(
            machine.run(async |node| node.present(0..600).await).unwrap(),
            Vec::from_iter(1..600)
        );
    }
}

#[test]
fn a_drain_finishes_although_the_drive_that_stays_has_no_free_block() {
    let mut machine = Machine::with_blocks_of(256 << 10, 2, 20, 4096, 0);
    machine.spares = 1;
    let new = machine.devices().pop().unwrap();
    let life = async |node: &mut Node| {
        let store = node.namespace().store();
        node.put_all(0..800, &[1; 5000]).await;
        store.add_device(new).await.unwrap();
        // New blocks come from the emptier drive, once the first one's ready blocks are used up.
        node.put_all((0..800).filter(|key| key % 5 < 2), &[2; 5000]).await;
        store.keep_devices(|path| path == "drive0");
        node.put_all((0..800).filter(|key| key % 5 == 4), &[3; 5000]).await;
        pause(30).await;
        assert_eq!(store.devices(), [Path::new("drive0")]);
        assert_eq!(node.present(0..800).await.len(), 800);
    };
    machine.run(life).unwrap();
}

#[test]
fn a_first_start_may_be_cut_short_at_any_write_and_more_than_once() {
    for (first, second) in (0..12).flat_map(|first| (0..3).map(move |second| (first, second))) {
        let mut machine = Machine::new(2, 7, 4096, 0);
        for writes in [first, second] {
            let faults = Faults { writes_until_failure: Some(writes), ..Faults::default() };
            machine.drives[1].set_faults(faults);
            drop(machine.run(async |_| ()));
            machine.cut_power();
        }
        assert_eq!(machine.run(async |node| node.put(0, b"v").await).unwrap(), Ok(()));
    }
}
