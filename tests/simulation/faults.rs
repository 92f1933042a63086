//! Full and failing drives, one scenario at a time.

use std::time::Duration;

use drumlin::engine::Error;
use drumlin::io::simulated::Faults;
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::machine::{Machine, Node, some};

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
fn a_full_store_restarts_serves_reads_and_deletes_and_then_takes_writes_again() {
    for (blocks, crashes) in [(7, 1), (20, 1), (20, 30), (200, 3)] {
        let mut machine = Machine::new(1, blocks, 4096, 0);
        machine.config.stop_writes_used_pct = 100;
        let mut stored = 0;
        for _ in 0..crashes {
            stored = machine.run(async |node| fill(node, stored).await).unwrap();
            machine.cut_power();
        }
        assert!(u64::from(stored) >= (blocks - 4) * 4, "only {stored} in {blocks} blocks");
        let life = async |node: &mut Node| {
            assert_eq!(node.put(stored, &[7; 7000]).await, Err(Error::Full));
            assert!(node.statistics().stop_writes);
            assert_eq!(node.get(1).await, some(&[7; 7000]));
            for key in (0..stored).step_by(2) {
                node.delete(key).await.unwrap();
            }
            node.put_all(stored..stored + stored / 4, &[8; 7000]).await;
            assert!(!node.statistics().stop_writes);
        };
        machine.run(life).unwrap();
    }
}

#[test]
fn a_store_with_no_block_to_spare_takes_deletes_restart_after_restart() {
    // Neither size lets the records reach the limit in bytes before the blocks run out.
    for value_bytes in [3, 17_000] {
        let (mut machine, value) = (Machine::new(1, 9, 4096, 0), vec![1; value_bytes]);
        machine.config.stop_writes_used_pct = 100;
        let life = async |node: &mut Node| {
            let mut next = 0;
            while join_all((next..next + 300).map(|key| node.put(key, &value)))
                .await
                .contains(&Ok(()))
            {
                next += 300;
            }
            node.present(0..next).await
        };
        let stored = machine.run(life).unwrap();
        for key in stored.iter().take(20) {
            assert_eq!(machine.run(async |node| node.delete(*key).await).unwrap(), Ok(()));
        }
    }
}

#[test]
fn the_memory_limit_refuses_only_new_keys() {
    let mut machine = Machine::roomy();
    machine.config.memory_limit = Some(50 * 32);
    let life = async |node: &mut Node| {
        assert_eq!(fill(node, 0).await, 50);
        assert_eq!(node.put(0, &[8; 20_000]).await, Ok(()));
        node.delete(1).await.unwrap();
        assert_eq!(node.put(50, b"now it fits").await, Ok(()));
    };
    machine.run(life).unwrap();
    machine.config.memory_limit = Some(10 * 32);
    let present = machine.run(async |node| node.present(0..60).await).unwrap();
    assert_eq!(present.len(), 50, "a scan in several passes finds every record");
}

#[test]
fn the_used_limit_refuses_only_growth_and_lifts_by_itself() {
    let mut machine = Machine::roomy();
    machine.config.stop_writes_used_pct = 1;
    let life = async |node: &mut Node| {
        let stored = fill(node, 0).await;
        assert!((34..=36).contains(&stored), "{stored}");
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
