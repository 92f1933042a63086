//! What a script cannot reach, and cannot leave behind.

use super::{check, eval, start};

#[test]
fn nothing_outside_is_reachable() {
    let (_server, mut client) = start("");
    let names = "io package require debug print dofile loadfile getfenv setfenv newproxy";
    for name in names.split(' ') {
        let refusal = format!("Script attempted to access nonexistent global variable '{name}'");
        assert_eq!(
            eval(&mut client, &format!("return {name}")),
            format!("-ERR user_script:1: {refusal}")
        );
    }
    let cases = [
        ("local all = {} for name in pairs(os) do all[#all + 1] = name end return all", "[clock]"),
        ("return type(loadstring(string.dump(function() end)))", "nil"),
        (
            "local s = string.dump(function() end) return type(load(function() local p = s s = nil return p end))",
            "nil",
        ),
        ("return loadstring('return 1 + 1')()", "2"),
        ("return unpack({1}, -2^31, 2^31 - 1)", "-ERR user_script:1: too many results to unpack"),
    ];
    check(&mut client, &cases);
}

#[test]
fn shared_tables_are_read_only() {
    let (_server, mut client) = start("");
    let tables = "_G redis string table math os coroutine cjson cmsgpack struct bit \
                  getmetatable('') getmetatable('').__index getmetatable(_G) rawget(_G,'_G')";
    let changes = ["t.x = 1", "rawset(t, 'x', 1)", "setmetatable(t, {})", "table.insert(t, 1)"];
    for table in tables.split(' ') {
        for change in changes {
            let reply = eval(&mut client, &format!("local t = {table} {change}"));
            assert!(
                reply.ends_with("Attempt to modify a readonly table"),
                "{table} {change}: {reply}"
            );
        }
    }
    assert_eq!(
        eval(&mut client, "return {type(rawget(_G, 'redis')), (next(os))}"),
        "[table, clock]"
    );
}

#[test]
fn a_script_leaves_nothing_to_the_next() {
    let (_server, mut client) = start("");
    let churn = "for i = 1, 1e5 do local t = {} end return collectgarbage('count') < 2000";
    let cases = [
        ("local _, t = pairs(string) t.len = nil", "return string.len('ab')", "2"),
        ("KEYS[1] = 'left' ARGV.x = 1", "return {#KEYS, type(ARGV.x)}", "[0, nil]"),
        ("cjson.encode_max_depth(1)", "return cjson.encode({{1}})", "[[1]]"),
        ("redis.setresp(3)", "return type(redis.call('GET', 'none'))", "boolean"),
        ("collectgarbage('setpause', 1e6) collectgarbage()", churn, "1"),
        ("math.randomseed(10)", "return tostring(math.random()) ~= '0.87885112309775'", "1"),
    ];
    for (first, second, expected) in cases {
        check(&mut client, &[(first, "nil"), (second, expected)]);
    }
}
