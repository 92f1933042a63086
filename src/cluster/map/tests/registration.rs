//! What a node's disks and file may and may not do to the map.

use super::*;
use Standing::{InSync, Joining};

fn with_records(registration: Registration) -> Registration {
    registration.with(|it| (it.objects, it.sequence) = (10, 100))
}

/// A and B, with records in both.
fn pair() -> Map {
    let mut map = cluster(2, &shape(8, 2));
    [A, B].into_iter().for_each(|it| map.hear(with_records(map.as_it_is(it)), true));
    map
}

#[test]
fn a_cluster_is_founded_once() {
    Map::default().refuses(Command::Pause(true), "not formed");
    let mut map = pair();
    map.run(Command::Found { id: 8, founders: vec![newcomer(C, &shape(8, 2))] });
    assert_eq!(map, pair());
    map.refuses(Command::Register(newcomer(C, &shape(3, 2))), "in 3 shards");
}

#[test]
fn a_sound_restart_keeps_its_place_in_a_new_epoch() {
    let mut map = pair();
    map.run(Command::Register(map.restarted(A)));
    assert_eq!(map.standing_on(A, InSync), 8);
    assert_eq!(map.count_shards(|it| it.version == 2 && (it.epoch == 2) == (it.master == A)), 8);
    assert_eq!(map.masters_on(A), 4);
}

#[test]
fn a_wiped_or_older_disk_is_never_in_sync() {
    let flaws: [fn(&mut StoreState); 5] = [
        |it| (it.id, it.objects) = (99, 0),
        |it| it.earlier_run -= 1,
        |it| it.sequence -= 1,
        |it| it.has_lost_writes = true,
        |it| it.is_volatile = true,
    ];
    for flaw in flaws {
        let mut map = pair();
        let registration = map.restarted(A).with(flaw);
        // Its heartbeats may come first, and must not cover the flaw up.
        map.hear(registration.clone().with(|it| it.has_lost_writes = false), true);
        map.run(Command::Register(registration));
        assert_eq!((map.standing_on(A, Joining), map.masters_on(B)), (8, 8));
    }
}

#[test]
fn the_same_run_registers_again_untested() {
    let mut map = pair();
    map.run(Command::Register(newcomer(A, &shape(8, 2))));
    assert_eq!((map.nodes[&A].stores[NS].sequence, map.shards()), (100, pair().shards()));

    map.silence(&[(A, 1200), (B, 1200)]);
    map.run(Command::Register(newcomer(A, &shape(8, 2))));
    assert_eq!(map.count_shards(|it| it.master == A && it.epoch == map.version), 8);
}

#[test]
fn figures_make_no_version_unless_a_store_fills() {
    let mut map = pair();
    assert_eq!((map.version, map.nodes[&A].stores[NS].objects), (1, 10));
    map.hear(map.as_it_is(A).with(|it| it.objects = 11), false);
    assert_eq!(map, pair());
    map.hear(map.as_it_is(A).with(|it| it.is_full = true), false);
    assert_eq!(map.version, 2);

    let stores = [(A, map.as_it_is(A).with(|it| it.sequence = 200).stores)].into();
    map.observe(&Observations { stores, departed: vec![A], ..map.all_heard() });
    assert_eq!(map.nodes[&A].stores[NS].sequence, 200);
}

#[test]
fn the_right_disk_ends_the_wait() {
    let mut map = pair();
    map.kill(A);
    let (right, old) = (map.restarted(B), map.restarted(B).with(|it| it.sequence -= 1));
    map.run(Command::Register(old));
    assert!(!map.accepts(B, NS));
    map.run(Command::Register(Registration { incarnation: 9, ..right }));
    assert!(map.accepts(B, NS) && map.nodes[&B].stale_stores.is_empty());
    assert_eq!((map.standing_on(B, InSync), map.masters_on(B)), (8, 8));
}

#[test]
fn devices_that_died_together_are_refused_under_new_names() {
    let mut map = pair();
    map.silence(&[(A, 1200), (B, 1200)]);
    map.refuses(Command::Register(Registration { node: C, ..map.restarted(A) }), "work directory");
}

#[test]
fn losing_the_only_copy_in_sync_waits_for_the_operator() {
    let mut map = pair();
    map.kill(A);
    map.run(Command::Register(map.wiped(B)));
    map.run(Command::Register(map.restarted(A)));
    map.wish(0, Wish::Admit(A));
    assert_eq!(map.tally(NS, &map.namespaces[NS]).troubles.lost, 8);
    map.run(Command::AcceptLoss);
    assert_eq!(map.count_shards(|it| it.master == A && it.epoch == map.version), 8);
    assert_eq!((map.standing_on(A, InSync), map.standing_on(B, Joining)), (8, 8));
}

#[test]
fn an_old_disk_is_preferred_to_an_empty_one() {
    let mut map = pair();
    map.run(Command::Register(map.restarted(A).with(|it| it.sequence -= 1)));
    map.run(Command::Register(map.wiped(B)));
    map.run(Command::AcceptLoss);
    assert_eq!((map.masters_on(A), map.standing_on(B, Joining)), (8, 8));
}

#[test]
fn a_namespace_in_memory_accepts_loss_by_itself() {
    let mut map = founded([newcomer(A, &shape(8, 2)).with(|it| it.is_volatile = true)]);
    map.run(Command::Register(map.restarted(A)));
    assert_eq!(map.standing_on(A, InSync), 8);
}

#[test]
fn only_one_node_may_bring_records() {
    let [a, b, c] = [A, B, C].map(|it| newcomer(it, &shape(8, 2)));
    let founders = vec![with_records(a.clone()), with_records(b.clone())];
    Map::default().refuses(Command::Found { id: 1, founders }, "only one may bring records");

    let mut map = founded([a, with_records(b)]);
    assert_eq!((map.masters_on(B), map.standing_on(A, Joining)), (8, 8));
    map.refuses(Command::Register(with_records(c.clone())), "would destroy them");

    let on_bs_devices = with_records(c).with(|it| it.id = B.0.into());
    map.refuses(Command::Register(on_bs_devices.clone()), "that node's work directory");
    map.converge();
    map.run(Command::Register(on_bs_devices));
}

#[test]
fn witnesses_and_nodes_of_another_shape_hold_nothing() {
    let witness = Registration { is_witness: true, ..newcomer(D, &shape(8, 3)) };
    let others = [newcomer(A, &shape(4, 3)), newcomer(B, &shape(8, 3)), newcomer(C, &shape(8, 3))];
    let map = founded(others.into_iter().chain([witness]));
    assert_eq!([A, B, C, D].map(|it| map.copies_on(it)), [0, 8, 8, 0]);
}

#[test]
fn a_setting_takes_effect_when_all_agree() {
    let mut map = cluster(3, &shape(8, 2));
    for node in [A, B, C] {
        assert_eq!((&map.namespaces[NS].shape, map.moves()), (&shape(8, 2), 0));
        map.run(Command::Register(newcomer(node, &shape(8, 3))));
    }
    assert_eq!((&map.namespaces[NS].shape, map.moves()), (&shape(8, 3), 8));
}

#[test]
fn a_namespace_left_out_of_every_file_can_come_back_or_be_forgotten() {
    let mut map = pair();
    let [a, b] = [A, B].map(|it| map.restarted(it));
    map.silence(&[(A, 1200), (B, 1200)]);
    for node in [A, B] {
        map.run(Command::Register(Registration { stores: [].into(), ..map.restarted(node) }));
    }
    let mut forgotten = map.clone();
    forgotten.run(Command::AcceptLoss);
    assert!(forgotten.namespaces.is_empty());

    // A reload brings it back, on one node with new devices.
    map.run(Command::Register(a.with(|it| (it.id, it.objects) = (99, 0))));
    map.run(Command::Register(b));
    assert_eq!((map.standing_on(A, Joining), map.standing_on(B, InSync)), (8, 8));
    assert_eq!(map.count_shards(|it| it.master == B && it.epoch == map.version), 8);
}
