//! What connections do to themselves and to each other.

use super::client::{Client, Value};
use crate::common::{IO_PATHS, ONE_FILE, REDIS, Server};

/// A client that waits in BLPOP, after its id.
fn blocked(server: &Server, observer: &mut Client) -> (Value, Client) {
    let mut client = Client::of(server);
    let id = client.run("CLIENT ID");
    client.send("BLPOP queue 0");
    while !observer.run(&format!("CLIENT LIST ID {id}")).to_string().contains("flags=b") {}
    (id, client)
}

#[test]
fn a_blocked_client_can_be_unblocked_killed_or_leave() {
    for io in IO_PATHS {
        let server = Server::start_redis(io, "");
        let mut admin = Client::of(&server);
        for (how, reply) in
            [("TIMEOUT", "nil"), ("ERROR", "-UNBLOCKED client unblocked via CLIENT UNBLOCK")]
        {
            let (id, mut client) = blocked(&server, &mut admin);
            client.send("PING");
            assert_eq!(admin.run(&format!("CLIENT UNBLOCK {id} {how}")), "1");
            assert_eq!([client.read(), client.read()], [reply, "PONG"]);
            assert_eq!(admin.run(&format!("CLIENT UNBLOCK {id}")), "0");
        }

        let (id, mut client) = blocked(&server, &mut admin);
        assert_eq!(admin.run(&format!("CLIENT KILL ID {id}")), "1");
        assert_eq!(client.try_read(), None);

        drop(blocked(&server, &mut admin));
        admin.await_info("blocked_clients", "0");
        assert_eq!([admin.run("RPUSH queue a"), admin.run("LPOP queue")], ["1", "a"]);

        let (_, mut client) = blocked(&server, &mut admin);
        let (status, log) = server.process.stop();
        assert!(status.success() && !log.contains("did not finish"), "{log}");
        assert_eq!(client.try_read(), None);
    }
}

#[test]
fn kill_takes_filters_and_reaches_a_client_that_reads_nothing() {
    for io in IO_PATHS {
        let server = Server::start_redis(io, "");
        let [mut admin, mut subscriber, mut stalled] = [(); 3].map(|()| Client::of(&server));
        subscriber.run("SUBSCRIBE news");
        assert_eq!(admin.run("CLIENT KILL TYPE pubsub"), "1");
        assert_eq!(subscriber.try_read(), None);

        admin.call(&["SET", "large", &"x".repeat(1 << 20)]);
        stalled.write("GET large\r\n".repeat(200).as_bytes());
        stalled.read();
        let address = stalled.stream().local_addr().unwrap();
        assert_eq!(admin.run(&format!("CLIENT KILL {address}")), "OK");
        assert!(std::iter::from_fn(|| stalled.try_read()).count() < 199);

        assert_eq!(admin.run(&format!("CLIENT KILL {address}")), "-ERR No such client");
        assert_eq!(admin.run("CLIENT KILL USER default"), "0");
        assert_eq!(admin.run("CLIENT KILL USER default SKIPME no"), "1");
        assert_eq!(admin.try_read(), None);
    }
}

#[test]
fn the_list_shows_each_clients_state_until_it_is_reset() {
    let server = Server::start_redis("auto", "");
    let (mut admin, mut client) = (Client::of(&server), Client::of(&server));
    let list = format!("CLIENT LIST ID {}", client.run("CLIENT ID"));
    let mut expect = |requests: &[&str], fields: &str| {
        requests.iter().for_each(|request| drop(client.run(request)));
        let line = admin.run(&list).to_string();
        for field in fields.split(' ') {
            assert!(line.split_whitespace().any(|it| it == field), "no {field} in {line}");
        }
    };
    expect(
        &[
            "HELLO 3 SETNAME ada",
            "CLIENT SETINFO lib-name py",
            "SELECT 3",
            "WATCH a",
            "PSUBSCRIBE p",
        ],
        "name=ada lib-name=py db=3 resp=3 watch=1 psub=1 flags=P cmd=psubscribe",
    );
    expect(&["MULTI", "SET a 1"], "multi=1 flags=Px");
    expect(&["RESET"], "name= db=0 resp=2 watch=0 psub=0 multi=-1 flags=N");
}

#[test]
fn replies_can_be_skipped_or_turned_off() {
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    client.write(
        b"CLIENT REPLY SKIP\nINCR n\nINCR n\nCLIENT REPLY OFF\nINCR n\nNO\nCLIENT REPLY ON\n",
    );
    assert_eq!([client.read(), client.read(), client.run("GET n")], ["2", "OK", "3"]);
    client.write(b"QUIT\nINCR n\n");
    assert_eq!((client.read().to_string(), client.try_read()), ("OK".into(), None));
    assert_eq!(Client::of(&server).run("GET n"), "3");
}

#[test]
fn a_pause_holds_writes_until_it_ends() {
    let server = Server::start_redis("auto", "");
    let [mut admin, mut writer, mut queuer] = [(); 3].map(|()| Client::of(&server));
    assert_eq!([queuer.run("MULTI"), queuer.run("SET b 1")], ["OK", "QUEUED"]);
    assert_eq!(admin.run("CLIENT PAUSE 600000 WRITE"), "OK");
    queuer.write(b"PING\nEXEC\n");
    writer.write(b"GET a\nSET a 1\nGET a\n");
    assert_eq!([queuer.read(), writer.read()], ["QUEUED", "nil"]);
    assert_eq!(admin.run("MGET a b"), "[nil, nil]");
    assert_eq!(admin.run("CLIENT UNPAUSE"), "OK");
    assert_eq!([writer.read(), writer.read(), queuer.read()], ["OK", "1", "[OK, PONG]"]);

    let started = std::time::Instant::now();
    assert_eq!([admin.run("CLIENT PAUSE 200"), writer.run("PING")], ["OK", "PONG"]);
    assert!(started.elapsed().as_millis() >= 200);
}

#[test]
fn a_client_beyond_the_limit_is_told_so() {
    let server = Server::start_redis("auto", "");
    server.node.configure("proto-fd-max = 1", &format!("{ONE_FILE}{REDIS}"));
    server.process.reload().unwrap();
    let mut first = Client::of(&server);
    assert_eq!(first.run("CONFIG GET maxclients"), "[maxclients, 1]");
    assert_eq!(Client::of(&server).read(), "-ERR max number of clients reached");
    assert_eq!(first.info("rejected_connections").unwrap(), "1");
}
