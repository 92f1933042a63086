//! `redis-mode = "standalone"`.

use super::*;

#[test]
fn any_node_serves_every_command_and_tells_its_role() {
    let mut settings = settings(&[STANDALONE]);
    settings.namespaces += "requirepass = 'sesame'\n";
    let cluster = Cluster::new(3, &settings).started();
    let log_in = |number| {
        let mut client = cluster.client(number, STANDALONE);
        assert!(client.run("GET a").to_string().starts_with("-NOAUTH"));
        assert_eq!(client.run("AUTH sesame"), "OK");
        client
    };
    let master = (0..3).find(|it| log_in(*it).run("ROLE").items()[0] == "master").unwrap();
    let (address, others) = (cluster.redis(master, STANDALONE), cluster.others(master));
    let [mut direct, mut client, mut other] = [master, others[0], others[1]].map(log_in);
    assert_eq!(
        client.run("ROLE"),
        &*format!("[slave, {}, {}, connected, 0]", address.ip(), address.port())
    );
    assert_eq!(client.info("role").unwrap(), "slave");
    assert_eq!(direct.info("connected_slaves").unwrap(), "1");
    assert_eq!(client.run("SENTINEL sentinels standalone").items().len(), 2);
    assert_eq!(client.run("SENTINEL replicas standalone").items().len(), 1);
    assert_eq!(client.run("SENTINEL get-master-addr-by-name other"), "nil");

    assert_eq!(
        client.pipeline(["MSET a 1 b 2", "INCR a", "WAIT 1 0", "DBSIZE"]),
        ["OK", "2", "1", "2"]
    );
    assert_eq!(client.transact(&["INCR a", "SELECT 3", "HSET h f v"]), "[3, OK, 1]");
    client.run("HELLO 3");
    assert!(matches!(client.run("HGETALL h"), Value::Map(_)));
    assert_eq!(client.run("SELECT 0"), "OK");
    assert!(client.transact(&["INCR a", "SUBSCRIBE news"]).to_string().starts_with("-EXECABORT"));
    let sha = other.run("SCRIPT LOAD return(redis.call('mget','a','b'))");
    assert_eq!(client.run(&format!("EVALSHA {sha} 0")), "[3, 2]");
    assert_eq!(client.pipeline(["WATCH a", "WATCH b"]), ["OK", "OK"]);
    assert_eq!(direct.run("INCR a"), "4");
    assert_eq!(client.transact(&["INCR b"]), "nil");

    // More than one call or one message between nodes holds.
    assert_eq!(client.call(&[&b"SET"[..], b"large", &vec![b'x'; 3 << 20]]), "OK");
    let values = other.pipeline(["GET large"; 5]);
    assert!(values.iter().all(|it| *it == Value::Bulk(vec![b'x'; 3 << 20])));

    assert_eq!(client.run("BLPOP list 0.01"), "nil");
    let id = client.run("CLIENT ID");
    client.send("BLPOP list 0");
    direct.await_info("blocked_clients", "1");
    let mut neighbour = log_in(others[0]);
    eventually(|| {
        (neighbour.run(&format!("CLIENT UNBLOCK {id} ERROR")) == "1")
            .then_some(())
            .ok_or(String::new())
    });
    assert_eq!(client.read(), "-UNBLOCKED client unblocked via CLIENT UNBLOCK");
    client.send("BLPOP list 0");
    direct.await_info("blocked_clients", "1");
    drop(client);
    direct.await_info("blocked_clients", "0");
    assert_eq!(other.pipeline(["RPUSH list x", "LLEN list"]), ["1", "1"]);
}

#[test]
fn a_failover_keeps_databases_and_connections_and_breaks_watches() {
    let mut cluster = three_nodes(&[STANDALONE]);
    let master = cluster.master();
    let (old, others) = (cluster.redis(master, STANDALONE), cluster.others(master));
    let connect = || others.iter().map(|it| cluster.client(*it, STANDALONE)).collect::<Vec<_>>();
    let [mut clients, mut watchers, mut sentinels] = [(); 3].map(|()| connect());
    let setup = ["SET gone 1", "FLUSHDB", "SET swapped 1", "SWAPDB 0 5", "SET kept 1"];
    assert_eq!(clients[0].pipeline(setup), ["OK"; 5]);
    watchers.iter_mut().for_each(|it| assert_eq!(it.run("WATCH kept"), "OK"));
    sentinels.iter_mut().for_each(|it| drop(it.run("SUBSCRIBE +switch-master")));
    let mut waiter = cluster.client(others[0], STANDALONE);
    waiter.send("BLPOP list 0");
    cluster.client(master, STANDALONE).await_info("blocked_clients", "1");

    cluster.kill(master);
    // For all that its node knows, it has popped.
    assert_eq!(waiter.try_read(), None);
    for client in &mut clients {
        assert_eq!(client.insist("KEYS *"), "[kept]");
        assert_eq!(client.pipeline(["SELECT 5", "KEYS *", "SELECT 0"]), ["OK", "[swapped]", "OK"]);
    }
    watchers.iter_mut().for_each(|it| assert_eq!(it.transact(&["INCR kept"]), "nil"));
    let new = cluster.redis(cluster.master(), STANDALONE);
    let switch = format!("standalone {} {} {} {}", old.ip(), old.port(), new.ip(), new.port());
    for sentinel in &mut sentinels {
        assert_eq!(sentinel.read(), &*format!("[message, +switch-master, {switch}]"));
    }

    // The old master must not go by the table of databases that it last had.
    assert_eq!(clients[0].pipeline(["FLUSHALL", "SET later 1"]), ["OK", "OK"]);
    cluster.restart(master);
    cluster.settle();
    let mut client = cluster.client(master, STANDALONE);
    if cluster.master() != master {
        cluster.stop(cluster.master());
    }
    assert_eq!(client.insist("KEYS *"), "[later]");
}

#[test]
fn a_handover_answers_every_request_and_moves_waiters() {
    let mut cluster = three_nodes(&[STANDALONE]);
    let master = cluster.master();
    let others = cluster.others(master);
    let mut waiters: Vec<_> = others.iter().map(|it| cluster.client(*it, STANDALONE)).collect();
    waiters.iter_mut().for_each(|it| it.send("BLPOP list 0"));
    cluster.client(master, STANDALONE).await_info("blocked_clients", "2");
    let mut clients: Vec<_> = others.iter().map(|it| cluster.client(*it, STANDALONE)).collect();
    std::thread::scope(|scope| {
        let (stopping, mut count) = (scope.spawn(|| cluster.stop(master)), 0);
        while !stopping.is_finished() {
            for reply in clients.iter_mut().flat_map(|it| it.pipeline(["INCR count"; 3])) {
                count += 1;
                assert_eq!(reply, Value::Integer(count));
            }
        }
    });
    cluster.client(cluster.master(), STANDALONE).await_info("blocked_clients", "2");
    assert_eq!(clients[0].run("RPUSH list a b c"), "3");
    let popped: Vec<_> = waiters.iter_mut().map(|it| it.read().items()[1].clone()).collect();
    assert_eq!(sorted(&popped), ["a", "b"]);
    assert_eq!(clients[1].run("LRANGE list 0 -1"), "[c]");
}

#[test]
fn a_master_that_is_cut_off_serves_nothing_stale() {
    let cluster = Cluster::new(3, &settings(&[STANDALONE])).with_relays().started();
    let master = cluster.master();
    let [mut stranded, mut watcher, mut waiter] =
        [(); 3].map(|()| cluster.client(master, STANDALONE));
    assert_eq!(stranded.run("SET key old"), "OK");
    assert_eq!(watcher.run("WATCH key"), "OK");
    waiter.send("BLPOP list 0");
    stranded.await_info("blocked_clients", "1");

    cluster.isolate(master);
    let mut client = cluster.client(cluster.others(master)[0], STANDALONE);
    assert_eq!(client.insist("GET key"), "old");
    assert_eq!(client.insist("SET key new"), "OK");
    let down = "-CLUSTERDOWN The cluster is down";
    assert_eq!(stranded.pipeline(["GET key", "DBSIZE", "SCAN 0", "SET other 1"]), [down; 4]);
    assert_eq!(waiter.read(), down);

    cluster.heal();
    cluster.settle();
    assert_eq!(stranded.insist("MGET key other"), "[new, nil]");
    assert_eq!(watcher.transact(&["SET key lost"]), "nil");
}

#[test]
fn too_few_copies_refuse_writes() {
    let mut settings = settings(&[STANDALONE]);
    settings.namespaces += "replication-factor = 3\nmin-in-sync = 3\n";
    let mut cluster = Cluster::new(3, &settings).started();
    let master = cluster.master();
    let others = cluster.others(master);
    cluster.stop(others[0]);
    let mut client = cluster.client(others[1], STANDALONE);
    eventually(|| (client.run("WAIT 2 0") == "1").then_some(()).ok_or("still in sync".into()));
    assert!(client.insist("SET key 1").to_string().starts_with("-NOREPLICAS"));
    assert_eq!(client.run("GET key"), "nil");
}
