//! Failover, handover, repair, and the operator's ways of taking a node out.

use super::*;
use Standing::{InSync, Joining, Lagging};

#[test]
fn one_command_spreads_a_dead_nodes_masterships() {
    for factor in [2, 3] {
        let mut map = cluster(4, &shape(4096, factor));
        map.silence(&[(A, 1199)]);
        assert_eq!(map.version, 1);
        let before = map.clone();
        map.kill(A);
        assert_eq!((map.version, map.masters_on(A), map.moves()), (2, 0, 0));
        assert_eq!(map.standing_on(A, Lagging), before.copies_on(A));
        for node in [B, C, D] {
            assert!(map.masters_on(node).abs_diff(1365) < 60, "{}", map.masters_on(node));
        }
        for (old, new) in before.shards().iter().zip(map.shards()) {
            assert_eq!(new.epoch == 2, old.master == A);
            assert_eq!(new.version == 2, old.standing(A).is_some());
        }

        map.run(Command::Register(map.restarted(A)));
        assert_eq!(map.count_shards(|it| it.successor.is_some()), 0);
        map.converge();
        assert_eq!(map.masters_on(A), 1024);
    }
}

#[test]
fn of_nodes_that_die_together_any_one_can_go_on() {
    for first_back in [A, B] {
        let mut map = cluster(2, &shape(8, 2));
        map.silence(&[(A, 1200), (B, 1100)]);
        map.kill(B);
        map.run(Command::Register(map.restarted(first_back)));
        assert_eq!((map.standing_on(A, InSync), map.standing_on(B, InSync)), (8, 8));
        assert_eq!(map.count_shards(|it| it.master == first_back && it.epoch == map.version), 8);
    }
}

#[test]
fn a_copy_that_lags_never_becomes_master() {
    let mut map = cluster(2, &shape(8, 2));
    map.kill(A);
    map.kill(B);
    map.run(Command::Register(map.restarted(A)));
    map.wish(0, Wish::Admit(A));
    map.run(Command::AcceptLoss);
    assert_eq!((map.masters_on(B), map.standing_on(A, Lagging)), (8, 8));

    map.refuses(Command::Remove { node: B, accept_loss: false }, "--accept-loss");
    map.run(Command::Remove { node: B, accept_loss: true });
    assert_eq!((map.masters_on(A), map.standing_on(A, InSync)), (8, 8));
    map.refuses(Command::Register(newcomer(B, &shape(8, 2))), "was removed");
    map.refuses(Command::Remove { node: A, accept_loss: true }, "last member");
}

#[test]
fn a_request_counts_once_and_only_at_its_version() {
    let mut map = cluster(2, &shape(1, 2));
    let (master, replica) = (map.shards()[0].wanted[0], map.shards()[0].wanted[1]);
    for wish in [Wish::Demote(master), Wish::Admit(D), Wish::HandOver] {
        let before = map.shards()[0].clone();
        map.wish(0, wish);
        assert_eq!(map.shards()[0], Shard { version: before.version + 1, ..before });
    }
    let before = map.clone();
    let late = Request { namespace: NS.into(), shard: 0, version: 1, wish: Wish::Demote(replica) };
    map.run(Command::Requests(vec![late.clone(), Request { shard: 9, ..late }]));
    assert_eq!(map, before);

    map.kill(replica);
    map.wish(0, Wish::Admit(replica));
    assert_eq!(map.shards()[0].standing(replica), Some(Lagging));
}

#[test]
fn admitting_a_new_copy_makes_those_that_lag_join() {
    let mut map = cluster(3, &shape(1, 3));
    let [_, lagging, joining] = map.shards()[0].wanted[..] else { panic!() };
    map.wish(0, Wish::Demote(lagging));
    map.run(Command::Register(map.wiped(joining)));
    map.wish(0, Wish::Admit(joining));
    assert_eq!(map.shards()[0].standing(lagging), Some(Joining));
}

#[test]
fn a_leaving_node_hands_over_in_two_steps_and_gets_nothing() {
    let mut map = cluster(2, &shape(8, 2));
    map.run(Command::Leave { node: A, incarnation: 99 });
    assert_eq!(map.version, 1);
    map.run(Command::Leave { node: A, incarnation: 1 });
    map.run(Command::Register(map.as_it_is(A)));
    assert_eq!(map.count_shards(|it| it.master == A && it.successor == Some(B)), 4);
    map.converge();
    assert_eq!(map.masters_on(A), 0);

    let mut other_dies = map.clone();
    other_dies.kill(B);
    assert_eq!((other_dies.masters_on(A), other_dies.standing_on(B, InSync)), (0, 8));

    map.observe(&Observations { departed: vec![A], ..map.all_heard() });
    assert_eq!((map.is_up(A), map.standing_on(A, Lagging)), (false, 8));
}

#[test]
fn a_single_shard_stays_with_its_new_master() {
    let mut map = cluster(2, &shape(1, 2));
    let (first, second) = (map.shards()[0].wanted[0], map.shards()[0].wanted[1]);
    map.kill(first);
    map.run(Command::Register(map.restarted(first)));
    (3..9).for_each(|it| map.run(Command::Register(newcomer(NodeId(it), &shape(1, 2)))));
    map.converge();
    assert_eq!(map.shards()[0].master, second);
    assert_eq!(map.shards()[0].wanted[..], [second, first]);
}

#[test]
fn repair_waits_out_the_delay_and_is_called_off_by_a_return() {
    let mut map = cluster(4, &shape(4096, 2));
    map.kill(A);
    map.wait(POLICY.repair_delay - Duration::from_millis(1));
    assert_eq!(map.moves(), 0);
    map.wait(POLICY.repair_delay);
    assert_eq!(map.moves(), 2048);

    let mut returned = map.clone();
    returned.run(Command::Register(map.restarted(A)));
    assert_eq!(returned.count_shards(|it| it.wanted.contains(&A)), 2048);
    returned.converge();
    assert_eq!((returned.moves(), returned.masters_on(A)), (0, 1024));

    map.converge();
    assert_eq!((map.copies_on(A), map.count_shards(|it| it.in_sync().count() == 2)), (0, 4096));
}

#[test]
fn a_dead_node_keeps_the_copies_that_no_other_can_take() {
    let mut map = cluster(2, &shape(8, 2));
    map.kill(A);
    map.wait(POLICY.repair_delay);
    assert_eq!(map.standing_on(A, Lagging), 8);
}

#[test]
fn a_new_node_at_a_dead_ones_address_takes_its_copies_at_once() {
    let mut map = cluster(3, &shape(4096, 2));
    let (held, addresses) = (map.copies_on(A), map.nodes[&A].addresses.clone());
    map.run(Command::Register(Registration { addresses, ..newcomer(D, &shape(4096, 2)) }));
    map.kill(A);
    assert_eq!(map.count_shards(|it| it.wanted.contains(&A)), 0);
    map.converge();
    assert!(map.copies_on(D).abs_diff(held) <= 1);
}

#[test]
fn a_failed_store_is_replaced_at_once() {
    let mut map = cluster(3, &shape(16, 2));
    map.hear(map.as_it_is(A).with(|it| it.has_failed = true), false);
    assert_eq!((map.masters_on(A), map.standing_on(A, InSync)), (0, 0));
    map.converge();
    assert_eq!(map.copies_on(A), 0);
}

#[test]
fn a_drain_or_repair_stops_short_of_stop_writes() {
    let mut map = cluster(3, &shape(4096, 2));
    let fill = |map: &mut Map, used_bytes| {
        for node in [A, B, C] {
            map.hear(map.as_it_is(node).with(|it| it.used_bytes = used_bytes), true);
        }
    };
    fill(&mut map, 700 << 30);
    map.refuses(Command::Drain { node: A, is_draining: true }, "stops writes at 1.0 TiB");

    map.kill(A);
    map.wait(POLICY.repair_delay);
    assert!(map.namespaces[NS].withheld_for.is_some());
    assert_eq!(map.moves(), 0);

    fill(&mut map, 600 << 30);
    assert_eq!((map.namespaces[NS].withheld_for, map.moves()), (None, map.copies_on(A)));
}

#[test]
fn a_drain_keeps_min_in_sync() {
    let mut map = cluster(3, &Shape { min_in_sync: 2, ..shape(16, 2) });
    map.run(Command::Drain { node: A, is_draining: true });
    map.refuses(Command::Drain { node: B, is_draining: true }, "min-in-sync is 2");
    map.refuses(Command::Drain { node: D, is_draining: true }, "not a member");
}

#[test]
fn abandoning_a_majority_leaves_every_shard_a_master() {
    let mut map = cluster(3, &shape(16, 2));
    map.refuses(Command::Abandon(vec![A, B, C]), "no member");
    map.run(Command::Abandon(vec![A, B]));
    assert_eq!((map.masters_on(C), map.standing_on(C, InSync)), (16, 16));
    assert_eq!(map.count_shards(|it| it.copies.len() == 1), 16);
}
