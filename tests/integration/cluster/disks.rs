//! Nodes that come back with less than they had.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use super::harness::{Cluster, Settings, TEST, eventually};
use super::records::KEYS;

const DELETED: std::ops::Range<usize> = KEYS.end..KEYS.end + 50;

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("--sparse=always").args([from, to]).status().unwrap().success());
}

/// Kills every node at once, so that the map has the first in sync when `harm` is done to it.
/// It must serve nothing from what it is left with, and end up with full copies again.
fn survive(mut cluster: Cluster, harm: impl FnOnce(&mut Cluster)) {
    cluster.kill_all();
    harm(&mut cluster);
    cluster.start_all();
    let expect_all = |cluster: &Cluster| {
        cluster.expect(0, KEYS, Some("latest"));
        cluster.expect(0, DELETED, None);
    };
    expect_all(&cluster);
    cluster.settle();
    cluster.expect_copies(2 * KEYS.len());
    cluster.kill(1);
    expect_all(&cluster);
}

fn filled() -> Cluster {
    let cluster = Cluster::start(3, TEST);
    cluster.write(0, KEYS, "latest");
    cluster
}

#[test]
fn killing_every_node_loses_nothing() {
    let cluster = filled();
    cluster.write(1, DELETED, "doomed");
    cluster.delete(2, DELETED);
    survive(cluster, |_| {});
}

#[test]
fn a_wiped_disk_is_filled_again() {
    survive(filled(), |cluster| {
        let mut format = cluster.members[0].node.command("format");
        let output = format.args(["--force", "--namespace", "test"]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    });
}

#[test]
fn an_older_copy_of_a_disk_is_not_taken_for_in_sync() {
    let mut cluster = Cluster::start(3, TEST);
    cluster.write(0, KEYS.start..DELETED.end, "old");
    let [disk, backup] = ["test.dat", "backup.dat"].map(|it| cluster.members[0].node.path(it));
    cluster.stop(0);
    copy(&disk, &backup);
    let cluster = cluster.started();
    cluster.write(0, KEYS, "latest");
    cluster.delete(0, DELETED);
    survive(cluster, |_| copy(&backup, &disk));
}

#[test]
fn a_wiped_seed_joins_as_a_new_node_and_founds_nothing() {
    let mut cluster = filled();
    let old_name = cluster.id(0);
    cluster.kill(0);
    fs::remove_dir_all(cluster.members[0].node.path("work")).unwrap();
    fs::remove_file(cluster.members[0].node.path("test.dat")).unwrap();
    cluster.restart(0);
    assert_ne!(cluster.id(0), old_name);
    cluster.expect(0, KEYS, Some("latest"));
    eventually(|| cluster.run(1, &format!("cluster remove {old_name}")));
    cluster.settle();
    cluster.expect_copies(2 * KEYS.len());
    cluster.kill(1);
    cluster.expect(0, KEYS, Some("latest"));
}

#[test]
fn damaged_records_are_restored_from_their_replicas() {
    const VALUE: &str = "a value that is about to rot";
    let settings = Settings::new(&format!("{TEST}cache-size = 0\n"));
    let mut cluster = Cluster::new(3, &settings).started();
    cluster.write(0, KEYS, VALUE);
    let path = cluster.members[0].node.path("test.dat");
    let file = fs::File::options().write(true).open(&path).unwrap();
    for offset in memchr::memmem::find_iter(&fs::read(&path).unwrap(), VALUE) {
        file.write_all_at(b"?", offset as u64).unwrap();
    }
    file.sync_data().unwrap();

    cluster.expect(0, KEYS, Some(VALUE));
    // Reading mends only the records that it is master of.
    assert!(cluster.run(0, "check").is_err());
    drop(cluster.run(0, "check --repair"));
    cluster.run(0, "check").unwrap();
    cluster.kill(1);
    cluster.expect(0, KEYS, Some(VALUE));
}
