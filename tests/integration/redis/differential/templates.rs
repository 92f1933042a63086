//! The commands to try, in a small grammar.
//!
//! `[a]` is optional, `{a}` comes one to four times, and `a | b` is a choice within those or within
//! `(...)`. A word in lower case is one that `words` fills in, and any other is a literal.

pub const FAMILIES: &[&[&str]] =
    &[STRINGS, BITMAPS, KEYS, KEYS, SORT, LISTS, HASHES, SETS, SORTED_SETS, LEXICONS];

const STRINGS: &[&str] = &[
    "SET string value",
    "SET string value [NX | XX] [GET] [EX seconds | PX millis | EXAT time | PXAT mstime | KEEPTTL]",
    "SET string value {NX | XX | GET | KEEPTTL | EX seconds | PXAT mstime}",
    "SETNX string value",
    "SETEX string seconds value",
    "PSETEX string millis value",
    "GET string",
    "GETSET string value",
    "GETDEL string",
    "GETEX string [EX seconds | PX millis | EXAT time | PXAT mstime | PERSIST]",
    "MGET {string | key}",
    "MSET {string value}",
    "MSETNX {string value}",
    "APPEND string value",
    "STRLEN string",
    "(GETRANGE | SUBSTR) string position position",
    "SETRANGE string offset value",
    "SET counter (integer | float)",
    "(INCR | DECR) counter",
    "(INCRBY | DECRBY) counter integer",
    "INCRBYFLOAT counter float",
    "SET phrase letters",
    "LCS phrase phrase [LEN] [IDX] [MINMATCHLEN count] [WITHMATCHLEN]",
];

const BITMAPS: &[&str] = &[
    "SETBIT string bit (0 | 1)",
    "GETBIT string bit",
    "BITCOUNT string [position position [BYTE | BIT]]",
    "BITPOS string (0 | 1) [position [position [BYTE | BIT]]]",
    "BITOP (AND | OR | XOR) string {string}",
    "BITOP NOT string string",
    "BITFIELD string {[OVERFLOW (WRAP | SAT | FAIL)] (SET | INCRBY) bitfield integer | GET bitfield}",
    "BITFIELD_RO string {GET bitfield}",
];

const KEYS: &[&str] = &[
    "(DEL | UNLINK) key [key]",
    "(EXISTS | TOUCH) {key}",
    "TYPE key",
    "(RENAME | RENAMENX) twins",
    "(RENAME | RENAMENX) key key",
    "COPY twins [DB db] [REPLACE]",
    "MOVE key db",
    "EXPIRE key seconds [NX | XX | GT | LT] [XX | GT]",
    "PEXPIRE key millis [NX | XX | GT | LT]",
    "EXPIREAT key time [NX | XX | GT | LT]",
    "PEXPIREAT key mstime [NX | XX | GT | LT]",
    "PERSIST key",
    "(TTL | PTTL) key",
    "(EXPIRETIME | PEXPIRETIME) key",
    "KEYS pattern",
    "DBSIZE",
    "SELECT db",
    "SET weight score",
];

const SORT: &[&str] = &[
    "SORT (list | set | zset | numbers) [LIMIT index index] [ASC | DESC] [ALPHA] [STORE list]",
    "SORT_RO numbers [LIMIT index index] [GET lookup] [DESC] [ALPHA]",
    "SORT numbers BY lookup [LIMIT index index] [{GET (# | lookup)}] [DESC] [STORE list]",
    "SORT (list | set | zset) BY NOSORT [LIMIT index index] [DESC] STORE list",
    "(RPUSH | SADD) numbers {digit}",
    "HSET weight F score",
    "DEL numbers",
];

const LISTS: &[&str] = &[
    "(LPUSH | RPUSH) list {member}",
    "(LPUSH | RPUSH) list {member | value}",
    "(LPUSHX | RPUSHX) list {member}",
    "(LPOP | RPOP) list [count]",
    "LLEN list",
    "LINDEX list index",
    "LSET list index (member | value)",
    "LRANGE list index index",
    "LINSERT list (BEFORE | AFTER) member (member | value)",
    "LREM list index member",
    "LTRIM list (count back | index index)",
    "LPOS list member [RANK index] [COUNT count] [MAXLEN count]",
    "LMOVE list list (LEFT | RIGHT) (LEFT | RIGHT)",
    "RPOPLPUSH list list",
    "LMPOP lists (LEFT | RIGHT) [COUNT count]",
    "((BLPOP | BRPOP) {list} | BRPOPLPUSH list list) timeout",
    "BLMOVE list list (LEFT | RIGHT) (LEFT | RIGHT) timeout",
    "BLMPOP timeout lists (LEFT | RIGHT) [COUNT count]",
];

const HASHES: &[&str] = &[
    "HSET hash {member (member | value)}",
    "(HSET | HMSET) hash {word word}",
    "HSETNX hash member value",
    "HGET hash member",
    "HMGET hash {member}",
    "HDEL hash {member}",
    "(HEXISTS | HSTRLEN) hash member",
    "HLEN hash",
    "(HGETALL | HKEYS | HVALS) hash",
    "HINCRBY hash (digit | member) integer",
    "HINCRBYFLOAT hash (digit | member) float",
];

const SETS: &[&str] = &[
    "SADD set {member}",
    "SADD set {digit | integer}",
    "SREM set {member}",
    "SISMEMBER set member",
    "SMISMEMBER set {member}",
    "SCARD set",
    "SMEMBERS set",
    "SMOVE set set member",
    "(SINTER | SUNION | SDIFF) {set}",
    "(SINTERSTORE | SUNIONSTORE | SDIFFSTORE) set set [set] [set]",
    "SINTERCARD sets [LIMIT count]",
];

const SORTED_SETS: &[&str] = &[
    "ZADD zset {score member}",
    "ZADD zset [NX | XX] [GT | LT] [CH] {score member}",
    "ZADD zset [NX | XX] [GT | LT] INCR score member",
    "ZINCRBY zset score member",
    "ZREM zset {member}",
    "ZCARD zset",
    "ZSCORE zset member",
    "ZMSCORE zset {member}",
    "(ZRANK | ZREVRANK) zset member [WITHSCORE]",
    "ZCOUNT zset bound bound",
    "ZRANGE zset index index [REV] [WITHSCORES]",
    "ZRANGE zset bound bound BYSCORE [REV] [LIMIT index index] [WITHSCORES]",
    "ZREVRANGE zset index index [WITHSCORES]",
    "(ZRANGEBYSCORE | ZREVRANGEBYSCORE) zset bound bound [WITHSCORES] [LIMIT index index]",
    "ZRANGESTORE zset zset (index index [REV] | bound bound BYSCORE [REV] [LIMIT index index])",
    "ZREMRANGEBYRANK zset index index",
    "ZREMRANGEBYSCORE zset bound bound",
    "(ZPOPMIN | ZPOPMAX) zset [count]",
    "ZMPOP zsets (MIN | MAX) [COUNT count]",
    "(BZPOPMIN | BZPOPMAX) {zset} timeout",
    "BZMPOP timeout zsets (MIN | MAX) [COUNT count]",
    "(ZUNION | ZINTER) sources [WEIGHTS factors] [AGGREGATE (SUM | MIN | MAX)] [WITHSCORES]",
    "(ZUNIONSTORE | ZINTERSTORE) zset sources [WEIGHTS factors] [AGGREGATE (SUM | MIN | MAX)]",
    "(ZDIFF sources [WITHSCORES] | ZDIFFSTORE zset sources)",
    "ZINTERCARD sources [LIMIT count]",
];

/// Ranges by member are defined only where all scores are equal, so they have keys of their own.
const LEXICONS: &[&str] = &[
    "ZADD lexicon {0 member}",
    "ZLEXCOUNT lexicon limit limit",
    "(ZRANGEBYLEX | ZREVRANGEBYLEX) lexicon limit limit [LIMIT index index]",
    "(ZRANGE | ZRANGESTORE zset) lexicon limit limit BYLEX [REV] [LIMIT index index]",
    "ZREMRANGEBYLEX lexicon limit limit",
];

/// Commands whose replies are judged by asking more, so they are never pipelined or queued.
pub const UNPREDICTABLE: &[&str] = &[
    "SPOP set [count]",
    "SRANDMEMBER set [index]",
    "HRANDFIELD hash [index [WITHVALUES]]",
    "ZRANDMEMBER zset [index [WITHSCORES]]",
    "RANDOMKEY",
    "SCAN 0 [MATCH pattern] [COUNT batch] [TYPE (STRING | LIST | HASH | SET | ZSET)]",
    "HSCAN hash 0 [MATCH pattern] [COUNT batch] [NOVALUES]",
    "SSCAN set 0 [MATCH pattern] [COUNT batch]",
    "ZSCAN zset 0 [MATCH pattern] [COUNT batch]",
    "SORT (list | zset) BY NOSORT [LIMIT index index] [DESC]",
];

/// Too sweeping to be as likely as the rest, or out of place.
pub const RARE: &[&str] = &[
    "SWAPDB db db",
    "SWAPDB db db",
    "(FLUSHDB | FLUSHDB | FLUSHALL) [SYNC | ASYNC]",
    "(EXEC | DISCARD | UNWATCH)",
    "NOSUCHCOMMAND [{word}]",
];

/// What takes the key `it` well past the inline limit, what to try there, and what brings it back.
pub struct Tide {
    pub kind: &'static str,
    pub rise: &'static str,
    pub families: &'static [&'static [&'static str]],
    pub ebb: &'static str,
}

pub const TIDES: &[Tide] = &[
    Tide {
        kind: "string",
        rise: "(SET it | APPEND it | SETRANGE it offset) essay",
        families: &[STRINGS, BITMAPS],
        ebb: "SET it word [KEEPTTL]",
    },
    Tide {
        kind: "list",
        rise: "(LPUSH | RPUSH) it crowd",
        families: &[LISTS],
        ebb: "LTRIM it (0 0 | 7 7 | -1 -1)",
    },
    Tide {
        kind: "hash",
        rise: "HSET it word word crowd-with-values",
        families: &[HASHES],
        ebb: "HDEL it crowd",
    },
    Tide { kind: "set", rise: "SADD it word crowd", families: &[SETS], ebb: "SREM it crowd" },
    Tide {
        kind: "zset",
        rise: "ZADD it score word crowd-with-scores",
        families: &[SORTED_SETS],
        ebb: "(ZREM it crowd | ZREMRANGEBYRANK it 1 -1)",
    },
    Tide {
        kind: "lexicon",
        rise: "ZADD it crowd-with-zeros",
        families: &[LEXICONS],
        ebb: "ZREMRANGEBYRANK it 0 -2",
    },
];
