//! How evenly shards are spread, and how few move.

use super::*;

/// Copies and masterships differ by at most one between these nodes.
#[track_caller]
fn assert_even(map: &Map, nodes: impl Iterator<Item = u64> + Clone) {
    for count in [Map::copies_on, Map::masters_on] {
        let mut counts: Vec<_> = nodes.clone().map(|it| count(map, NodeId(it))).collect();
        counts.sort_unstable();
        assert!(counts[counts.len() - 1] - counts[0] <= 1, "{counts:?}");
    }
}

fn in_racks(racks: &[u32], shape: &Shape) -> Vec<Registration> {
    let node = |(id, &rack)| Registration { rack, ..newcomer(NodeId(id), shape) };
    (1..).zip(racks).map(node).collect()
}

fn racks_of(map: &Map, shard: &Shard) -> usize {
    shard.in_sync().map(|it| map.nodes[&it].rack).collect::<BTreeSet<_>>().len()
}

#[test]
fn a_node_that_joins_gets_its_share_and_nothing_else_moves() {
    for factor in 1..=3 {
        let shape = shape(4096, factor);
        let mut map = cluster(3, &shape);
        assert_even(&map, 1..=3);
        for nodes in 4..=7 {
            let (node, before) = (NodeId(nodes), map.clone());
            map.run(Command::Register(newcomer(node, &shape)));
            let share = 4096 * usize::from(factor) / nodes as usize;
            assert_eq!((map.moves(), map.standing_on(node, Standing::Joining)), (share, share));
            map.converge();
            assert_even(&map, 1..=nodes);
            let pairs = before.shards().iter().zip(map.shards());
            let handovers = pairs.filter(|(old, new)| old.master != new.master).count();
            assert!(handovers <= 2 * map.masters_on(node), "{handovers}");
        }
    }
}

#[test]
fn nodes_that_join_together_get_their_shares_and_mix_with_all() {
    let shape = shape(4096, 2);
    let mut map = cluster(3, &shape);
    (4..=6).for_each(|it| map.run(Command::Register(newcomer(NodeId(it), &shape))));
    let is_new = |node: &&NodeId| node.0 > 3;
    let moves: usize = map.shards().iter().map(|it| it.wanted.iter().filter(is_new).count()).sum();
    assert!(moves.abs_diff(4096) <= 2, "{moves}");
    map.converge();
    assert_even(&map, 1..=6);
    for (a, b) in (1..=6).flat_map(|a| (1..a).map(move |b| (NodeId(a), NodeId(b)))) {
        let shared = map.count_shards(|it| it.wanted.contains(&a) && it.wanted.contains(&b));
        assert!((136..=546).contains(&shared), "{a} and {b} share {shared}, against 273");
    }
}

#[test]
fn a_drain_moves_only_the_drained_nodes_copies() {
    for (nodes, factor) in [(3, 2), (4, 2), (5, 3), (9, 2)] {
        let mut map = cluster(nodes, &shape(4096, factor));
        let held = map.copies_on(A);
        map.run(Command::Drain { node: A, is_draining: true });
        assert_eq!((map.moves(), map.standing_on(A, Standing::InSync)), (held, held));
        map.refuses(Command::Remove { node: A, accept_loss: true }, "drain it first");

        let mut cancelled = map.clone();
        cancelled.run(Command::Drain { node: A, is_draining: false });
        assert_eq!((cancelled.moves(), cancelled.copies_on(A)), (0, held));

        map.converge();
        assert_even(&map, 2..=nodes);
        map.run(Command::Remove { node: A, accept_loss: false });
        assert_eq!(map.moves(), 0);
    }
}

#[test]
fn copies_go_to_different_racks_and_are_even_where_that_allows() {
    let map = founded(in_racks(&[1, 1, 2, 2, 3, 3, 3], &shape(4096, 2)));
    assert_eq!(map.count_shards(|it| racks_of(&map, it) == 2), 4096);
    assert_even(&map, 1..=7);

    let map = founded(in_racks(&[1, 2, 2, 2], &shape(4096, 2)));
    assert_eq!((map.copies_on(A), map.masters_on(A)), (4096, 1024));
    assert_even(&map, 2..=4);

    let map = founded(in_racks(&[1, 1, 1, 2, 2, 2], &shape(4096, 3)));
    assert_eq!(map.count_shards(|it| racks_of(&map, it) == 2 && it.copies.len() == 3), 4096);
    assert_even(&map, 1..=6);
}

#[test]
fn racks_are_kept_as_nodes_come_and_go() {
    let nodes = in_racks(&[1, 2, 3, 1, 2, 3, 4], &shape(4096, 2));
    let mut map = founded(nodes[..3].to_vec());
    for (count, node) in (1..).zip(&nodes).skip(3) {
        map.run(Command::Register(node.clone()));
        assert!(map.moves() * 10 <= map.copies_on(node.node) * 11, "{}", map.moves());
        map.converge();
        assert_even(&map, 1..=count);
    }
    map.run(Command::Drain { node: A, is_draining: true });
    map.converge();
    assert_even(&map, 2..=7);
    assert_eq!(map.count_shards(|it| racks_of(&map, it) == 2), 4096);
}

#[test]
fn a_hundred_nodes_are_balanced_by_small_commands() {
    let shape = shape(4096, 2);
    // Real names take all 64 bits.
    let id = |index| NodeId(balance::lot(0, index));
    let mut map = founded((0..100).map(|it| newcomer(id(it), &shape)));
    let is_even = |map: &Map| {
        let masters = 4096 / map.nodes.len();
        map.nodes.keys().all(|it| {
            (masters..=masters + 1).contains(&map.masters_on(*it))
                && (81..=82).contains(&map.copies_on(*it))
        })
    };
    assert!(is_even(&map));
    let map_bytes = postcard::to_allocvec(&map).unwrap().len();
    assert!(map_bytes < 256 << 10, "{map_bytes}");

    map.run(Command::Register(newcomer(id(100), &shape)));
    assert_eq!(map.moves(), 81);
    map.converge();
    assert!(is_even(&map));

    let observations = Observations { departed: vec![id(0)], ..map.all_heard() };
    let failover = map.steer(&observations, POLICY).unwrap();
    let command_bytes = postcard::to_allocvec(&failover).unwrap().len();
    assert!(command_bytes < 32, "{command_bytes}");
    map.run(failover);
    assert_eq!(map.masters_on(id(0)), 0);
    assert!(map.nodes.keys().all(|it| map.masters_on(*it) <= 45));
    println!("the map takes {map_bytes} bytes, and a failover {command_bytes}");
}
