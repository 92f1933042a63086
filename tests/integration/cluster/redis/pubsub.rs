//! Messages and keyspace events between nodes.

use super::*;

#[test]
fn messages_and_events_reach_every_node_across_a_failover() {
    let mut cluster = three_nodes(&[PROXY]);
    let key = cluster.key_on(2, PROXY);
    let (mut subscriber, mut publisher) = (cluster.client(0, PROXY), cluster.client(1, PROXY));
    subscriber.pipeline(["SUBSCRIBE news", "PSUBSCRIBE __keyevent@0__:*"]);
    assert_eq!(publisher.run("PUBSUB NUMSUB news"), "[news, 1]");
    assert_eq!(publisher.run("PUBLISH other 0"), "0");

    // Every other one is published by the key's master.
    let publish = |number| match number % 2 {
        0 => format!("PUBLISH news {number}"),
        _ => format!("EVAL return(redis.call('publish','news',ARGV[1])) 1 {key} {number}"),
    };
    assert_eq!(publisher.pipeline((0..100).map(publish)), ["1"; 100]);
    (0..100)
        .for_each(|number| assert_eq!(subscriber.read(), &*format!("[message, news, {number}]")));

    assert_eq!(publisher.run("CONFIG SET notify-keyspace-events Ex"), "OK");
    let mut expire = || {
        assert_eq!(publisher.insist(&format!("GET {key}")), "nil");
        assert_eq!(publisher.run(&format!("SET {key} 1 PX 1")), "OK");
        let event = format!("[pmessage, __keyevent@0__:*, __keyevent@0__:expired, {key}]");
        assert_eq!(subscriber.read(), &*event);
        // A replica has not announced it too.
        assert_eq!(publisher.run("PUBLISH news next"), "1");
        assert_eq!(subscriber.read(), "[message, news, next]");
    };
    expire();
    cluster.kill(2);
    expire();
    cluster.restart(2);
    cluster.settle();
    expire();
    let setting = cluster.client(2, PROXY).run("CONFIG GET notify-keyspace-events");
    assert_eq!(setting, "[notify-keyspace-events, xE]");
}
