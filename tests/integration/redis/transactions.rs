//! Transactions among connections on several threads, and through crashes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use super::client::{Client, Value, encode};
use crate::common::{IO_PATHS, Server};

const ACCOUNTS: [&str; 4] = ["a", "b", "c", "d"];

fn pipeline(lines: &[String]) -> Vec<u8> {
    lines.iter().flat_map(|line| encode(&line.split(' ').collect::<Vec<_>>())).collect()
}

fn number(value: &Value) -> i64 {
    if *value == Value::Null { 0 } else { value.to_string().parse().unwrap() }
}

/// Moves one between accounts, and logs that in a list that soon has pages. `None` once the
/// server is gone.
fn transfer(client: &mut Client, rng: &mut fastrand::Rng) -> Option<Value> {
    let [from, to] = [(); 2].map(|()| ACCOUNTS[rng.usize(..ACCOUNTS.len())]);
    let log = format!("RPUSH log {}", "x".repeat(500));
    let lines =
        ["MULTI", &format!("DECR {from}"), &log, &format!("INCR {to}"), "INCR count", "EXEC"];
    std::io::Write::write_all(&mut client.stream(), &pipeline(&lines.map(String::from))).ok()?;
    lines.iter().map(|_| client.try_read()).last()?
}

#[test]
fn multi_is_one_step_to_readers_and_to_a_crash() {
    for (io, durability) in
        IO_PATHS.into_iter().zip(["sync", "buffered"]).chain([("auto", "buffered")])
    {
        let server = Server::start_redis(io, &format!("durability = '{durability}'"));
        let (address, mut reader) = (server.redis_address(), Client::of(&server));
        let writers = (0..6).map(|seed| {
            let (mut client, mut rng) = (Client::connect(address), fastrand::Rng::with_seed(seed));
            thread::spawn(move || std::iter::from_fn(|| transfer(&mut client, &mut rng)).count())
        });
        let writers: Vec<_> = writers.collect();
        while number(&reader.run("GET count")) < 600 {
            assert_eq!(reader.run("MGET a b c d").items().iter().map(number).sum::<i64>(), 0);
            reader.write(&pipeline(&["GET count", "LLEN log", "GET count"].map(String::from)));
            assert!([(); 3].map(|()| number(&reader.read())).is_sorted());
        }
        let server = server.crash_and_restart();
        let acknowledged: usize = writers.into_iter().map(|it| it.join().unwrap()).sum();
        let mut reader = Client::of(&server);
        let count = number(&reader.run("GET count"));
        assert_eq!(reader.run("MGET a b c d").items().iter().map(number).sum::<i64>(), 0);
        assert_eq!(number(&reader.run("LLEN log")), count);
        assert!(durability == "buffered" || count >= acknowledged as i64, "{count} {acknowledged}");
    }
}

#[test]
fn watch_lets_one_of_racing_updates_through() {
    let server = Server::start_redis("auto", "");
    let increment = |client: &mut Client| {
        client.run("WATCH n");
        let next = number(&client.run("GET n")) + 1;
        client.run("MULTI");
        client.run(&format!("SET n {next}"));
        client.run("EXEC") != Value::NullArray
    };
    let address = server.redis_address();
    let successes: usize = thread::scope(|scope| {
        let racer = || {
            let mut client = Client::connect(address);
            (0..100).filter(|_| increment(&mut client)).count()
        };
        [(); 4].map(|()| scope.spawn(racer)).map(|it| it.join().unwrap()).iter().sum()
    });
    assert!((100..400).contains(&successes), "{successes}");
    assert_eq!(number(&Client::of(&server).run("GET n")), successes as i64);
}

#[test]
fn flushes_and_swaps_are_durable_and_outlast_the_supply_of_spaces() {
    let server = Server::start_redis("auto", "");
    let (mut client, mut other, is_done) =
        (Client::of(&server), Client::of(&server), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            assert_eq!(other.run("SELECT 2"), "OK");
            for count in (1..).take_while(|_| !is_done.load(Relaxed)) {
                assert_eq!(other.run("INCR steady"), Value::Integer(count));
            }
        });
        let rounds = (0..300).map(|round| {
            [format!("SET {round} x"), "DBSIZE".into(), "FLUSHDB".into()]
                .map(|it| client.run(&it).to_string())
        });
        let rounds: Vec<_> = rounds.collect();
        is_done.store(true, Relaxed);
        assert_eq!(rounds, vec![["OK", "1", "OK"]; 300]);
    });
    for line in
        ["MULTI", "SET gone 1", "FLUSHDB", "SET kept 1", "SWAPDB 0 1", "KEYS *", "SET new 1"]
    {
        client.run(line);
    }
    assert_eq!(client.run("EXEC"), "[OK, OK, OK, OK, [], OK]");
    let server = server.crash_and_restart();
    let mut client = Client::of(&server);
    for (db, keys) in [(0, "[new]"), (1, "[kept]"), (2, "[steady]")] {
        client.run(&format!("SELECT {db}"));
        assert_eq!(client.run("KEYS *"), keys);
    }
}

#[test]
fn each_expired_key_is_announced_once_whether_or_not_it_is_read() {
    let server = Server::start_redis("auto", "notify-keyspace-events = 'Ex'");
    let (mut client, mut subscriber) = (Client::of(&server), Client::of(&server));
    subscriber.run("SUBSCRIBE __keyevent@0__:expired end");
    subscriber.read();
    let mut keys: Vec<_> = (0..2000).map(|key| key.to_string()).collect();
    let mut lines: Vec<_> = keys.iter().map(|key| format!("SET {key} x PX 300")).collect();
    lines.extend([format!("RPUSH paged {}", "x".repeat(50_000)), "PEXPIRE paged 300".into()]);
    keys.push("paged".into());
    client.write(&pipeline(&lines));
    lines.iter().for_each(|_| drop(client.read()));
    while client.run("EXISTS 1999 1998 1997") != "0" {}

    let mut announced: Vec<_> =
        keys.iter().map(|_| subscriber.read().items()[2].to_string()).collect();
    announced.sort();
    keys.sort();
    assert_eq!(announced, keys);
    assert_eq!(client.run("DBSIZE"), "0");
    client.await_info("storage_used", "0");
    client.run("PUBLISH end now");
    assert_eq!(subscriber.read(), "[message, end, now]");
}

#[test]
fn a_scan_meets_every_lasting_key_while_others_come_and_go() {
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    // Half share a tag, and so a partition.
    let mut keys: Vec<_> = (0..600).map(|n| format!("{}lasting{n}", ["", "{t}"][n % 2])).collect();
    client.run(&format!("MSET {} x", keys.join(" x ")));
    let (mut cursor, mut met) = (0, Vec::new());
    for step in 0.. {
        client.run(&format!("SET {{t}}passing{step} x"));
        client.run(&format!("DEL {{t}}passing{}", step / 2));
        let reply = client.run(&format!("SCAN {cursor} COUNT 7 MATCH *lasting*"));
        met.extend(reply.items()[1].items().iter().map(Value::to_string));
        cursor = number(&reply.items()[0]);
        if cursor == 0 {
            break;
        }
    }
    met.sort();
    keys.sort();
    assert_eq!(met, keys);
}
