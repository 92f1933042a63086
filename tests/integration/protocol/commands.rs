//! Behaviour that the official clients hide or cannot ask for.

use std::time::{Duration, Instant, UNIX_EPOCH};

use drumlin::aerospike::wire::{EPOCH_SECONDS, Flags, Op, ResultCode, field, op, ttl};

use super::on_both_paths;
use crate::common::PATIENCE;
use crate::connection::{Command, Connection, ONE, add_one, blob, read};

/// Repeats `attempt` until the passing of time makes it true.
fn eventually(mut attempt: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !attempt() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn pipelined_commands_are_answered_in_order_and_see_each_other() {
    on_both_paths("", |server| {
        let mut connection = Connection::open(server);
        let add = Command::operate("counter", &[add_one("n"), read("n")]).encode();
        connection.send(&[add, Command::get("counter").encode()].concat().repeat(50));
        for count in (1..=50i64).flat_map(|count| [count; 2]) {
            assert_eq!(connection.reply().values, [count.to_be_bytes()]);
        }
    });
}

#[test]
fn every_operation_but_touch_has_a_result_when_asked() {
    on_both_paths("", |server| {
        let mut connection = Connection::open(server);
        connection.run(&Command::put("k", b"old"));
        let touch = Op { kind: op::TOUCH, ..read("") };
        let command = Command::operate("k", &[add_one("n"), touch, read("absent"), read("n")]);
        let reply = connection.run(&command.with_flags(Flags::RESPOND_ALL_OPS));
        assert_eq!(reply.values, [&[][..], &[], &ONE]);

        let all_between = [blob(op::APPEND, "v", b"er"), read(""), add_one("n")];
        let reply = connection.run(&Command::operate("k", &all_between).with_flags(Flags::GET_ALL));
        assert_eq!(reply.values, [&b"older"[..], &ONE]);
    });
}

#[test]
fn a_stored_key_outlives_writes_that_omit_it_and_refuses_another() {
    on_both_paths("", |server| {
        let mut connection = Connection::open(server);
        let replace = || Command::put("k", b"new").with_flags(Flags::CREATE_OR_REPLACE);
        let commands = [
            Command::get("k"),
            Command::exists("k"),
            Command::put("k", b"new"),
            replace(),
            Command::delete("k"),
        ];
        connection.run(&Command::put("k", b"old"));
        connection.run(&replace().with_field(field::KEY, b"\x03k"));
        connection.run(&Command::put("k", b"merged"));
        connection.run(&replace());
        for command in commands.clone() {
            let result = connection.result_of(&command.with_field(field::KEY, b"\x03other"));
            assert_eq!(result, ResultCode::KEY_MISMATCH);
        }
        for command in commands {
            connection.run(&command.with_field(field::KEY, b"\x03k"));
        }
    });
}

#[test]
fn a_record_stays_in_its_set() {
    on_both_paths("", |server| {
        let mut connection = Connection::open(server);
        connection.run(&Command::put("k", b"v"));
        for command in [Command::get("k"), Command::exists("k"), Command::delete("k")] {
            let elsewhere = command.clone().with_set(b"other");
            assert_eq!(connection.result_of(&elsewhere), ResultCode::PARAMETER);
            let move_out = Command::put("k", b"v").with_set(b"");
            assert_eq!(connection.result_of(&move_out), ResultCode::PARAMETER);
            connection.run(&command.with_set(b""));
        }
    });
}

#[test]
fn generation_65535_is_followed_by_1() {
    on_both_paths("durability = \"buffered\"", |server| {
        let mut connection = Connection::open(server);
        let put = Command::put("k", b"v");
        let puts = put.encode().repeat(257);
        let mut generation = 0;
        while generation < u16::MAX.into() {
            connection.send(&puts);
            for _ in 0..257 {
                generation += 1;
                assert_eq!(connection.reply().header.generation, generation);
            }
        }
        assert_eq!(connection.run(&put).header.generation, 1);
    });
}

#[test]
fn the_default_ttl_applies_unless_a_write_says_otherwise() {
    on_both_paths("default-ttl = \"1d\"", |server| {
        let mut connection = Connection::open(server);
        let mut expiry =
            |key, ttl| connection.run(&Command::put(key, b"v").with_ttl(ttl)).header.ttl;
        let tomorrow = (UNIX_EPOCH.elapsed().unwrap().as_secs() - EPOCH_SECONDS + 86_400) as u32;
        assert!(expiry("a", ttl::DEFAULT).abs_diff(tomorrow) < 60);
        assert!(expiry("b", ttl::UNCHANGED).abs_diff(tomorrow) < 60);
        assert_eq!(expiry("b", ttl::NEVER), 0);
        assert_eq!(expiry("b", ttl::UNCHANGED), 0);
    });
}

#[test]
fn an_expired_record_is_gone_and_a_read_can_put_that_off() {
    on_both_paths("", |server| {
        let mut connection = Connection::open(server);
        let first_expiry = connection.run(&Command::put("read", b"v").with_ttl(1000)).header.ttl;
        connection.run(&Command::put("brief", b"old").with_ttl(1));

        eventually(|| connection.result_of(&Command::exists("brief")) == ResultCode::NOT_FOUND);
        for command in [Command::get("brief"), Command::delete("brief")] {
            assert_eq!(connection.result_of(&command), ResultCode::NOT_FOUND);
        }
        let reborn = Command::operate("brief", &[blob(op::APPEND, "v", b"new"), read("v")]);
        let reply = connection.run(&reborn.with_flags(Flags::CREATE_ONLY));
        assert_eq!((reply.header.generation, &reply.values[0][..]), (1, &b"new"[..]));

        connection.run(&Command::get("read").with_ttl(50));
        assert_eq!(connection.run(&Command::get("read").with_ttl(100)).header.ttl, first_expiry);
        let renewed = connection.run(&Command::get("read"));
        assert!(renewed.header.ttl > first_expiry);
        assert_eq!((renewed.header.generation, &renewed.values[0][..]), (1, &b"v"[..]));
    });
}
