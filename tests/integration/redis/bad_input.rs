//! Input that is not RESP, and clients that do not keep up.

use std::io::Write;
use std::net::Shutdown;

use super::client::{Client, Value, encode};
use crate::common::{IO_PATHS, Server};

#[test]
fn a_protocol_error_is_named_after_the_earlier_replies_and_ends_the_connection() {
    let server = Server::start_redis("auto", "");
    let long = "1".repeat(70_000);
    for (input, cause) in [
        ("*3000000000\r\n", "invalid multibulk length"),
        ("*x\r\n", "invalid multibulk length"),
        ("*1\r\nPING\r\n", "expected '$', got 'P'"),
        ("*1\r\n\r\n", "expected '$', got ' '"),
        ("*1\r\n$-1\r\n", "invalid bulk length"),
        ("*1\r\n$536870913\r\n", "invalid bulk length"),
        ("ECHO \"a\r\n", "unbalanced quotes in request"),
        (&long, "too big inline request"),
        (&format!("*{long}"), "too big mbulk count string"),
        (&format!("*1\r\n${long}"), "too big bulk count string"),
    ] {
        let mut client = Client::of(&server);
        client.write(format!("\r\n*0\r\n*-1\r\nPING\r\n{input}SET late 1\r\n").as_bytes());
        assert_eq!(client.read(), "PONG");
        assert_eq!(client.read(), Value::Error(format!("ERR Protocol error: {cause}")));
        assert_eq!(client.try_read(), None);
    }
    assert_eq!(Client::of(&server).run("DBSIZE"), "0");
}

#[test]
fn http_is_dropped_with_nothing_run() {
    let server = Server::start_redis("auto", "");
    assert_eq!(Client::of(&server).run("SET / kept"), "OK");
    for head in ["POST / HTTP/1.1", "GET /' HTTP/1.0", "DEL / HTTP/1.1", "Host: x", "post"] {
        let mut client = Client::of(&server);
        client.write(format!("{head}\r\n\r\nFLUSHALL\r\n").as_bytes());
        assert_eq!(client.try_read(), None, "{head}");
    }
    assert_eq!(Client::of(&server).run("GET /"), "kept");
}

#[test]
fn a_clients_text_stays_on_its_line() {
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    let reply = client.call(&["NO\r\n+OK", "a\nb"]);
    assert_eq!(reply, "-ERR unknown command 'NO  +OK', with args beginning with: 'a b' ");
    for request in [&["CLIENT", "SETNAME", "a\nid=9"][..], &["CLIENT", "SETINFO", "lib-ver", "a b"]]
    {
        assert!(client.call(request).to_string().contains("cannot contain spaces"));
    }
    client.call(&["EVAL", "return {err = 'A:1,# b'}", "0"]);
    assert_eq!(client.info("errorstat_A_1__").unwrap(), "count=1");
}

#[test]
fn a_huge_pipeline_may_be_written_before_any_reply_is_read() {
    for io in IO_PATHS {
        let server = Server::start_redis(io, "");
        let mut client = Client::of(&server);
        let message = |number: usize| format!("{number:08}").repeat(1250).into_bytes();
        (0..10_000).for_each(|number| client.write(&encode(&[b"ECHO".to_vec(), message(number)])));
        client.stream().shutdown(Shutdown::Write).unwrap();
        (0..10_000).for_each(|it| assert!(client.read() == Value::Bulk(message(it)), "{io} {it}"));
        assert_eq!(client.try_read(), None);
    }
}

#[test]
fn a_client_that_only_writes_is_closed_at_the_limit() {
    let server = Server::start_redis("auto", "client-query-buffer-limit = '1MiB'");
    let request = encode(&["ECHO", &"x".repeat(100_000)]);
    for first in ["BLPOP nothing 0", "PING"] {
        let mut client = Client::of(&server);
        client.send(first);
        assert!((0..1000).any(|_| client.stream().write_all(&request).is_err()), "{first}");
    }
    let mut client = Client::of(&server);
    client.await_info("client_query_buffer_limit_disconnections", "2");
    client.await_info("blocked_clients", "0");
}

#[test]
fn patterns_and_subscriptions_past_their_limits_are_refused() {
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    let pattern = |bytes| format!("{}*{}", "a".repeat(5000), "a".repeat(bytes));
    assert_eq!(client.run(&format!("KEYS {}", pattern(1024))), "[]");
    for command in ["KEYS", "SCAN 0 MATCH", "PSUBSCRIBE", "PUBSUB CHANNELS"] {
        let reply = client.run(&format!("{command} {}", pattern(1025)));
        assert_eq!(reply, "-ERR a pattern may have at most 1024 bytes after its first '*'");
    }
    let reply = client.run(&format!("PUBLISH {} x", "a".repeat(65537)));
    assert_eq!(reply, "-ERR a channel's name may be at most 64 KiB");
    let reply = client.run(&format!("SUBSCRIBE{}", " a".repeat(1 << 20)));
    assert_eq!(reply, "-ERR a connection's subscriptions may take at most 256 MiB");
}
