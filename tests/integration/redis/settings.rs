//! CONFIG, reloads, and what the server says about itself.

use super::client::Client;
use crate::common::{REDIS, Server};

#[test]
fn config_set_is_all_or_nothing_and_refuses_what_would_mislead() {
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    assert_eq!(client.run("CONFIG SET lua-time-limit 7 hash-max-ziplist-value 1kb"), "OK");
    for change in [
        "maxmemory 1gb",
        "maxmemory-policy allkeys-lru",
        "appendfsync no",
        "timeout 60",
        "min-replicas-to-write 1",
        "client-query-buffer-limit 1",
        "notify-keyspace-events Q",
        "hz fast",
        "dir /",
        "lua-time-limit 9",
    ] {
        let reply = client.run(&format!("CONFIG SET busy-reply-threshold 8 {change}")).to_string();
        assert!(
            reply.starts_with("-ERR") && reply.contains(change.split(' ').next().unwrap()),
            "{reply}"
        );
    }
    assert_eq!(
        client.run("CONFIG GET BUSY-* appendfsync hash-max-listpack-value"),
        "[busy-reply-threshold, 7, appendfsync, always, hash-max-listpack-value, 1024]"
    );
    for pair in client.run("CONFIG GET *").items().chunks(2) {
        let [name, value] = [&pair[0], &pair[1]].map(ToString::to_string);
        assert_eq!(client.call(&["CONFIG", "SET", &name, &value]), "OK", "{name}");
    }
}

#[test]
fn a_reload_changes_only_what_the_file_changed_and_can_add_a_namespace() {
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    client.run("CONFIG SET notify-keyspace-events Ex slowlog-max-len 1");
    let added = |address| {
        format!(
            "{REDIS}slowlog-max-len = 2\n[namespace.new]\nfiles = 'new'\nfilesize = '1GiB'\n\
             redis = '{address}'"
        )
    };
    let refusal = server.reload_with(&added(server.redis_address().to_string())).unwrap_err();
    assert!(refusal.contains("cannot listen") && !server.node.path("new").exists(), "{refusal}");
    server.reload_with(&added("127.0.0.1:0".into())).unwrap();
    assert_eq!(
        client.run("CONFIG GET notify-* slowlog-max-len"),
        "[notify-keyspace-events, xE, slowlog-max-len, 2]"
    );

    let line: serde_json::Value = server.process.await_log("serving Redis").parse().unwrap();
    let mut other = Client::connect(line["address"].as_str().unwrap().parse().unwrap());
    assert_eq!([other.run("SET a 1"), client.run("GET a"), other.run("GET a")], ["OK", "nil", "1"]);
    let refusal = server.reload_with(&added("127.0.0.2:0".into())).unwrap_err();
    assert!(refusal.contains("only a restart"), "{refusal}");
    assert!(server.process.stop().0.success());
}

#[test]
fn info_adds_up_every_workers_counts_since_the_last_reset() {
    let server = Server::start_redis("auto", "");
    let mut clients = [Client::of(&server), Client::of(&server)];
    clients[0].run("GET before");
    clients[0].run("CONFIG RESETSTAT");
    for client in &mut clients {
        for request in ["SET a x EX 1000", "SET b x", "GET a", "GET c", "GET", "LPUSH a 1"] {
            client.run(request);
        }
    }
    let mut info = |field| clients[0].info(field).unwrap();
    let (get, push) = (info("cmdstat_get"), info("cmdstat_lpush"));
    assert!(
        get.starts_with("calls=4,") && get.ends_with("rejected_calls=2,failed_calls=0"),
        "{get}"
    );
    assert!(push.ends_with("rejected_calls=0,failed_calls=2"), "{push}");
    assert_eq!(
        ["keyspace_hits", "keyspace_misses", "errorstat_WRONGTYPE", "total_error_replies", "db0"]
            .map(info),
        ["2", "2", "count=2", "4", "keys=2,expires=1,avg_ttl=0"]
    );
}

#[test]
fn the_slow_log_keeps_the_latest_commands_cut_short() {
    let server = Server::start_redis("auto", "slowlog-log-slower-than = 0\nslowlog-max-len = 2");
    let mut client = Client::of(&server);
    client.run("PING");
    client.run(&format!("DEL{}", " k".repeat(40)));
    client.run(&format!("ECHO {}", "x".repeat(130)));
    let log = client.run("SLOWLOG GET");
    let requests: Vec<_> = log.items().iter().map(|entry| entry.items()[3].to_string()).collect();
    let echo = format!("[ECHO, {}... (2 more bytes)]", "x".repeat(128));
    assert_eq!(requests, [echo, format!("[DEL, {}... (10 more arguments)]", "k, ".repeat(30))]);
}

#[test]
fn command_finds_keys() {
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    for (request, keys) in [
        ("MSET a 1 b 2", "[a, b]"),
        ("BLPOP a b 0", "[a, b]"),
        ("ZUNIONSTORE d 2 a b WEIGHTS 1 2", "[d, a, b]"),
        ("SORT a GET store LIMIT 0 1 STORE d", "[a, d]"),
        ("OBJECT ENCODING a", "[a]"),
        ("EVAL x 0", "[]"),
        ("ZUNION 9 a", "-ERR Invalid arguments specified for command"),
        ("PING", "-ERR The command has no key arguments"),
    ] {
        assert_eq!(client.run(&format!("COMMAND GETKEYS {request}")), keys, "{request}");
    }
}
