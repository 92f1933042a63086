//! No script can hang a thread, overflow its stack or take all memory.

use std::time::{Duration, Instant};

use super::{Client, eval, start};
use crate::common::PATIENCE;
use crate::redis::client::encode;

const WRITE: &str = "redis.call('SET', 'written', 1)";

#[test]
fn a_busy_script_is_killed_and_rolled_back() {
    let (server, mut client) = start("busy-reply-threshold = 20");
    // Enough that some share the script's thread.
    let mut others: Vec<_> = (0..4).map(|_| Client::of(&server)).collect();
    assert_eq!(client.run("SCRIPT KILL"), "-NOTBUSY No scripts in execution right now.");
    client.write(&encode(&["EVAL", &format!("{WRITE} while true do end"), "0"]));
    let started = Instant::now();
    for other in &mut others {
        while !other.run("PING").to_string().starts_with("-BUSY") {
            assert!(started.elapsed() < PATIENCE);
            std::thread::sleep(Duration::from_millis(5));
        }
    }
    assert_eq!(others[0].run("SCRIPT KILL"), "OK");
    assert_eq!(client.read(), "-ERR Script killed by user with SCRIPT KILL...");
    assert_eq!(others[0].run("EXISTS written"), "0");
}

#[test]
fn every_way_of_running_long_meets_the_time_limit() {
    let (_server, mut client) = start("script-time-limit = 100");
    let spin = "local function spin() while true do end end";
    for endless in [
        "while true do pcall(spin) end",
        "while true do xpcall(spin, spin) end",
        "xpcall(error, spin)",
        "while true do coroutine.resume(coroutine.create(spin)) end",
        "while true do pcall(redis.call, 'PING') end",
        "load(function() return ' ' end)",
        "string.find(('a'):rep(40), ('a*'):rep(40) .. 'b')",
        "string.gsub(('('):rep(1e6), '%b()', '')",
        "string.gsub(('a'):rep(1e5), '()', ('%0'):rep(1e5))",
        "table.insert({}, -2^31, 1)",
        "local s, t = ('\\0'):rep(1e6), {} for i = 1, 1e5 do t[i] = s end table.sort(t)",
        "local s = ('\\0'):rep(1e4):rep(1e3) while true do local _ = s < s end",
        "local s = (' '):rep(1e4):rep(1e3) .. 1 coroutine.wrap(function() while s + 1 do end end)()",
        "while true do loadstring('return ' .. ('a or '):rep(4e4) .. 'a') end",
        "while true do collectgarbage() end",
        "local t = {} for i = 1, 99 do t = {t, t} end cjson.encode(t)",
        "local t = {} for i = 1, 99 do t[i] = t end cmsgpack.pack(t)",
        "local t = {} for i = 1, 99 do t = {t, t} end return t",
    ] {
        let started = Instant::now();
        let reply = eval(&mut client, &format!("{WRITE} {spin} {endless}"));
        assert_eq!(
            reply, "-ERR Script killed for running longer than script-time-limit",
            "{endless}"
        );
        assert!(started.elapsed() < Duration::from_secs(10), "{endless}");
    }
    assert_eq!(client.run("EXISTS written"), "0");
}

#[test]
fn a_script_that_outgrows_its_memory_is_rolled_back_and_freed() {
    let (_server, mut client) = start("script-memory-limit = '16MiB'");
    let greedy = [
        "pcall(string.rep, 'x', 2^31 - 1)",
        "local s = 'x' while true do s = s .. s end",
        "local t while true do t = {t} end",
        "local s, t = ('x'):rep(1e6), {} for i = 1, 99 do t[i] = s end cjson.encode(t)",
        "local s, t = ('x'):rep(1e6), {} for i = 1, 99 do t[i] = s end return t",
    ];
    // More in all than scripts may hold together, so anything not given back would show.
    for script in greedy.iter().chain(std::iter::repeat_n(&greedy[1], 130)) {
        let reply = eval(&mut client, &format!("{WRITE} {script}"));
        assert!(reply.starts_with("-OOM Script killed"), "{script}: {reply}");
    }
    assert_eq!(client.run("EXISTS written"), "0");
    assert_eq!(eval(&mut client, "return #('x'):rep(1e3):rep(5e3)"), "5000000");
    let resident: u64 = client.info("used_memory_rss").unwrap().parse().unwrap();
    assert!(resident < 600 << 20, "{resident}");
}

#[test]
fn deep_recursion_is_an_error() {
    let (_server, mut client) = start("");
    let deep = "cjson.decode_max_depth(1e9) cjson.encode_max_depth(1e9) local t = {} t[1] = t";
    let cases = [
        ("local function f() return 1 + f() end f()", "stack overflow"),
        ("local function f() string.gsub('a', 'a', f) end f()", "C stack overflow"),
        ("local function f() coroutine.wrap(f)() end f()", "C stack overflow"),
        ("assert(loadstring(('('):rep(1e5)))", "too many syntax levels"),
        ("string.find(('a'):rep(1e6), ('a?'):rep(1e6))", "pattern too complex"),
        ("cjson.decode(('['):rep(1e6))", "too many nested data structures"),
        ("cjson.encode(t)", "excessive nesting"),
        ("cmsgpack.unpack(('\\145'):rep(1e6))", "stack overflow"),
    ];
    for (script, problem) in cases {
        // Also from nearly as deep as Lua nests calls.
        for depth in [0, 180] {
            let nested = format!(
                "{deep} local function at(n) if n == 0 then {script} end \
                 string.gsub('a', 'a', function() at(n - 1) end) end at({depth})"
            );
            let reply = eval(&mut client, &nested);
            assert!(reply.starts_with("-ERR") && reply.contains(problem), "{script}: {reply}");
        }
    }
    // Read as text, since parsing it would overflow the test's own stack.
    client.write(&encode(&["EVAL", "local t = {} t[1] = t return t", "0"]));
    client.send("QUIT");
    let expected = "*1\r\n".repeat(1000) + "-ERR reached lua stack limit\r\n+OK\r\n";
    assert_eq!(std::io::read_to_string(client.stream()).unwrap(), expected);
}

#[test]
fn scripts_beyond_the_pool_wait_their_turn() {
    let (server, _client) = start("");
    let script = "for i = 1, 1e6 do end return redis.call('INCR', KEYS[1])";
    let mut clients: Vec<_> = (0..100).map(|_| Client::of(&server)).collect();
    for (number, client) in clients.iter_mut().enumerate() {
        client.write(&encode(&["EVAL", script, "1", &format!("key{number}")]));
    }
    clients.iter_mut().for_each(|client| assert_eq!(client.read(), "1"));
}
