//! Subscribers, and keyspace notifications.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::client::{Client, Value};
use crate::common::{IO_PATHS, Server};

#[test]
fn messages_reach_channels_patterns_and_shards() {
    for io in IO_PATHS {
        let server = Server::start_redis(io, "");
        let [mut publisher, mut old, mut new] = [(); 3].map(|()| Client::of(&server));
        assert_eq!(old.run("SUBSCRIBE news"), "[subscribe, news, 1]");
        assert_eq!(old.run("PSUBSCRIBE n*"), "[psubscribe, n*, 2]");
        assert_eq!(old.run("PING"), "[pong, ]");
        assert!(old.run("GET a").to_string().starts_with("-ERR Can't execute 'get'"));
        new.run("HELLO 3");
        assert_eq!(new.run("SSUBSCRIBE news"), "[ssubscribe, news, 1]");
        new.send("BLPOP nothing 0");

        assert_eq!([publisher.run("PUBLISH news a"), publisher.run("SPUBLISH news b")], ["2", "1"]);
        assert_eq!([old.read(), old.read()], ["[message, news, a]", "[pmessage, n*, news, a]"]);
        let push = new.read();
        assert!(matches!(push, Value::Push(_)) && push == "[smessage, news, b]", "{push:?}");

        assert_eq!(publisher.run("PUBSUB NUMSUB news other"), "[news, 1, other, 0]");
        drop(old);
        publisher.await_info("pubsub_patterns", "0");
        assert_eq!(publisher.run("PUBSUB CHANNELS"), "[]");
    }
}

#[test]
fn a_subscriber_that_falls_behind_is_closed_and_others_miss_nothing() {
    for io in IO_PATHS {
        let server = Server::start_redis(io, "pubsub-buffer-limit = '1MiB'");
        let [mut publisher, mut slow, mut quick] = [(); 3].map(|()| Client::of(&server));
        slow.run("SUBSCRIBE news");
        quick.run("SUBSCRIBE news");
        let message = |number: usize| format!("{number:0100}").repeat(1000);
        let is_right = |got: Value, number| got.items()[2] == message(number).as_str();
        let was_dropped = (0..1000).any(|number| {
            let receivers = publisher.call(&["PUBLISH", "news", &message(number)]);
            assert!(is_right(quick.read(), number));
            receivers == "1"
        });
        assert!(was_dropped, "{io}");
        assert!(std::iter::from_fn(|| slow.try_read()).zip(0..).all(|(it, n)| is_right(it, n)));
        publisher.await_info("client_output_buffer_limit_disconnections", "1");
    }
}

#[test]
fn no_message_follows_the_end_of_its_subscription() {
    let (server, is_done) = (Server::start_redis("auto", ""), AtomicBool::new(false));
    let (mut publisher, mut subscriber) = (Client::of(&server), Client::of(&server));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                publisher.write("PUBLISH news a\n".repeat(100).as_bytes());
                (0..100).for_each(|_| drop(publisher.read()));
            }
        });
        let rounds = scope.spawn(move || {
            for _ in 0..200 {
                assert_eq!(subscriber.run("SUBSCRIBE news"), "[subscribe, news, 1]");
                assert_eq!(subscriber.read(), "[message, news, a]");
                subscriber.send("UNSUBSCRIBE");
                while subscriber.read() != "[unsubscribe, news, 0]" {}
                assert_eq!(subscriber.run("PING"), "PONG");
            }
        });
        let outcome = rounds.join();
        is_done.store(true, Relaxed);
        outcome.unwrap();
    });
}

#[test]
fn keyspace_events_follow_the_setting() {
    let server = Server::start_redis("auto", "notify-keyspace-events = 'Egx'");
    let (mut client, mut subscriber) = (Client::of(&server), Client::of(&server));
    subscriber.run("PSUBSCRIBE *");
    for request in
        ["SELECT 2", "SET a 1", "DEL a", "CONFIG SET notify-keyspace-events K$", "SET b 1"]
    {
        client.run(request);
    }
    assert_eq!(subscriber.read(), "[pmessage, *, __keyevent@2__:del, a]");
    assert_eq!(subscriber.read(), "[pmessage, *, __keyspace@2__:b, set]");
}
