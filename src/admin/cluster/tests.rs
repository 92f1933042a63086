//! The status of made-up maps, and how operations are read.

use serde_json::json;

use super::AlarmKind::*;
use super::*;
use crate::cluster::control::State;
use crate::cluster::map::{Addresses, Command, Registration, Report, Shape, StoreState};
use crate::config::RedisMode;

const MIB: u64 = 1 << 20;

fn member(id: u64, edit: impl FnOnce(&mut StoreState)) -> Registration {
    let mut store = StoreState {
        shape: Shape { redis_mode: None, shards: 16, replication_factor: 2, min_in_sync: 1 },
        id: id.into(),
        run: 1,
        earlier_run: 0,
        sequence: 0,
        has_lost_writes: false,
        is_volatile: false,
        has_failed: false,
        is_full: false,
        objects: 0,
        used_bytes: 0,
        limit_bytes: 100 * MIB,
    };
    edit(&mut store);
    Registration {
        node: NodeId(id),
        incarnation: 1,
        addresses: Addresses { fabric: format!("host{id}:3001"), ..Addresses::default() },
        rack: 0,
        is_witness: false,
        stores: [("test".into(), store)].into(),
    }
}

fn map_of(nodes: u64, edit: fn(&mut StoreState), commands: &[Command]) -> Map {
    let mut map = Map::default();
    let founders = (1..=nodes).map(|id| member(id, edit)).collect();
    map.apply(&Command::Found { id: 1, founders }).unwrap();
    commands.iter().for_each(|it| map.apply(it).unwrap());
    map
}

fn down(id: u64) -> Command {
    Command::Report(Report { down: vec![(NodeId(id), 1)], ..Report::default() })
}

fn view() -> View {
    View {
        cluster_name: "push".into(),
        me: NodeId(1),
        control: State {
            leader: Some(NodeId(1)),
            has_majority: true,
            time_ms: Some(60_000),
            ..State::default()
        },
        repair_delay: Duration::from_secs(600),
    }
}

/// Exactly these alarms are raised, and their messages have these words.
#[track_caller]
fn assert_alarms(map: &Map, view: &View, expected: &[(AlarmKind, &str)]) {
    let alarms = Status::new(map, view, &[].into(), None).alarms;
    let fits =
        |(it, (kind, words)): (&Alarm, &(_, &str))| it.kind == *kind && it.message.contains(words);
    assert!(alarms.len() == expected.len() && alarms.iter().zip(expected).all(fits), "{alarms:#?}");
}

#[test]
fn alarms_follow_the_failure_of_nodes() {
    let check = |commands: &[_], expected: &[_]| {
        assert_alarms(&map_of(2, |_| {}, commands), &view(), expected);
    };
    check(&[], &[]);
    let waiting = (NodeDown, "down for 1m; its copies will be made anew elsewhere in 9m");
    check(&[down(2)], &[(Degraded, "16 of 16"), waiting]);
    check(&[down(2), down(1)], &[(Unavailable, "16 of 16"), waiting, waiting]);
    let wiped = Command::Register(Registration { incarnation: 2, ..member(1, |it| it.id = 9) });
    check(
        &[down(2), wiped],
        &[(Lost, "16 of 16"), (WrongDevices, "blank or old"), waiting, (TooFewNodes, "number 1")],
    );

    let strict = map_of(2, |it| it.shape.min_in_sync = 2, &[down(2)]);
    assert_alarms(&strict, &view(), &[(BelowMinInSync, "refuse writes"), waiting]);
}

#[test]
fn alarms_tell_of_settings_room_and_this_node() {
    let other = Command::Register(member(2, |it| it.shape.redis_mode = Some(RedisMode::Proxy)));
    let expected = [(TooFewNodes, "number 1"), (Disagreement, "redis-mode proxy")];
    assert_alarms(&map_of(1, |_| {}, &[other]), &view(), &expected);

    let small = Command::Register(member(3, |it| it.limit_bytes = MIB));
    let full = map_of(2, |it| (it.used_bytes, it.is_full) = (100 * MIB, true), &[small]);
    assert_alarms(&full, &view(), &[(StoreFull, "1"), (StoreFull, "2"), (Withheld, "node 3")]);

    let astray =
        View { control: State { clock_alarm_ms: Some(-90_000), ..State::default() }, ..view() };
    let expected = [(NoLeader, "majority"), (WrongClock, "1m 30s behind")];
    assert_alarms(&map_of(2, |_| {}, &[]), &astray, &expected);
    assert_alarms(&Map::default(), &view(), &[(NotJoined, "node 1")]);
}

#[test]
fn progress_counts_what_has_already_arrived() {
    let joiner = Command::Register(member(4, |it| it.used_bytes = 2 * MIB));
    // Nodes that hold 11 copies say that one takes 1 MiB.
    let map = map_of(3, |it| it.used_bytes = 11 * MIB, &[joiner]);
    let status = Status::new(&map, &view(), &[].into(), Some(2 * MIB));
    let Rebalance { shards_left, bytes_left, seconds_left, .. } = status.rebalance;
    assert!((8..=12).contains(&shards_left), "{shards_left}");
    assert_eq!((bytes_left, seconds_left, status.alarms), (6 * MIB, Some(3), vec![]));
}

#[test]
fn an_operation_names_a_node_by_name_or_unambiguous_address() {
    let addresses = member(2, |_| {}).addresses;
    let heir = Command::Register(Registration { addresses, ..member(0xAB, |_| {}) });
    let map = map_of(2, |_| {}, &[heir]);
    let drain = |node: &str| {
        let operation = Operation::from_parts("drain", json!({ "node": node })).unwrap();
        operation.resolve(&map).map(|it| it.1).unwrap_or_else(|it| it.0)
    };
    assert_eq!(drain("ab"), "node AB is draining");
    assert_eq!(drain("host1:3001"), "node 1 is draining");
    assert!(drain("host2:3001").contains("[2, AB]"));
    assert!(drain("3").contains("no member"));
    assert!(Operation::from_parts("drain", json!({ "node": "1", "cancle": true })).is_err());
}
