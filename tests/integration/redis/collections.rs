//! Collections that span many pages, and commands whose replies are not fixed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::client::{Client, Value};
use crate::common::Server;

const SIZE: usize = 3000;

/// The commands for one type.
struct Family {
    add: &'static str,
    remove: &'static str,
    scan: &'static str,
    random: &'static str,
    with_values: Option<&'static str>,
}

const HASH: Family = Family {
    add: "HSET",
    remove: "HDEL",
    scan: "HSCAN",
    random: "HRANDFIELD",
    with_values: Some("WITHVALUES"),
};
const SET: Family =
    Family { add: "SADD", remove: "SREM", scan: "SSCAN", random: "SRANDMEMBER", with_values: None };
const SORTED_SET: Family = Family {
    add: "ZADD",
    remove: "ZREM",
    scan: "ZSCAN",
    random: "ZRANDMEMBER",
    with_values: Some("WITHSCORES"),
};

/// A member, long enough that a few hundred fill several pages. Its value or score is `number`.
fn name(number: usize) -> String {
    format!("m{number:060}")
}

fn number(name: &Value) -> usize {
    name.to_string().strip_prefix('m').unwrap().parse().unwrap()
}

impl Family {
    fn fill(&self, client: &mut Client, key: &str, numbers: Range<usize>) {
        let entry = |number| match self.add {
            "HSET" => format!(" {} {number}", name(number)),
            "ZADD" => format!(" {number} {}", name(number)),
            _ => format!(" {}", name(number)),
        };
        let entries: String = numbers.clone().map(entry).collect();
        let added = client.run(&format!("{} {key}{entries}", self.add));
        assert_eq!(added, Value::Integer(numbers.len() as i64));
    }

    fn drain(&self, client: &mut Client, key: &str, numbers: Range<usize>) {
        let names: String = numbers.clone().map(|number| format!(" {}", name(number))).collect();
        let removed = client.run(&format!("{} {key}{names}", self.remove));
        assert_eq!(removed, Value::Integer(numbers.len() as i64));
    }

    /// The members in a flat array, whose values are checked if the type has them.
    fn numbers(&self, entries: &Value) -> Vec<usize> {
        let check = |entry: &[Value]| {
            let number = number(&entry[0]);
            assert!(entry[1..].iter().all(|value| *value == number.to_string().as_str()));
            number
        };
        entries.items().chunks(1 + usize::from(self.with_values.is_some())).map(check).collect()
    }

    fn pick(&self, client: &mut Client, key: &str, count: i64) -> Vec<usize> {
        let command = format!("{} {key} {count} {}", self.random, self.with_values.unwrap_or(""));
        self.numbers(&client.run(command.trim_end()))
    }
}

#[test]
fn picks_with_a_positive_count_are_distinct_and_vary() {
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    for family in [HASH, SET, SORTED_SET] {
        let key = family.add;
        family.fill(&mut client, key, 0..SIZE);
        for count in [1, 7, SIZE / 2, SIZE - 1, SIZE, SIZE + 1] {
            let picks = family.pick(&mut client, key, count as i64);
            assert_eq!(picks.len(), count.min(SIZE));
            assert_eq!(BTreeSet::from_iter(&picks).len(), picks.len());
        }
        // The odds that fair halves miss a member 40 times are under one in 100 million.
        let halves = (0..40).flat_map(|_| family.pick(&mut client, key, SIZE as i64 / 2));
        assert_eq!(BTreeSet::from_iter(halves), BTreeSet::from_iter(0..SIZE));
    }
}

#[test]
fn picks_are_fair_however_pages_are_filled() {
    const KEPT: usize = 300;
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    for family in [HASH, SET, SORTED_SET] {
        let key = family.add;
        family.fill(&mut client, key, 0..SIZE);
        family.drain(&mut client, key, KEPT..SIZE);
        let mut tally = BTreeMap::<usize, usize>::new();
        for pick in family.pick(&mut client, key, -100 * KEPT as i64) {
            *tally.entry(pick).or_default() += 1;
        }
        assert!(tally.keys().copied().eq(0..KEPT));
        // Chi-squared, whose mean here is 299 with a deviation of 24.
        let misfit: usize = tally.values().map(|count| count.abs_diff(100).pow(2)).sum();
        assert!(misfit / 100 < 480, "{key}: {tally:?}");
    }
}

#[test]
fn too_many_picks_are_refused() {
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    for family in [HASH, SET, SORTED_SET] {
        let key = family.add;
        family.fill(&mut client, key, 0..3);
        for count in [-10_000_001, -i64::MAX] {
            assert_eq!(
                client.run(&format!("{} {key} {count}", family.random)),
                "-ERR value is out of range, at most 10000000 can be picked at random"
            );
        }
        assert_eq!(family.pick(&mut client, key, i64::MAX / 2).len(), 3);
    }
}

#[test]
fn spop_gives_each_member_once() {
    let mut server = Server::start_redis("auto", "");
    SET.fill(&mut Client::of(&server), "key", 0..SIZE);
    let mut popped = Vec::new();
    for count in [1, 10, SIZE / 2, SIZE] {
        let mut client = Client::of(&server);
        popped.push(number(&client.run("SPOP key")));
        popped.extend(SET.numbers(&client.run(&format!("SPOP key {count}"))));
        assert_eq!(client.run("SCARD key"), Value::Integer((SIZE - popped.len()) as i64));
        server = server.crash_and_restart();
    }
    popped.sort_unstable();
    assert_eq!(popped, Vec::from_iter(0..SIZE));
    assert_eq!(Client::of(&server).run("EXISTS key"), "0");
}

#[test]
fn a_scan_gives_every_lasting_member_while_others_come_and_go() {
    const LASTING: usize = 600;
    const BURST: usize = 400;
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    let burst = |step| LASTING + step * BURST..LASTING + (step + 1) * BURST;
    for family in [HASH, SET, SORTED_SET] {
        let key = family.add;
        family.fill(&mut client, key, 0..LASTING);
        let (mut cursor, mut seen, mut steps) = ("0".to_owned(), BTreeSet::new(), 0);
        while steps == 0 || cursor != "0" {
            let reply = client.run(&format!("{} {key} {cursor} COUNT 25", family.scan));
            cursor = reply.items()[0].to_string();
            assert!(cursor.parse::<i64>().is_ok());
            seen.extend(family.numbers(&reply.items()[1]));
            // It grows for eight steps and shrinks for eight, again and again.
            match steps % 16 {
                step @ ..8 => family.fill(&mut client, key, burst(step)),
                step => family.drain(&mut client, key, burst(step - 8)),
            }
            steps += 1;
        }
        assert!(steps > 16, "{key} took only {steps} steps");
        assert!(seen.range(..LASTING).copied().eq(0..LASTING), "{key}");
    }
}

#[test]
fn a_store_may_overwrite_its_own_source() {
    let mut server = Server::start_redis("auto", "");
    for (command, kept) in [
        ("SUNIONSTORE key key other", 0..SIZE + 1000),
        ("SINTERSTORE key other key", 1000..SIZE),
        ("SDIFFSTORE key key other", 0..1000),
        ("ZRANGESTORE key key (999 +inf BYSCORE LIMIT 500 1000", 1500..2500),
        ("ZUNIONSTORE key 2 key other AGGREGATE MAX", 0..SIZE + 1000),
        ("ZINTERSTORE key 2 key other WEIGHTS 2 -1", 1000..SIZE),
        ("ZDIFFSTORE key 2 other key", SIZE..SIZE + 1000),
    ] {
        let family = if command.starts_with('S') { SET } else { SORTED_SET };
        let mut client = Client::of(&server);
        client.run("DEL key other");
        family.fill(&mut client, "key", 0..SIZE);
        family.fill(&mut client, "other", 1000..SIZE + 1000);
        assert_eq!(client.run(command), Value::Integer(kept.len() as i64), "{command}");

        server = server.crash_and_restart();
        let mut stored = family.pick(&mut Client::of(&server), "key", 1_000_000);
        stored.sort_unstable();
        assert_eq!(stored, Vec::from_iter(kept), "{command}");
    }
}

/// There are more separate matches than LREM removes in one round.
#[test]
fn lrem_removes_scattered_elements_from_either_end() {
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    let element = |index: usize| if index % 3 == 1 { index.to_string() } else { "x".to_owned() };
    let elements: Vec<_> = (0..30_000).map(element).collect();
    for (count, cleared) in [(0, 0..30_000), (18_000, 0..27_000), (-18_000, 3000..30_000)] {
        client.run("DEL key");
        client.run(&format!("RPUSH key {}", elements.join(" ")));
        let removed = client.run(&format!("LREM key {count} x"));
        assert_eq!(removed, Value::Integer(cleared.len() as i64 / 3 * 2));

        let kept = (0..30_000).filter(|index| index % 3 == 1 || !cleared.contains(index));
        let kept = kept.map(|index| Value::Bulk(element(index).into()));
        assert!(client.run("LRANGE key 0 -1") == Value::Array(kept.collect()), "count {count}");
    }
}
