use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{StorageError, Vote};
use tokio::task::{LocalSet, spawn_local};

use super::consensus::{STATE_VERSION, Sealed, Seat, Types};
use super::folder::{StateFolder, Update};
use super::journal::{Change, Journal, Saved};
use super::log::Log;
use super::machine::Machine;
use super::time::{Evidence, first_time};
use super::voters::{Candidate, choose};
use crate::cluster::map::NodeId;
use crate::io::PAGE_BYTES;

impl From<u64> for Seat {
    fn from(number: u64) -> Self {
        Self { node: NodeId(number), key: 0 }
    }
}

struct Stores;

impl StoreBuilder<Types, Log, Machine> for Stores {
    async fn build(&self) -> Result<((), Log, Machine), StorageError<Types>> {
        let journal = Journal::open(StateFolder::Simulated(Arc::default()), 0).await;
        let journal = Rc::new(journal.unwrap());
        let writer = Rc::clone(&journal);
        spawn_local(async move { writer.keep().await });
        Ok(((), Log(Rc::clone(&journal)), Machine::new(journal, |_| {}).unwrap()))
    }
}

#[tokio::test(start_paused = true)]
async fn the_storage_passes_openrafts_suite() {
    let suite = Box::pin(Suite::test_all(Stores));
    LocalSet::new().run_until(suite).await.unwrap();
}

#[tokio::test]
async fn a_real_file_keeps_what_was_flushed() {
    let directory = tempfile::tempdir().unwrap();
    let folder = StateFolder::At(directory.path().join("cluster"));
    assert!(!folder.is_member().unwrap());
    let (journal, vote) = (Journal::open(folder.clone(), 7).await.unwrap(), Vote::new(3, 1.into()));
    journal.change(Change::Vote(vote));
    tokio::select! {
        kept = journal.keep() => panic!("{kept:?}"),
        flushed = journal.flush() => flushed.unwrap(),
    }
    let reopened = Journal::open(folder, 8).await.unwrap();
    assert_eq!((reopened.saved().key, reopened.saved().vote), (7, Some(vote)));
}

/// The term that is read from a file of three votes, after an edit.
fn term_after(edit: impl FnOnce(&mut Vec<u8>)) -> Result<u64, String> {
    let file = Arc::default();
    let folder = StateFolder::Simulated(Arc::clone(&file));
    folder.write_now(&Saved::default().whole()).unwrap();
    for term in 1..=3 {
        let changes = vec![Change::Vote(Vote::new(term, 1.into()))];
        folder.write_now(&Update::Append(postcard::to_allocvec(&changes).unwrap())).unwrap();
    }
    edit(&mut file.lock());
    let saved = Saved::read(&folder).map_err(|error| error.to_string())?;
    Ok(saved.unwrap().vote.unwrap().leader_id.term)
}

#[test]
fn only_the_last_frame_may_be_torn() {
    assert_eq!(term_after(|_| {}), Ok(3));
    assert_eq!(term_after(|file| file.truncate(3 * PAGE_BYTES + 9)), Ok(2));
    assert_eq!(term_after(|file| file[3 * PAGE_BYTES..].fill(0)), Ok(2));
    for at in [0, 24, PAGE_BYTES + 5, 2 * PAGE_BYTES + 9] {
        assert!(term_after(|file| file[at] ^= 1).unwrap_err().contains("damaged"), "{at}");
    }
}

#[test]
fn later_versions_are_refused_by_name() {
    assert!(term_after(|file| file[14] = 9).unwrap_err().contains("format version 9"));
    let mut sealed = Sealed::new(&1u8);
    sealed.version = STATE_VERSION + 1;
    assert!(sealed.open::<u8>().unwrap_err().to_string().contains("upgrade this node"));
}

#[test]
fn the_first_time_is_one_that_most_clocks_allow() {
    const HOUR: u64 = 3_600_000;
    const NOW: u64 = 500_000 * HOUR;
    const NEXT_YEAR: u64 = NOW + 8760 * HOUR;
    let time = |clocks: &[u64], earliest_ms| {
        let evidence = |&system_ms| Evidence { system_ms, earliest_ms, max_gap_ms: 24 * HOUR };
        first_time(clocks.iter().map(evidence).collect())
    };
    assert_eq!(time(&[NEXT_YEAR, NOW - HOUR, NOW], 0), NOW);
    assert_eq!(time(&[NEXT_YEAR, NOW], NOW - HOUR), NOW);
    assert_eq!(time(&[NOW - HOUR, NOW - HOUR], NOW), NOW);
    assert_eq!(time(&[NEXT_YEAR], NOW), NOW);
    let logs = [NOW - HOUR, NEXT_YEAR].map(|earliest_ms| Evidence {
        system_ms: NOW,
        earliest_ms,
        max_gap_ms: 24 * HOUR,
    });
    assert_eq!(first_time(logs.into()), NOW);
    assert_eq!(time(&[NOW, NEXT_YEAR, NEXT_YEAR + HOUR], NOW), NOW);
    assert_eq!(time(&[NOW, NEXT_YEAR, NEXT_YEAR + 1], NOW), NEXT_YEAR);
}

/// The voters chosen from healthy nodes in one rack, the first leading, after an edit.
fn voters_after(nodes: u64, voters: u64, edit: impl FnOnce(&mut Vec<Candidate>)) -> Vec<u64> {
    let candidate = |number: u64| Candidate {
        seat: number.into(),
        rack: 0,
        votes: number < voters,
        leads: number == 0,
        is_witness: false,
        is_up: true,
        is_draining: false,
        is_ready: true,
    };
    let mut candidates = (0..nodes).map(candidate).collect();
    edit(&mut candidates);
    let current: BTreeSet<_> = (0..voters).map(Seat::from).collect();
    choose(candidates, &current).into_iter().map(|seat| seat.node.0).collect()
}

#[test]
fn voters_change_only_for_a_reason() {
    let kill = |it: &mut Candidate| (it.is_up, it.is_ready) = (false, false);
    assert_eq!(voters_after(8, 5, |_| {}), [0, 1, 2, 3, 4]);
    assert_eq!(voters_after(3, 1, |all| all[1].is_ready = false), [0, 2]);
    assert_eq!(voters_after(3, 3, |all| kill(&mut all[1])), [0, 1, 2]);
    assert_eq!(voters_after(4, 4, |all| kill(&mut all[1])), [0, 2, 3]);
    assert_eq!(voters_after(6, 5, |all| kill(&mut all[1])), [0, 2, 3, 4, 5]);
    assert!(voters_after(8, 5, |all| all[6].rack = 1).contains(&6));
    assert!(voters_after(8, 5, |all| all[6].is_witness = true).contains(&6));
    // Without the one that was removed, the dead one would be needed for a majority.
    assert_eq!(voters_after(2, 3, |all| kill(&mut all[1])), [0]);
}
