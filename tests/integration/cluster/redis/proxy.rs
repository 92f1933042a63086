//! `redis-mode = "proxy"`, and both spread modes during a rebalance.

use super::*;

#[test]
fn any_node_serves_every_key() {
    let cluster = three_nodes(&[PROXY]);
    let (mut client, mut other) = (cluster.client(0, PROXY), cluster.client(1, PROXY));
    let far = cluster.key_on(2, PROXY);
    let mut keys = key_of_each_partition()[..600].to_vec();
    let steps = |key| [format!("SET {key} {key}"), format!("APPEND {key} !"), format!("GET {key}")];
    for (key, replies) in keys.iter().zip(client.pipeline(keys.iter().flat_map(steps)).chunks(3)) {
        assert_eq!(replies, ["OK", &(key.len() + 1).to_string(), &format!("{key}!")]);
    }

    let values: Vec<_> = keys.iter().map(|key| format!("{key}!")).collect();
    let mget = other.run(&format!("MGET none {}", keys.join(" ")));
    assert_eq!(mget, &*format!("[nil, {}]", values.join(", ")));
    assert_eq!(other.run(&format!("EXISTS none {0} {0}", keys.join(" "))), "1200");
    assert_eq!(other.run("DBSIZE"), "600");
    keys.sort();
    assert_eq!(sorted(other.run("KEYS *").items()), keys);
    assert_eq!(other.scan("COUNT 7"), keys);
    assert_eq!(other.scan(&format!("COUNT 1000 MATCH {}", keys[9])), [&*keys[9]]);
    assert!(keys.contains(&other.run("RANDOMKEY").to_string()));
    assert_eq!(other.run("MSET a 1 b 2"), CROSS_SLOT);
    assert_eq!(other.run("DEL a b"), CROSS_SLOT);
    assert_eq!(other.transact(&["SET a 1", "SET b 2"]), CROSS_SLOT);
    assert_eq!(other.run("FLUSHDB"), "OK");
    assert_eq!(client.run("SCAN 0"), "[0, []]");

    let (watch, increment) = (format!("WATCH {far}"), format!("INCR {far}"));
    assert_eq!(client.run(&watch), "OK");
    assert_eq!(client.transact(&[&increment, &format!("SET {{{far}}}2 x")]), "[1, OK]");
    assert_eq!(client.run(&watch), "OK");
    assert_eq!(other.run(&increment), "2");
    assert_eq!(client.transact(&[&increment]), "nil");

    let sha = client.run("SCRIPT LOAD return(redis.call('incr',ARGV[1]))");
    assert_eq!(other.run(&format!("EVALSHA {sha} 1 {far} {far}")), "3");
    assert_eq!(other.run(&format!("EVALSHA {sha} 0 {far}")), "4");

    client.send(&format!("BLPOP {{{far}}}list 0"));
    cluster.client(2, PROXY).await_info("blocked_clients", "1");
    assert_eq!(other.run(&format!("RPUSH {{{far}}}list x")), "1");
    assert_eq!(client.read(), &*format!("[{{{far}}}list, x]"));
}

/// Increments each key through one node, and after a MOVED, where that says.
fn increment_all(first: SocketAddr, keys: &[String], expected: i64) {
    let mut pending = BTreeMap::from([(first, keys.iter().collect::<Vec<_>>())]);
    while let Some((address, keys)) = pending.pop_first() {
        let replies = Client::connect(address).pipeline(keys.iter().map(|it| format!("INCR {it}")));
        for (key, reply) in keys.into_iter().zip(replies) {
            match reply.to_string().strip_prefix(&format!("-MOVED {} ", slot_of(key))) {
                Some(master) => pending.entry(master.parse().unwrap()).or_default().push(key),
                None => assert_eq!(reply, Value::Integer(expected), "{key}"),
            }
        }
    }
}

#[test]
fn every_partition_is_served_through_one_node_during_a_rebalance() {
    let mut cluster = three_nodes(&[PROXY, CLUSTER]);
    let (keys, addresses) =
        (key_of_each_partition(), [PROXY, CLUSTER].map(|it| cluster.redis(0, it)));
    let round = |count| {
        addresses.iter().for_each(|address| increment_all(*address, &keys, count));
        let mut client = Client::connect(addresses[0]);
        assert_eq!(client.run("DBSIZE"), "4096");
        assert_eq!(client.scan("COUNT 500").len(), 4096);
    };
    round(1);
    let mut count = 1;
    std::thread::scope(|scope| {
        let growing = scope.spawn(|| {
            cluster.join();
            cluster.settle();
        });
        while !growing.is_finished() {
            count += 1;
            round(count);
        }
    });
    round(count + 1);
    assert_eq!(cluster.client(3, CLUSTER).run("DBSIZE"), "1024");
}
