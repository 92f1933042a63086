//! The libraries. Every expected value is the one that Redis 7.4 gives.

use super::{eval, start};

const HEX: &str = "local function hex(s) return (s:gsub('.', function(c) return ('%02x'):format(c:byte()) end)) end";

/// Each case is a list of expressions, and their values.
#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let (_server, mut client) = start("");
    for (values, expected) in cases {
        let script = format!("{HEX} return {{{values}}}");
        assert_eq!(eval(&mut client, &script), format!("[{expected}]"), "{values}");
    }
}

#[test]
fn cjson() {
    check(&[
        (
            r"cjson.encode({1, 'a/b\n\1', true, {}, {x = cjson.null}, 1 / 3})",
            r#"[1,"a\/b\n\u0001",true,{},{"x":null},0.33333333333333]"#,
        ),
        ("cjson.encode({[1] = 1, [3] = 3}), cjson.encode(2^53)", "[1,null,3], 9.007199254741e+15"),
        (
            "pcall(cjson.encode, {[100] = 1})",
            "nil, Cannot serialise table: excessively sparse array",
        ),
        ("pcall(cjson.encode, 0 / 0)", "nil, Cannot serialise number: must not be NaN or Inf"),
        (r#"cjson.decode('{"a": [1e2, 0x10, "\\ud83d\\ude00"]}').a"#, "[100, 16, 😀]"),
        ("cjson.decode('[null]')[1] == cjson.null", "1"),
        (
            r#"pcall(cjson.decode, '{"a" 1}')"#,
            "nil, Expected colon but found T_NUMBER at character 6",
        ),
        (
            r#"pcall(cjson.decode, '"\\ud83d"')"#,
            "nil, Expected value but found invalid unicode escape code at character 2",
        ),
        ("cjson.new().encode_max_depth(5), cjson.encode_max_depth()", "5, 1000"),
    ]);
}

#[test]
fn cmsgpack() {
    check(&[
        (
            "hex(cmsgpack.pack(1, -1, 200, -200, 2^32, 0.5, 0.1))",
            "01ffccc8d1ff38cf0000000100000000ca3f000000cb3fb999999999999a",
        ),
        (
            "hex(cmsgpack.pack({1, 'a'}, {a = true}, {}, {[2] = 1}, nil))",
            "9201a16181a161c390810201c0",
        ),
        ("cmsgpack.unpack(cmsgpack.pack({a = {1, 2}}, 'b')).a", "[1, 2]"),
        (r"cmsgpack.unpack_one('\1\2\3', 1)", "2, 2"),
        (r"cmsgpack.unpack_limit('\1\2\3', 2, 1)", "-1, 2, 3"),
        (r"pcall(cmsgpack.unpack, '\221\255\255\255\255')", "nil, Missing bytes in input."),
        (r"pcall(cmsgpack.unpack, '\196\0')", "nil, Bad data format in input."),
    ]);
}

#[test]
fn struct_and_bit() {
    check(&[
        ("hex(struct.pack('>hI3<i2sc2', -2, 258, 1, 'a', 'xyz'))", "fffe000102010061007879"),
        (
            "hex(struct.pack('!4bdxf', 1, 1.5, 2)), struct.size('!4bdxf')",
            "01000000000000000000f83f0000000000000040, 20",
        ),
        (r"struct.unpack('>hBc0s', '\255\254\2abc\0')", "-2, ab, c, 8"),
        ("pcall(struct.unpack, 'i', 'abc')", "nil, bad argument #2 to '?' (data string too short)"),
        ("bit.band(0xff, 0x1f0), bit.bor(1, 2, 4), bit.bxor(5, 1), bit.bnot(0)", "240, 7, 4, -1"),
        (
            "bit.lshift(1, 31), bit.rshift(-1, 28), bit.arshift(-16, 2), bit.ror(1, 1)",
            "-2147483648, 15, -4, -2147483648",
        ),
        ("bit.tobit(2^32 + 5), bit.tohex(255, -4), bit.tohex(bit.bswap(1))", "5, 00FF, 01000000"),
    ]);
}

#[test]
fn strings_tables_and_random_numbers() {
    check(&[
        ("string.find('a.b', '.', 1, true), string.find('key:12', '(%d+)$')", "2, 5, 6, 12"),
        ("string.match('f(a(b)) x', '(%b())%s-()%f[%w](.-)$')", "(a(b)), 9, x"),
        ("string.match('xabab', '([^x]+)%1'), string.match('a]', '[]a-c]+')", "ab, a]"),
        ("string.gsub('hello world', '(o)(.?)', '%2%1%%')", "hell o%wro%ld, 2"),
        ("string.gsub('abc', '', '-', 2), string.gsub('aaa', '^a', 'b')", "-a-bc, baa, 1"),
        (
            "string.gsub('a b', '%w', {a = 1}), string.gsub('a b', '%w', string.upper)",
            "1 b, A B, 2",
        ),
        ("(function() local f = ('a=1,b=2'):gmatch('(%w)=(%d)') f() return f() end)()", "b, 2"),
        ("pcall(string.find, 'a', '[a')", "nil, malformed pattern (missing ']')"),
        ("('ab'):rep(2), (''):rep(1e9)", "abab, "),
        (
            "(function(t) table.insert(t, 1, 9) table.remove(t, 2) table.sort(t) return t end)({3, 2, 1})",
            "[1, 2, 9]",
        ),
        (
            "math.randomseed(10) or 0, tostring(math.random()), math.random(100), math.random(5, 1000)",
            "0, 0.87885112309775, 80, 483",
        ),
    ]);
}
