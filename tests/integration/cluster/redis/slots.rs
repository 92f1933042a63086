//! `redis-mode = "cluster"`.

use super::*;
use crate::common::{ONE_FILE, REDIS, Server};

#[test]
fn a_lone_node_is_a_cluster_of_one() {
    let server = Server::start_redis("auto", "redis-mode = 'cluster'");
    let (mut client, port) = (Client::of(&server), server.redis_address().port());
    let id = client.run("CLUSTER MYID").to_string();
    assert_eq!(id.len(), 40);
    assert_eq!(
        client.run("CLUSTER SLOTS"),
        &*format!("[[0, 16383, [127.0.0.1, {port}, {id}, []]]]")
    );
    let line = format!("{id} 127.0.0.1:{port}@0 myself,master - 0 0 0 connected 0-16383\n");
    assert_eq!(client.run("CLUSTER NODES"), &*line);
    assert_eq!(client.info("cluster_enabled").unwrap(), "1");
    // Those that Redis has too are its replies.
    for (request, reply) in [
        ("CLUSTER KEYSLOT a{foo}", "12182"),
        ("MSET {foo}1 1 {foo}2 2", "OK"),
        ("MSET a 1 b 2", CROSS_SLOT),
        ("MGET a b", CROSS_SLOT),
        ("EVAL return(1) 2 a b", CROSS_SLOT),
        ("EVAL redis.call('set',KEYS[1],1)redis.pcall('set','b',1) 1 a", CROSS_SLOT),
        ("EVAL redis.call('set','a',1)redis.call('set','b',1) 0", CROSS_SLOT),
        ("EVAL return(redis.call('get','{foo}2')) 1 {foo}1", "2"),
        ("EVAL return(redis.call('flushall')) 0", CROSS_SLOT),
        ("DBSIZE", "2"),
        ("CLUSTER COUNTKEYSINSLOT 12182", "2"),
        ("CLUSTER COUNTKEYSINSLOT 12183", "0"),
        ("CLUSTER COUNTKEYSINSLOT 16384", "-ERR Invalid slot"),
        ("CLUSTER GETKEYSINSLOT 1 -1", "-ERR Invalid slot or number of keys"),
        ("SELECT 0", "OK"),
        ("SELECT 1", "-ERR SELECT is not allowed in cluster mode"),
        ("MOVE a 1", "-ERR MOVE is not allowed in cluster mode"),
        ("SWAPDB 0 1", "-ERR SWAPDB is not allowed in cluster mode"),
        ("COPY {foo}1 {foo}3 DB 1", "-ERR DB index is out of range"),
        ("SCAN x", "-ERR invalid cursor"),
        ("FLUSHALL soon", "-ERR syntax error"),
        ("READONLY", "OK"),
    ] {
        assert_eq!(client.run(request), reply, "{request}");
    }
    assert_eq!(sorted(client.run("CLUSTER GETKEYSINSLOT 12182 9").items()), ["{foo}1", "{foo}2"]);
    assert_eq!(client.transact(&["SET a 1", "SET b 1"]), CROSS_SLOT);
    assert_eq!(client.transact(&["INCR {foo}1", "DEL {foo}2", "DBSIZE"]), "[2, 1, 1]");

    // Its pages are not keys, and go with it.
    assert_eq!(client.run("SETRANGE large 3000000 x"), "3000001");
    assert_eq!(client.run("DBSIZE"), "2");
    assert_eq!(client.run("FLUSHALL"), "OK");
    let server = server.crash_and_restart();
    assert_eq!(Client::of(&server).run("KEYS *"), "[]");
    Client::of(&server).await_info("storage_used", "0");
}

#[test]
fn other_databases_keep_a_namespace_standalone() {
    let Server { process, node } = Server::start_redis("auto", "");
    let mut client = Client::connect(process.redis["test"]);
    assert_eq!(client.run("CLUSTER SLOTS"), "-ERR This instance has cluster support disabled");
    assert_eq!(client.pipeline(["SELECT 1", "SET a 1"]), ["OK", "OK"]);
    process.kill();
    node.configure("", &format!("{ONE_FILE}{REDIS}redis-mode = 'cluster'"));
    let log = node.try_start(&[]).err().unwrap();
    assert!(log.contains("keys outside database 0"), "{log}");
}

/// The master of each slot, by one node's CLUSTER SLOTS.
fn masters(client: &mut Client) -> Vec<String> {
    let mut masters = Vec::new();
    for run in client.run("CLUSTER SLOTS").items() {
        let [Value::Integer(first), Value::Integer(last), master] = run.items() else {
            panic!("{run}")
        };
        assert_eq!(masters.len(), *first as usize);
        masters.resize(*last as usize + 1, format!("{}:{}", master.items()[0], master.items()[1]));
    }
    assert_eq!(masters.len(), 16384);
    masters
}

#[test]
fn each_node_serves_and_lists_only_its_own_slots() {
    let mut cluster = three_nodes(&[CLUSTER]);
    let (keys, owners) = (key_of_each_partition(), masters(&mut cluster.client(0, CLUSTER)));
    let mut held = Vec::new();
    for number in 0..3 {
        let (mut client, mut own) = (cluster.client(number, CLUSTER), Vec::new());
        for (key, reply) in
            keys.iter().zip(client.pipeline(keys.iter().map(|it| format!("INCR {it}"))))
        {
            let (slot, owner) = (slot_of(key), &owners[usize::from(slot_of(key))]);
            match cluster.node_at(owner, CLUSTER) == Some(number) {
                true => own.push((reply == "1").then(|| key.clone()).unwrap()),
                false => assert_eq!(reply, &*format!("-MOVED {slot} {owner}")),
            }
        }
        own.sort();
        held.push(own);
    }
    for (number, own) in held.iter().enumerate() {
        let mut client = cluster.client(number, CLUSTER);
        assert_eq!(client.run("DBSIZE"), Value::Integer(own.len() as i64));
        assert_eq!(&sorted(client.run("KEYS *").items()), own);
        assert_eq!(&client.scan("COUNT 100"), own);
        assert!(own.contains(&client.run("RANDOMKEY").to_string()));
    }

    let (mut client, foreign) = (cluster.client(0, CLUSTER), &held[1][0]);
    let moved = format!("-MOVED {} {}", slot_of(foreign), cluster.redis(1, CLUSTER));
    assert_eq!(client.run(&format!("EVAL return(redis.call('get','{foreign}')) 0")), &*moved);
    assert_eq!(client.run(&format!("SPUBLISH {foreign} hello")), &*moved);
    assert_eq!(client.run(&format!("CLUSTER COUNTKEYSINSLOT {}", slot_of(foreign))), "0");
    let replies = client.pipeline(["MULTI", &format!("GET {foreign}"), "EXEC"]);
    assert_eq!(
        replies[1..],
        [&*moved, "-EXECABORT Transaction discarded because of previous errors."]
    );
    assert_eq!(client.run("WAIT 1 0"), "1");

    // The replicas have a flush once it is answered.
    assert_eq!(client.run("FLUSHALL"), "OK");
    cluster.kill(0);
    let mut survivors = [1, 2].map(|number| cluster.client(number, CLUSTER));
    for client in &mut survivors {
        eventually(|| {
            let is_dead = |it: &String| cluster.node_at(it, CLUSTER).is_none();
            if masters(client).iter().any(is_dead) { Err("no failover".into()) } else { Ok(()) }
        });
    }
    for (client, own) in survivors.iter_mut().zip(&held[1..]) {
        assert_eq!(&sorted(client.insist("KEYS *").items()), own);
        assert_eq!(client.run("CLUSTER NODES").to_string().matches("master,fail").count(), 1);
    }
}

#[test]
fn waiters_and_shard_subscribers_are_sent_after_their_slot() {
    let mut cluster = three_nodes(&[CLUSTER]);
    let key = cluster.key_on(0, CLUSTER);
    let [mut waiter, mut subscriber, mut other] = [(); 3].map(|()| cluster.client(0, CLUSTER));
    waiter.send(&format!("BLPOP {key} 0"));
    other.await_info("blocked_clients", "1");
    subscriber.run(&format!("SSUBSCRIBE {key}"));
    assert_eq!(other.run(&format!("SPUBLISH {key} hello")), "1");
    assert_eq!(subscriber.read(), &*format!("[smessage, {key}, hello]"));

    cluster.stop(0);
    assert!(waiter.read().to_string().starts_with(&format!("-MOVED {} ", slot_of(&key))));
    assert_eq!(subscriber.read(), &*format!("[sunsubscribe, {key}, 0]"));
}
