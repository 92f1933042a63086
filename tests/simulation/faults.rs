//! Damage, full and failing drives, and a wrong clock, one scenario at a time.

use std::time::Duration;

use drumlin::engine::{Error, WhenHot};
use drumlin::io::simulated::Faults;
use drumlin::storage::Problem;
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::machine::{Machine, Node, digest, record};

fn some(value: &[u8]) -> Result<Option<Vec<u8>>, Error> {
    Ok(Some(value.to_vec()))
}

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
            assert_eq!(node.namespace().statistics().damaged_reads, 1);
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
                    false => node.put(3, b"later").await.unwrap(),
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
    for copies in [[100, (64 << 10) + 100], [table + 40, table + 2 * 4096 + 40]] {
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

async fn fill(node: &Node, first_key: u32) -> u32 {
    for key in first_key.. {
        if let Err(error) = node.put(key, &[7; 7000]).await {
            assert_eq!((error, node.get(key).await), (Error::Full, Ok(None)));
            return key;
        }
    }
    unreachable!()
}

#[test]
fn a_full_store_refuses_values_and_still_serves_reads_and_deletes() {
    let mut machine = Machine::new(2, 10, 4096, 0);
    let stored = machine.run(async |node| fill(node, 0).await).unwrap();
    assert_eq!(stored, 19 * 4, "four to a block, in all blocks but the reserve");
    let life = async |node: &mut Node| {
        assert_eq!(node.put(stored, b"more").await, Err(Error::Full));
        assert!(node.namespace().statistics().stop_writes);
        assert_eq!(node.get(1).await, some(&[7; 7000]));
        assert!(join_all((0..stored).map(|key| node.delete(key))).await.iter().all(Result::is_ok));
    };
    machine.run(life).unwrap();
    assert_eq!(machine.run(async |node| node.namespace().statistics().objects).unwrap(), 0);
}

#[test]
fn the_used_limit_refuses_only_growth_and_lifts_by_itself() {
    let mut machine = Machine::roomy();
    machine.config.stop_writes_used_pct = 2;
    let life = async |node: &mut Node| {
        let stored = fill(node, 0).await;
        assert!((36..=38).contains(&stored), "{stored}");
        assert_eq!(node.put(0, &[8; 7000]).await, Ok(()));
        node.write(&[(0, None), (1, None)]).await.unwrap();
        assert_eq!(node.put(stored, &[8; 7000]).await, Ok(()));
    };
    machine.run(life).unwrap();
}

#[test]
fn writes_resume_unaided_when_the_file_system_has_room_again() {
    let mut machine = Machine::roomy();
    let drive = machine.drives[0].clone();
    let life = async |node: &mut Node| {
        node.put(0, b"first").await.unwrap();
        drive.set_faults(Faults { out_of_space: true, ..Faults::default() });
        let refused = fill(node, 1).await;
        assert_eq!(node.delete(0).await, Ok(()));
        drive.set_faults(Faults::default());
        sleep(Duration::from_secs(1)).await;
        assert_eq!(node.put(refused, &[7; 7000]).await, Ok(()));
    };
    machine.run(life).unwrap();
}

#[test]
fn a_failed_flush_has_an_unknown_outcome_and_ends_writing() {
    let mut machine = Machine::roomy();
    let drive = machine.drives[0].clone();
    let life = async |node: &mut Node| {
        node.put(0, b"kept").await.unwrap();
        sleep(Duration::from_secs(1)).await;
        drive.set_faults(Faults { writes_until_failure: Some(0), ..Faults::default() });
        assert_eq!(node.put(0, b"in doubt").await, Err(Error::OutcomeUnknown));
        drive.set_faults(Faults::default());
        assert_eq!(node.put(1, b"refused").await, Err(Error::WritesStopped));
        assert_eq!(node.get(0).await, some(b"kept"));
    };
    machine.run(life).unwrap();
}

#[test]
fn a_clock_set_back_neither_reorders_writes_nor_revives_an_expired_record() {
    let mut machine = Machine::roomy();
    let life = async |node: &mut Node| {
        let (namespace, keys) = (node.namespace(), [digest(1)]);
        let expiring = record(1, b"brief", Some(namespace.now_ms() + 5000));
        let write = namespace.transact(&node.workers[0], &keys, WhenHot::Wait, async |writes| {
            writes.put(expiring);
            Ok::<_, Error>(())
        });
        write.await.unwrap();
        sleep(Duration::from_secs(6)).await;
        node.put(0, b"earlier").await.unwrap();
    };
    machine.run(life).unwrap();
    machine.now_ms -= 3_600_000;
    machine.run(async |node| node.put(0, b"later").await.unwrap()).unwrap();
    let both = machine.run(async |node| (node.get(0).await, node.get(1).await)).unwrap();
    assert_eq!(both, (some(b"later"), Ok(None)));
}
