//! Random commands, with the safety rules checked after each and convergence at the end.

use fastrand::Rng;

use super::*;

fn random_command(map: &Map, shape: &Shape, rng: &mut Rng) -> Option<Command> {
    let node = *rng.choice(map.nodes.keys())?;
    let has_store = map.accepts(node, NS);
    let mut observations = map.all_heard();
    Some(match rng.u32(..22) {
        0 => {
            let id = NodeId(rng.u64(100..));
            Command::Register(Registration { rack: rng.u32(..3), ..newcomer(id, shape) })
        }
        1 | 2 => Command::Register(map.restarted(node)),
        3 => Command::Register(map.as_it_is(node)),
        4 if has_store => Command::Register(map.wiped(node)),
        5 => Command::Leave { node, incarnation: map.nodes[&node].incarnation },
        6 => Command::Drain { node, is_draining: rng.bool() },
        7 => Command::Remove { node, accept_loss: rng.bool() },
        8 => rng.choice([Command::AcceptLoss, Command::Abandon(vec![node])])?,
        9..=11 => {
            observations.now_ms = rng.u64(..1_000_000);
            let silences = observations.silences.values_mut();
            silences.for_each(|it| {
                *it = Duration::from_millis(*rng.choice(&[0, 0, 900, 1200]).unwrap())
            });
            map.steer(&observations, POLICY)?
        }
        12 if has_store => {
            let said = map.as_it_is(node).with(|it| it.has_failed = true);
            observations.stores.insert(node, said.stores);
            map.steer(&observations, POLICY)?
        }
        13 | 14 => {
            let shard = rng.u16(..shape.shards);
            let version = map.namespaces.get(NS)?.shards[usize::from(shard)].version;
            let wish = rng.choice([Wish::Admit(node), Wish::Demote(node), Wish::HandOver])?;
            Command::Requests(vec![Request { namespace: NS.into(), shard, version, wish }])
        }
        _ => Command::Requests(map.wishes().into_iter().filter(|_| rng.bool()).collect()),
    })
}

fn check_shard(map: &Map, shard: &Shard) {
    let listed: BTreeSet<_> = shard.copies.iter().map(|it| it.node).collect();
    let wanted: BTreeSet<_> = shard.wanted.iter().copied().collect();
    assert_eq!((listed.len(), wanted.len()), (shard.copies.len(), shard.wanted.len()));
    assert!(!wanted.is_empty() && wanted.is_subset(&listed) && listed.contains(&shard.master));
    assert!(listed.iter().all(|it| map.nodes.contains_key(it)));
    assert!(shard.is_lost() || shard.standing(shard.master) == Some(Standing::InSync));
    assert!(shard.epoch <= shard.version && shard.version <= map.version);
    if let Some(successor) = shard.successor {
        assert_eq!(shard.standing(successor), Some(Standing::InSync));
        assert_eq!(map.nodes[&successor].presence, Presence::Up);
    }
}

fn check_step(before: &Map, command: &Command, after: &Map, number: usize) {
    let (old, new) = (&before.shards()[number], &after.shards()[number]);
    let was_asked = |wish| {
        matches!(command, Command::Requests(all) if all.iter().any(|it| {
            (usize::from(it.shard), it.version, it.wish) == (number, old.version, wish)
        }))
    };
    let is_gone = |node| !after.nodes.contains_key(&node);
    let store_id = |map: &Map, node| map.nodes[&node].last_store(NS).map(|it| it.id);
    let is_wiped = |node| !is_gone(node) && store_id(before, node) != store_id(after, node);
    let is_out = |node| {
        !after.is_up(node) || after.nodes[&node].stores.get(NS).is_none_or(|it| it.has_failed)
    };
    let accepts_loss = old.in_sync().all(|node| is_gone(node) || !before.accepts(node, NS))
        && matches!(
            command,
            Command::AcceptLoss | Command::Abandon(_) | Command::Remove { accept_loss: true, .. }
        );

    assert!(old == new || (new.version == after.version && new.version > old.version));
    for node in new.in_sync().filter(|_| !accepts_loss) {
        let is_admitted = was_asked(Wish::Admit(node)) && !is_out(node) && !old.is_lost();
        assert!(old.standing(node) == Some(Standing::InSync) || is_admitted);
        assert!(!is_wiped(node));
    }
    for node in old.in_sync() {
        match new.standing(node) {
            Some(Standing::Lagging) => assert!(was_asked(Wish::Demote(node)) || is_out(node)),
            Some(Standing::Joining) => assert!(is_wiped(node)),
            _ => {}
        }
    }
    assert!(!new.is_lost() || old.in_sync().all(is_wiped));
    if old.copies.iter().any(|it| new.standing(it.node).is_none() && !is_gone(it.node)) {
        assert!(new.wanted.iter().all(|it| new.standing(*it) == Some(Standing::InSync)));
    }
    if new.master != old.master {
        let is_handover = was_asked(Wish::HandOver) && old.successor == Some(new.master);
        assert!(is_handover || accepts_loss || is_out(old.master) || is_wiped(old.master));
    }
    let has_returned = !before.knows(new.master, after.nodes[&new.master].incarnation);
    if new.master != old.master || (has_returned && after.is_up(new.master)) {
        assert_eq!(new.epoch, after.version);
    }
}

fn check_healing(mut map: Map, shape: &Shape) {
    for node in map.nodes.clone().into_keys() {
        map.run(Command::Register(map.restarted(node)));
        map.run(Command::Drain { node, is_draining: false });
    }
    map.run(Command::AcceptLoss);
    map.converge();
    let copies = map.nodes.len().min(shape.replication_factor.into());
    for shard in map.shards() {
        assert_eq!((shard.in_sync().count(), shard.copies.len()), (copies, copies));
        assert_eq!(shard.master, shard.wanted[0]);
    }
    for (a, b) in map.nodes.iter().flat_map(|a| map.nodes.iter().map(move |b| (a, b))) {
        assert!(a.1.rack != b.1.rack || map.copies_on(*a.0).abs_diff(map.copies_on(*b.0)) <= 1);
    }
}

#[test]
fn no_order_of_commands_breaks_a_rule() {
    for seed in 0..400 {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        let shape = shape(rng.choice([1, 4, 16]).unwrap(), rng.u8(1..=3));
        let mut map = cluster(rng.u64(1..=5), &shape);
        for _ in 0..150 {
            let Some(command) = random_command(&map, &shape, rng) else { continue };
            let before = map.clone();
            // A node that starts from a snapshot must come to the same map.
            let mut twin: Map =
                postcard::from_bytes(&postcard::to_allocvec(&map).unwrap()).unwrap();
            let outcome = map.apply(&command);
            assert_eq!((&twin.apply(&command), &twin), (&outcome, &map));
            assert!(outcome.is_ok() || map == before);
            for (number, shard) in map.shards().iter().enumerate() {
                check_shard(&map, shard);
                check_step(&before, &command, &map, number);
            }
        }
        check_healing(map, &shape);
    }
}
