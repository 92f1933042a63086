//! String, bitmap and key commands at their limits and on large values.

use super::client::{Client, Value};
use crate::common::Server;

const MIB: usize = 1 << 20;

fn start() -> (Server, Client) {
    let server = Server::start_redis("auto", "");
    let client = Client::of(&server);
    (server, client)
}

fn set(client: &mut Client, key: &str, value: &[u8]) {
    assert_eq!(client.call(&[b"SET", key.as_bytes(), value]), "OK");
}

fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

#[test]
fn the_last_bit_of_the_longest_string_can_be_used_and_none_beyond() {
    let (server, mut client) = start();
    let last = u32::MAX;
    assert_eq!(client.run(&format!("SETBIT bits {last} 1")), "0");
    let too_long = "-ERR string exceeds maximum allowed size (proto-max-bulk-len)";
    assert_eq!(client.run("APPEND bits x"), too_long);
    assert_eq!(client.run(&format!("SETRANGE bits {} xy", 512 * MIB - 1)), too_long);
    assert_eq!(client.run(&format!("BITFIELD bits SET u8 0 255 SET u2 {last} 0")), too_long);
    assert_eq!(client.run("INCR bits"), "-ERR value is not an integer or out of range");

    let server = server.crash_and_restart();
    let mut client = Client::of(&server);
    assert_eq!(client.run("STRLEN bits"), Value::Integer(512 << 20));
    assert_eq!(client.run("BITPOS bits 1"), Value::Integer(last.into()));
    assert_eq!(client.run("BITCOUNT bits -9 -1 BIT"), "1");
    assert_eq!(client.run(&format!("BITFIELD_RO bits GET u8 {last}")), "[128]");
}

#[test]
fn bitop_streams_long_strings_even_into_one_of_its_sources() {
    let (_server, mut client) = start();
    let (long, short) = (noise(1, 3 * MIB + 5), noise(2, MIB + 77));
    set(&mut client, "short", &short);
    for operator in ["AND", "XOR"] {
        let combine = |(a, b): (&u8, &u8)| if operator == "AND" { a & b } else { a ^ b };
        let padded = short.iter().chain(std::iter::repeat(&0));
        let expected: Vec<u8> = long.iter().zip(padded).map(combine).collect();
        set(&mut client, "long", &long);
        client.run(&format!("BITOP {operator} long short long"));
        let ones = expected.iter().map(|byte| i64::from(byte.count_ones())).sum();
        assert_eq!(client.run("BITCOUNT long"), Value::Integer(ones), "{operator}");
        assert!(client.run("GET long") == Value::Bulk(expected), "{operator}");
    }
}

#[test]
fn lcs_takes_tables_up_to_its_bound_in_any_shape() {
    let (_server, mut client) = start();
    for (rows, columns) in [(1 << 13, 1 << 14), (1 << 4, 1 << 23)] {
        let a = vec![b'x'; rows - 1];
        set(&mut client, "a", &a);
        set(&mut client, "b", &[a.clone(), vec![b'y'; columns - rows]].concat());
        assert_eq!(client.run("LCS a b"), Value::Bulk(a.clone()));
        assert_eq!(client.run("LCS b a LEN"), Value::Integer(a.len() as i64));
        client.run("APPEND b y");
        assert!(client.run("LCS a b").to_string().starts_with("-ERR Insufficient memory"));
    }
}

#[test]
fn a_sort_too_large_for_memory_is_refused_but_its_top_can_be_had() {
    let (_server, mut client) = start();
    let weight = vec![b'w'; MIB];
    set(&mut client, "weight:heavy", &weight);
    let elements = [&["RPUSH", "list"][..], &["heavy"; 300], &["light"]].concat();
    assert_eq!(client.call(&elements), "301");
    let refusal = client.run("SORT list BY weight:* ALPHA STORE list").to_string();
    assert!(refusal.starts_with("-ERR SORT would need more than 256 MiB"), "{refusal}");
    assert_eq!(client.run("LLEN list"), "301");
    assert_eq!(client.run("SORT list BY weight:* ALPHA LIMIT 0 2"), "[light, heavy]");
}

#[test]
fn sort_reads_the_old_value_of_its_destination_in_every_batch() {
    let (_server, mut client) = start();
    set(&mut client, "result", b"old");
    client.call(&[&["RPUSH", "list"][..], &["result"; 1000]].concat());
    assert_eq!(client.run("SORT list BY nosort GET * STORE result"), "1000");
    assert_eq!(client.run("LRANGE result 0 -1").items(), vec![Value::Bulk(b"old".into()); 1000]);
}

#[test]
fn a_script_gets_an_unsorted_set_in_alphabetical_order() {
    let (_server, mut client) = start();
    client.run("SADD set c a b");
    assert_eq!(client.run("SORT set BY nosort"), "[c, a, b]");
    assert_eq!(client.run("EVAL return(redis.call('SORT','set','BY','nosort')) 0"), "[a, b, c]");
}

#[test]
fn object_tells_small_values_from_paged_ones_and_invents_no_access_times() {
    let (_server, mut client) = start();
    client.run("RPUSH list a");
    assert_eq!(client.run("OBJECT ENCODING list"), "listpack");
    client.call(&[&b"RPUSH"[..], b"list", &noise(1, MIB)]);
    assert_eq!(client.run("OBJECT ENCODING list"), "quicklist");
    let Value::Integer(bytes) = client.run("MEMORY USAGE list") else { panic!("no size") };
    assert!((MIB..2 * MIB).contains(&(bytes as usize)), "{bytes}");
    assert!(client.run("OBJECT IDLETIME list").to_string().ends_with("are not tracked"));
    assert_eq!(client.run("OBJECT IDLETIME missing"), "nil");
}
