//! A script is one transaction, whatever keys it finds that it needs.

use std::thread;

use super::{Client, eval, start};
use crate::redis::client::{Value, encode};

#[test]
fn undeclared_keys_stay_atomic_among_many_connections() {
    const ROUNDS: usize = 60;
    let (server, mut client) = start("");
    // Each tries to swallow the retry that a key in use causes. The loop makes them overlap.
    let callers = [
        "redis.call",
        "function(...) return select(2, pcall(redis.call, ...)) end",
        "function(...) local a = {...} \
         return select(2, xpcall(function() return redis.call(unpack(a)) end, function() return 0 end)) end",
        "function(...) \
         return select(2, coroutine.resume(coroutine.create(function(...) return redis.call(...) end), ...)) or 0 end",
    ];
    thread::scope(|scope| {
        for (seed, caller) in (0..8).zip(callers.iter().cycle()) {
            let script = format!(
                "local call = {caller}
                 local from, to = 'account' .. ARGV[1], 'account' .. ARGV[2]
                 call('SET', from, (call('GET', from) or 0) - 1)
                 for i = 1, 1e5 do end
                 call('SET', to, (call('GET', to) or 0) + 1)
                 call('INCR', 'transfers')
                 local sum = 0
                 for i = 0, 3 do sum = sum + (call('GET', 'account' .. i) or 0) end
                 return sum"
            );
            let (mut client, mut random) = (Client::of(&server), fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                for _ in 0..ROUNDS {
                    let [from, to] = [(); 2].map(|()| random.u8(..4).to_string());
                    assert_eq!(client.call(&["EVAL", &script, "0", &from, &to]), "0");
                }
            });
        }
    });
    assert_eq!(client.run("GET transfers"), &*(8 * ROUNDS).to_string());
}

/// As a job queue's scheduler does: the queue's name is in the job.
const ENQUEUE: &str = "
    local job = cjson.decode(ARGV[1])
    redis.call('INCR', KEYS[1])
    redis.call('RPUSH', 'queue:' .. job.queue, cmsgpack.pack(job))
    if job.stalls then redis.log(redis.LOG_WARNING, 'midway') while true do end end
    redis.call('HSET', 'job:' .. job.id, 'queue', job.queue)
    return job.id";

/// The counter, the jobs in queues, and how many of those have their hash.
const AUDIT: &str = "
    local queued, whole = 0, 0
    for queue = 0, 2 do
        for _, packed in ipairs(redis.call('LRANGE', 'queue:' .. queue, 0, -1)) do
            queued = queued + 1
            whole = whole + redis.call('EXISTS', 'job:' .. cmsgpack.unpack(packed).id)
        end
    end
    return {redis.call('GET', 'count'), queued, whole}";

fn enqueue(id: usize, stalls: bool) -> Vec<u8> {
    let job =
        serde_json::json!({"id": id, "queue": id % 3, "stalls": stalls, "data": "x".repeat(900)});
    encode(&["EVAL", ENQUEUE, "1", "count", &job.to_string()])
}

#[test]
fn a_crash_keeps_all_of_a_script_or_none() {
    let (mut server, mut client) = start("");
    client.write(&enqueue(0, false));
    assert_eq!(client.read(), "0");
    client.write(&enqueue(1, true));
    server.process.await_log("midway");
    server = server.crash_and_restart();
    assert_eq!(eval(&mut Client::of(&server), AUDIT), "[1, 1, 1]");

    let mut acknowledged = 1;
    for round in 1..=3 {
        let mut clients: Vec<_> = (0..4).map(|_| Client::of(&server)).collect();
        for id in 0..200 {
            clients[id % 4].write(&enqueue(round * 1000 + id, false));
        }
        assert!(matches!(clients[0].read(), Value::Integer(_)));
        server = server.crash_and_restart();
        acknowledged += 1;
        for client in &mut clients {
            acknowledged += std::iter::from_fn(|| client.try_read()).count();
        }
        let mut client = Client::of(&server);
        let count: usize = client.run("GET count").to_string().parse().unwrap();
        assert!(count >= acknowledged, "{count} < {acknowledged}");
        assert_eq!(eval(&mut client, AUDIT), format!("[{count}, {count}, {count}]"));
        assert_eq!(client.run("DBSIZE"), &*(count + 4).to_string());
    }
}
