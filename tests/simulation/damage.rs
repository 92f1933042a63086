//! Bytes that rot, and sectors that cannot be read.

use std::time::Duration;

use drumlin::engine::Error;
use drumlin::io::simulated::Faults;
use drumlin::storage::Problem;
use tokio::time::sleep;

use crate::machine::{Machine, Node, pause, some};

/// Key 0 has an old and a new version, the new one in a frame between keys 3 and 6.
fn machine_with_history() -> Machine {
    let mut machine = Machine::roomy();
    let life = async |node: &mut Node| {
        node.put(0, b"old version").await.unwrap();
        let writes = [(3, Some(&b"before"[..])), (0, Some(b"new version")), (6, Some(b"after"))];
        node.write(&writes).await.unwrap();
        node.stop().await;
    };
    machine.run(life).unwrap();
    machine
}

#[test]
fn any_damaged_byte_of_a_record_fails_its_key_alone_until_it_is_rewritten() {
    // The record is a header of 37 bytes and the value.
    for back in 0..37 + 11 {
        let mut machine = machine_with_history();
        let drive = machine.drives[0].clone();
        drive.damage(drive.find(b"new version").unwrap() + 10 - back);
        let life = async |node: &mut Node| {
            assert_eq!(node.get(0).await, Err(Error::Damaged));
            assert_eq!((node.get(3).await, node.get(6).await), (some(b"before"), some(b"after")));
            assert_eq!(node.namespace().statistics().totals.damaged_reads, 1);
            node.write(&[(0, (back % 2 == 0).then_some(b"mended"))]).await.unwrap();
        };
        machine.run(life).unwrap();
        let mended = machine.run(async |node| node.get(0).await).unwrap();
        assert_eq!(mended, if back % 2 == 0 { some(b"mended") } else { Ok(None) });
    }
}

#[test]
fn a_damaged_tombstone_does_not_bring_its_record_back() {
    let mut machine = Machine::roomy();
    let life = async |node: &mut Node| {
        node.put(0, b"deleted").await.unwrap();
        node.write(&[(3, Some(b"eleven long")), (0, None)]).await.unwrap();
        node.stop().await;
    };
    machine.run(life).unwrap();
    machine.drives[0].damage(machine.drives[0].find(b"eleven long").unwrap() + 20);
    assert_eq!(machine.run(async |node| node.get(0).await).unwrap(), Err(Error::Damaged));
}

#[test]
fn damage_and_read_errors_under_a_running_node_are_never_served() {
    let mut machine = machine_with_history();
    let drive = machine.drives[0].clone();
    let life = async |node: &mut Node| {
        drive.damage(drive.find(b"new version").unwrap());
        assert_eq!(node.get(0).await, Err(Error::Damaged));
        drive.set_faults(Faults { unreadable: true, ..Faults::default() });
        assert_eq!(node.get(3).await, Err(Error::ReadFailed));
    };
    machine.run(life).unwrap();
}

#[test]
fn a_lost_frame_header_stops_start_up_unless_the_loss_is_accepted() {
    let mut machine = machine_with_history();
    let frame = machine.drives[0].find(b"new version").unwrap() / 4096 * 4096;
    machine.drives[0].damage(frame + 20);
    let error = machine.run(async |_| ()).unwrap_err();
    assert!(matches!(error.problem, Problem::LogDamaged(byte) if byte == frame), "{error}");
    machine.accept_loss = true;
    assert_eq!(machine.run(async |node| node.get(0).await).unwrap(), some(b"old version"));
    machine.accept_loss = false;
    assert_eq!(machine.run(async |node| node.get(0).await).unwrap(), some(b"old version"));
}

#[test]
fn damage_is_not_taken_for_a_torn_tail_once_a_later_flush_or_a_pause_has_followed() {
    for pauses in [false, true] {
        for hits_header in [false, true] {
            let mut machine = Machine::roomy();
            let life = async |node: &mut Node| {
                node.put(0, b"old version").await.unwrap();
                node.put(0, b"new version").await.unwrap();
                match pauses {
                    true => sleep(Duration::from_secs(1)).await,
                    false => node.put(5, b"later").await.unwrap(),
                }
            };
            machine.run(life).unwrap();
            machine.cut_power();
            let at = machine.drives[0].find(b"new version").unwrap();
            machine.drives[0].damage(if hits_header { at / 4096 * 4096 } else { at });
            match machine.run(async |node| node.get(0).await) {
                Ok(read) => assert_eq!((read, hits_header), (Err(Error::Damaged), false)),
                Err(error) => {
                    assert!(hits_header && matches!(error.problem, Problem::LogDamaged(_)))
                }
            }
        }
    }
}

#[test]
fn either_copy_of_the_superblock_or_table_may_be_lost_but_not_both() {
    let table = 128 << 10;
    for copies in [[100, (64 << 10) + 100], [table + 40, table + 3 * 4096 + 40]] {
        let mut machine = machine_with_history();
        for copy in copies {
            machine.drives[0].damage(copy);
            let life = async |node: &mut Node| (node.get(0).await, node.stop().await).0;
            assert_eq!(machine.run(life).unwrap(), some(b"new version"));
        }
        copies.iter().for_each(|copy| machine.drives[0].damage(*copy));
        let error = machine.run(async |_| ()).unwrap_err().to_string();
        assert!(error.starts_with("drive0: both copies"), "{error}");
    }
}

#[test]
fn a_sector_that_cannot_be_read_is_damage_like_any_other() {
    let mut machine = Machine::roomy();
    let life = async |node: &mut Node| {
        node.put(0, b"old version").await.unwrap();
        node.write(&[(3, Some(&[3; 4500])), (0, Some(b"new version"))]).await.unwrap();
        node.put(5, b"elsewhere").await.unwrap();
        node.stop().await;
    };
    machine.run(life).unwrap();
    let drive = &machine.drives[0];
    [0, 128 << 10, drive.find(b"new version").unwrap()].into_iter().for_each(|at| drive.spoil(at));
    let reads = machine.run(async |node| (node.get(0).await, node.get(5).await)).unwrap();
    assert_eq!(reads, (Err(Error::Damaged), some(b"elsewhere")));
}

/// Key 0's old version lies in a block that stays nearly full. Its new one, or its tombstone, is
/// in a later block beside key 100.
fn machine_with_buried_version(new: Option<&[u8]>) -> Machine {
    let mut machine = Machine::new(1, 30, 512, 0);
    let life = async |node: &mut Node| {
        node.write(&[(1, Some(&[1; 32_000])), (0, Some(b"old version"))]).await.unwrap();
        node.write(&[(100, Some(b"a neighbour")), (0, new)]).await.unwrap();
        node.stop().await;
    };
    machine.run(life).unwrap();
    machine
}

/// Writes through every block that can be reused, several times.
async fn churn(node: &Node) {
    for _ in 0..6 {
        node.put_all((0..300).map(|n| 200 + n % 40), &[2; 2000]).await;
        pause(3).await;
    }
}

#[test]
fn damage_is_remembered_after_its_block_is_reused() {
    for new in [Some(&b"new version"[..]), None] {
        for is_running in [true, false] {
            let mut machine = machine_with_buried_version(new);
            let drive = machine.drives[0].clone();
            let damage = || drive.damage(drive.find(b"a neighbour").unwrap() + 30);
            if !is_running {
                damage();
            }
            let life = async |node: &mut Node| {
                if is_running {
                    damage();
                }
                churn(node).await;
                assert_eq!(node.get(0).await, Err(Error::Damaged));
                assert!(node.statistics().totals.damaged_records > 0);
                node.take_snapshot().await;
            };
            machine.run(life).unwrap();
            for mut machine in [machine.without_snapshot(), machine] {
                let life = async |node: &mut Node| {
                    assert_eq!(node.statistics().totals.damaged_records, 0, "the block is gone");
                    assert_eq!(node.get(0).await, Err(Error::Damaged));
                    assert_eq!(node.get(100).await, some(b"a neighbour"));
                    node.delete(0).await.unwrap();
                    churn(node).await;
                };
                machine.run(life).unwrap();
                let read = machine.without_snapshot().run(async |node| node.get(0).await);
                assert_eq!(read.unwrap(), Ok(None));
            }
        }
    }
}

#[test]
fn cleaning_heals_a_lost_frame_without_reviving_what_it_deleted() {
    let mut machine = machine_with_buried_version(None);
    let drive = machine.drives[0].clone();
    let life = async |node: &mut Node| {
        drive.damage(drive.find(b"a neighbour").unwrap() / 4096 * 4096 + 20);
        churn(node).await;
        assert_eq!(node.statistics().totals.damaged_blocks, 1);
    };
    machine.run(life).unwrap();
    let reads = machine.run(async |node| (node.get(0).await, node.get(100).await)).unwrap();
    assert_eq!(reads, (Ok(None), some(b"a neighbour")));
}

#[test]
fn a_drive_that_cannot_be_read_for_a_while_loses_nothing_to_the_cleaner() {
    let mut machine = machine_with_buried_version(Some(b"new version"));
    let drive = machine.drives[0].clone();
    let life = async |node: &mut Node| {
        drive.set_faults(Faults { unreadable: true, ..Faults::default() });
        pause(60).await;
        drive.set_faults(Faults::default());
        pause(120).await;
        assert!(node.statistics().totals.cleaned_blocks > 0);
        assert_eq!(node.get(0).await, some(b"new version"));
    };
    machine.run(life).unwrap();
}

#[test]
fn acknowledged_frames_that_cannot_be_read_are_not_taken_for_a_torn_tail() {
    let mut machine = Machine::roomy();
    machine.run(async |node| node.put(0, b"not yet marked").await.unwrap()).unwrap();
    let drive = &machine.drives[0];
    drive.spoil(drive.find(b"not yet marked").unwrap());
    assert!(matches!(machine.run(async |_| ()).unwrap_err().problem, Problem::LogDamaged(_)));
}

#[test]
fn a_key_can_be_damaged_twice_and_its_blocks_are_still_reused() {
    let mut machine = machine_with_buried_version(Some(b"new version"));
    let drive = machine.drives[0].clone();
    let life = async |node: &mut Node| {
        for (value, next) in
            [(&b"new version"[..], &b"mended once"[..]), (b"mended once", b"again")]
        {
            drive.damage(drive.find(value).unwrap());
            churn(node).await;
            assert_eq!(node.get(0).await, Err(Error::Damaged));
            assert_eq!(node.statistics().objects, 42, "it has left the index, and so its block");
            node.put(0, next).await.unwrap();
        }
    };
    machine.run(life).unwrap();
}
