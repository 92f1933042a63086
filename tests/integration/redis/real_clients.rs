//! Real Redis clients, with their default options.

use std::process::Command;

use super::real;
use crate::common::{IO_PATHS, Server};
use crate::install::{PROJECT, node, pytest, run};

/// Runs `test` on one I/O path without a password, and on the other with one.
fn with_and_without_a_password(test: impl Fn(&str)) {
    let logins = [("", ""), ("requirepass = 'sesame'", "default:sesame@")];
    for (io, (setting, login)) in IO_PATHS.into_iter().zip(logins) {
        let server = Server::start_redis(io, setting);
        test(&format!("redis://{login}{}", server.redis_address()));
    }
}

fn program(name: &str, url: &str, arguments: &str) -> Command {
    let mut command = real::program(name);
    command.args(["-u", url]).args(arguments.split(' '));
    command
}

#[test]
fn redis_py_and_the_examples_work() {
    with_and_without_a_password(|url| drop(run(pytest("redis").env("DRUMLIN_URL", url))));
}

#[test]
fn ioredis_works() {
    let tests = format!("{PROJECT}/tests/node/ioredis.test.js");
    with_and_without_a_password(|url| {
        run(node().args(["--test", &tests]).env("DRUMLIN_URL", url));
    });
}

#[test]
fn redis_cli_works() {
    with_and_without_a_password(|url| {
        let cli = |arguments| run(&mut program("redis-cli", url, arguments));
        assert_eq!(cli("HSET user name ada"), "1\n");
        assert_eq!(cli("-3 --no-raw HGETALL user"), "1# \"name\" => \"ada\"\n");
        assert_eq!(cli("-n 2 -r 3 RPUSH inbox hello"), "1\n2\n3\n");
        assert_eq!(cli("-n 2 --scan"), "inbox\n");
        assert!(cli("-n 2 --bigkeys").contains("1 lists with 3 items"));
        assert!(cli("--memkeys").contains("1 hashs with"));

        let mut commands = tempfile::NamedTempFile::new().unwrap();
        std::io::Write::write_all(&mut commands, "INCR count\r\n".repeat(1000).as_bytes()).unwrap();
        let piped = run(program("redis-cli", url, "--pipe").stdin(commands.reopen().unwrap()));
        assert!(piped.contains("errors: 0, replies: 1000"), "{piped}");
        assert_eq!(cli("GET count"), "1000\n");
    });
}

#[test]
fn redis_benchmark_runs_its_default_tests() {
    with_and_without_a_password(|url| {
        let output = program("redis-benchmark", url, "-n 100 --csv").output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        // Since 7.2 its last test is of streams, which are not supported. Any error ends the run.
        let stopped_at_streams = err.starts_with("Error from server: ERR unknown command 'XADD'");
        assert!(stopped_at_streams || (output.status.success() && err.is_empty()), "{out}{err}");
        for test in ["PING_INLINE", "SET", "SPOP", "ZPOPMIN", "LRANGE_600", "MSET"] {
            assert!(out.contains(&format!("\n\"{test}")), "{test} is not in {out}");
        }
    });
}
