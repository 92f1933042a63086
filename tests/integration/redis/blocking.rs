//! Pops and moves that wait.

use std::thread;
use std::time::{Duration, Instant};

use super::client::{Client, Value};
use crate::common::{IO_PATHS, PATIENCE, Server};

/// A new client that has sent `command` and is waiting behind all earlier ones.
fn waiter(server: &Server, command: &str) -> Client {
    let mut observer = Client::of(server);
    let waiting: usize = observer.info("blocked_clients").unwrap().parse().unwrap();
    let mut client = Client::of(server);
    client.send(command);
    observer.await_info("blocked_clients", &(waiting + 1).to_string());
    client
}

#[test]
fn waiters_are_served_oldest_first() {
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    let mut waiters = [
        "BLPOP other jobs 0",
        "BRPOP jobs 0",
        "BLMPOP 0 1 jobs LEFT COUNT 2",
        "BLMOVE jobs taken LEFT RIGHT 0",
        "BLPOP jobs 0",
    ]
    .map(|command| waiter(&server, command));

    assert_eq!(client.run("RPUSH jobs a b c d e"), "5");
    assert_eq!(client.run("EXISTS jobs"), "0");
    for (waiter, reply) in waiters.iter_mut().zip(["[jobs, a]", "[jobs, e]", "[jobs, [b, c]]", "d"])
    {
        assert_eq!(waiter.read(), reply);
    }
    assert_eq!(client.info("blocked_clients").unwrap(), "1");
    assert_eq!(client.run("RPUSH jobs f g"), "2");
    assert_eq!(waiters[4].read(), "[jobs, f]");
    assert_eq!(client.run("LRANGE taken 0 -1"), "[d]");
}

#[test]
fn a_waiter_is_woken_only_by_its_own_type_and_database() {
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    let mut for_list = waiter(&server, "BLPOP key 0");
    let mut for_lowest = waiter(&server, "BZPOPMIN key 0");
    let mut for_highest = waiter(&server, "BZMPOP 0 1 key MAX COUNT 5");

    for command in ["SADD key m", "DEL key", "SELECT 1", "RPUSH key elsewhere", "SELECT 0"] {
        client.run(command);
    }
    assert_eq!(client.run("ZADD key 1 a 2.5 b 3 c"), "3");
    assert_eq!(for_lowest.read(), "[key, a, 1]");
    assert_eq!(for_highest.read(), "[key, [[c, 3], [b, 2.5]]]");
    assert_eq!(client.run("RPUSH key here"), "1");
    assert_eq!(for_list.read(), "[key, here]");
}

#[test]
fn a_move_wakes_the_waiters_of_its_destination() {
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    client.run("SET text x");
    let mut last = waiter(&server, "BLPOP third 0");
    let mut middle = waiter(&server, "BRPOPLPUSH second third 0");
    let mut refused = waiter(&server, "BRPOPLPUSH first text 0");
    let mut first = waiter(&server, "BRPOPLPUSH first second 0");

    client.run("LPUSH first parcel");
    assert!(refused.read().to_string().starts_with("-WRONGTYPE"));
    assert_eq!(first.read(), "parcel");
    assert_eq!(middle.read(), "parcel");
    assert_eq!(last.read(), "[third, parcel]");
    assert_eq!(client.run("EXISTS first second third"), "0");
}

#[test]
fn a_waiter_sees_only_the_end_of_a_transaction() {
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    let mut waiter = waiter(&server, "BLPOP jobs 0");
    for command in ["MULTI", "RPUSH jobs undone", "DEL jobs", "RPUSH jobs a", "LPUSH jobs b"] {
        client.run(command);
    }
    assert_eq!(client.run("EXEC"), "[1, 1, 1, 2]");
    assert_eq!(waiter.read(), "[jobs, b]");
}

#[test]
fn a_wait_ends_at_its_timeout_and_the_pipeline_goes_on() {
    let server = Server::start_redis("auto", "");
    let mut client = Client::of(&server);
    for command in [
        "BLPOP key 0.05",
        "BLMOVE key other LEFT LEFT 0.05",
        "BLMPOP 0.05 1 key LEFT",
        "BZPOPMAX key 0.05",
        "BZMPOP 0.05 1 key MIN",
    ] {
        let started = Instant::now();
        client.send(command);
        client.send("RPUSH key late");
        assert_eq!(client.read(), Value::NullArray, "{command}");
        assert!(started.elapsed() >= Duration::from_millis(50), "{command}");
        assert_eq!(client.read(), "1");
        assert_eq!(client.run("LPOP key"), "late");
    }
}

#[test]
fn a_waiter_that_disconnects_takes_nothing() {
    for io in IO_PATHS {
        let server = Server::start_redis(io, "");
        let mut client = Client::of(&server);
        let leaving = waiter(&server, "BLPOP jobs 0");
        let mut staying = waiter(&server, "BLPOP jobs 0");
        drop(leaving);
        client.await_info("blocked_clients", "1");

        client.run("RPUSH jobs a b");
        assert_eq!(staying.read(), "[jobs, a]");
        assert_eq!(client.run("LRANGE jobs 0 -1"), "[b]");
    }
}

#[test]
fn what_a_waiter_was_given_stays_taken_after_a_crash() {
    let server = Server::start_redis("auto", "");
    let mut waiter = waiter(&server, "BLMOVE jobs taken LEFT LEFT 0");
    let mut client = Client::of(&server);
    client.send("RPUSH jobs a b");
    assert_eq!(waiter.read(), "a");

    let server = server.crash_and_restart();
    let mut client = Client::of(&server);
    assert_eq!(client.run("LRANGE jobs 0 -1"), "[b]");
    assert_eq!(client.run("LRANGE taken 0 -1"), "[a]");
}

/// The numbers in a reply to a pop, whose other parts are keys and fractional scores.
fn jobs_in(reply: &Value) -> Vec<i64> {
    match reply {
        Value::Array(items) => items.iter().flat_map(jobs_in).collect(),
        Value::Error(error) => panic!("{error}"),
        other => other.to_string().parse().into_iter().collect(),
    }
}

/// Four producers fill the keys `a` and `b` while each of `pops` is repeated by a consumer.
fn assert_each_job_is_delivered_once(push: &str, pops: &[&str]) {
    const PRODUCERS: i64 = 4;
    const JOBS: i64 = 2000;
    let server = Server::start_redis("auto", "");
    let address = server.redis_address();
    let push = |client: &mut Client, job: i64| {
        let key = if job % 3 == 0 { "a" } else { "b" };
        let reply = client.run(&push.replace("KEY", key).replace("JOB", &job.to_string()));
        assert!(matches!(reply, Value::Integer(1..)), "{reply}");
    };
    // A negative job sends a consumer home.
    let consume = |pop: &str| {
        let (mut client, mut jobs) = (Client::connect(address), Vec::new());
        while jobs.iter().all(|&job| job >= 0) {
            jobs.extend(jobs_in(&client.run(pop)));
        }
        jobs
    };

    let mut delivered: Vec<_> = thread::scope(|scope| {
        let consumers: Vec<_> = pops.iter().map(|pop| scope.spawn(|| consume(pop))).collect();
        thread::scope(|producers| {
            for first in 0..PRODUCERS {
                producers.spawn(move || {
                    let mut client = Client::connect(address);
                    (first..JOBS)
                        .step_by(PRODUCERS as usize)
                        .for_each(|job| push(&mut client, job));
                });
            }
        });
        let mut client = Client::connect(address);
        for dismissal in 1..=pops.len() as i64 {
            let started = Instant::now();
            while client.run("EXISTS a b") != "0" {
                assert!(started.elapsed() < PATIENCE, "jobs were left while consumers waited");
            }
            push(&mut client, -dismissal);
        }
        consumers.into_iter().flat_map(|consumer| consumer.join().unwrap()).collect()
    });
    delivered.sort_unstable();
    assert_eq!(delivered, Vec::from_iter(-(pops.len() as i64)..JOBS));
}

// The shortest timeouts keep running out just as a job arrives.
#[test]
fn every_element_reaches_exactly_one_of_many_consumers() {
    let pops = [
        "BLPOP a b 0",
        "BRPOP b a 0",
        "BLPOP a b 0.001",
        "BLMPOP 0 2 a b LEFT COUNT 3",
        "BLMPOP 0.001 2 b a RIGHT",
    ];
    assert_each_job_is_delivered_once("RPUSH KEY JOB", &pops);
}

#[test]
fn every_member_reaches_exactly_one_of_many_consumers() {
    let pops = ["BZPOPMIN a b 0", "BZPOPMAX b a 0.001", "BZMPOP 0 2 a b MIN COUNT 3"];
    assert_each_job_is_delivered_once("ZADD KEY JOB.5 JOB", &pops);
}
