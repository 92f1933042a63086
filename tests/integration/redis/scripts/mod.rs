//! Lua scripts.

mod atomicity;
mod bounds;
mod libraries;
mod sandbox;

use super::client::Client;
use crate::common::Server;

fn start(settings: &str) -> (Server, Client) {
    let server = Server::start_redis("auto", settings);
    let client = Client::of(&server);
    (server, client)
}

/// A script's reply as text. An error is without the script's name and line that end it.
fn eval(client: &mut Client, script: &str) -> String {
    let reply = client.call(&["EVAL", script, "0"]).to_string();
    reply.split_once(" script: ").map_or(&*reply, |(error, _)| error).to_owned()
}

#[track_caller]
fn check(client: &mut Client, cases: &[(&str, &str)]) {
    for (script, expected) in cases {
        assert_eq!(eval(client, script), *expected, "{script}");
    }
}

#[test]
fn values_convert_both_ways_in_both_protocols() {
    let (_server, mut client) = start("");
    client.run("HSET hash field 1");
    client.run("ZADD board 1.5 member");
    let cases = [
        ("return {1.9, 'a', true, false, {ok = 'fine'}, nil, 1}", "[1, a, 1, nil, fine]"),
        ("return redis.call('GET', 'none') == false", "1"),
        ("return redis.call('HGETALL', 'hash')[2]", "1"),
        ("redis.setresp(3) return redis.call('HGETALL', 'hash').map.field", "1"),
        ("redis.setresp(3) return redis.call('ZSCORE', 'board', 'member').double * 2", "3"),
        ("redis.setresp(3) return type(redis.call('GET', 'none'))", "nil"),
        ("return redis.call('ECHO', 2^53 - 1)", "9007199254740991"),
        ("return redis.call('BLPOP', 'none', 0)", "nil"),
        ("return redis.error_reply('oops')", "-ERR oops"),
        ("return redis.pcall('SELECT', 99).err", "ERR DB index is out of range"),
        ("return {pcall(redis.call, 'SELECT', 99)}", "[nil, ERR DB index is out of range]"),
        ("return redis.call('MULTI')", "-ERR This Redis command is not allowed from script"),
    ];
    check(&mut client, &cases);
    let typed = "redis.setresp(3) return {false, {double = 1.5}, {map = {a = 1}}, {set = {b = 1}}}";
    let shape = |client: &mut Client| format!("{:?}", client.call(&["EVAL", typed, "0"]));
    let plain =
        "Integer(0), Bulk([49, 46, 53]), Array([Bulk([97]), Integer(1)]), Array([Bulk([98])])";
    assert_eq!(shape(&mut client), format!("Array([{plain}])"));
    client.run("HELLO 3");
    let rich = "Boolean(false), Double(\"1.5\"), Map([Bulk([97]), Integer(1)]), Set([Bulk([98])])";
    assert_eq!(shape(&mut client), format!("Array([{rich}])"));
}

#[test]
fn an_error_keeps_earlier_writes_and_names_its_line() {
    let (_server, mut client) = start("");
    let script = "#!lua\nredis.call('SET', KEYS[1], ARGV[1])\nredis.call('SELECT', 1)\nerror('no')";
    let sha = client.call(&["SCRIPT", "LOAD", script]);
    let expected = format!("-ERR user_script:4: no script: {sha}, on @user_script:4.");
    assert_eq!(client.run(&format!("EVALSHA {sha} 1 key value")), &*expected);
    assert_eq!(client.run("GET key"), "value");
}

#[test]
fn read_only_scripts_cannot_write() {
    let (_server, mut client) = start("");
    let (write, refusal) = (
        "return redis.pcall('SET', 'a', 1)",
        "-ERR Write commands are not allowed from read-only scripts.",
    );
    assert_eq!(client.call(&["EVAL_RO", write, "0"]), refusal);
    assert_eq!(eval(&mut client, &format!("#!lua flags=no-writes\n{write}")), refusal);
    assert_eq!(
        client.call(&["EVAL_RO", "#!lua\nreturn 1", "0"]),
        "-ERR Can not execute a script with write flag using *_ro command."
    );
    assert_eq!(client.run("EXISTS a"), "0");
}

#[test]
fn the_cache_evicts_only_evaluated_scripts() {
    let (_server, mut client) = start("");
    let loaded = client.call(&["SCRIPT", "LOAD", "return 'loaded'"]);
    let [used, stale] =
        [0, 1].map(|n| eval(&mut client, &format!("return redis.sha1hex('return {n}')")));
    for number in 0..600 {
        eval(&mut client, &format!("return {number}"));
        assert_eq!(client.run(&format!("EVALSHA {used} 0")), "0");
    }
    let exists = format!("SCRIPT EXISTS {loaded} {used} {stale}");
    assert_eq!(client.run(&exists), "[1, 1, 0]");
    assert_eq!(client.info("number_of_cached_scripts").unwrap(), "501");

    let mut load = |number: usize, mebibytes: usize| {
        let script = format!("return {number} --{}", "x".repeat(mebibytes << 20));
        client.call(&["SCRIPT", "LOAD", &script]).to_string()
    };
    assert_eq!(load(0, 16), "-ERR the script is larger than 16 MiB");
    assert!((0..4).all(|number| load(number, 15).len() == 40));
    assert!(load(4, 15).starts_with("-OOM loaded scripts are limited"));
    assert_eq!(client.run("SCRIPT FLUSH"), "OK");
    assert_eq!(client.run(&exists), "[0, 0, 0]");
}
