//! `kill -9` under load. `KILLS=50` sets how many each I/O path and size gets.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use drumlin::aerospike::wire::ResultCode;
use fastrand::Rng;

use crate::common::{IO_PATHS, Node};
use crate::connection::{Command, Connection, add_one};

const WRITERS: u64 = 12;
const KEYS_EACH: usize = 200;

/// The only writer of its keys, so it knows what each must hold.
struct Writer {
    name: u64,
    rng: Rng,
    values: Vec<Option<Vec<u8>>>,
    /// The write that was unanswered at the crash.
    in_doubt: Option<(usize, Option<Vec<u8>>)>,
}

/// The counter that all writers add to.
#[derive(Default)]
struct Counter {
    sent: AtomicU64,
    acknowledged: AtomicU64,
}

impl Writer {
    fn key(&self, number: usize) -> String {
        format!("{}/{number}", self.name)
    }

    fn write_until_crash(
        &mut self,
        mut connection: Connection,
        counter: &Counter,
    ) -> io::Result<()> {
        loop {
            let number = self.rng.usize(..KEYS_EACH);
            let length = [20, 1000, 1000, 30_000][self.rng.usize(..4)];
            let mut bytes = vec![0; self.rng.usize(1..length)];
            self.rng.fill(&mut bytes);
            let value = (self.rng.u8(..4) > 0).then_some(bytes);
            self.in_doubt = Some((number, value.clone()));
            let (command, expected) = match (&value, &self.values[number]) {
                (Some(bytes), _) => (Command::put(&self.key(number), bytes), ResultCode::OK),
                (None, Some(_)) => (Command::delete(&self.key(number)), ResultCode::OK),
                (None, None) => (Command::delete(&self.key(number)), ResultCode::NOT_FOUND),
            };
            assert_eq!(connection.try_run(&command)?.header.result, expected);
            (self.values[number], self.in_doubt) = (value, None);

            counter.sent.fetch_add(1, Relaxed);
            let increment = Command::operate("counter", &[add_one("n")]);
            assert_eq!(connection.try_run(&increment)?.header.result, ResultCode::OK);
            counter.acknowledged.fetch_add(1, Relaxed);
        }
    }

    fn check(&mut self, connection: &mut Connection) {
        let in_doubt = self.in_doubt.take();
        for number in 0..KEYS_EACH {
            let found = fetch(connection, &self.key(number));
            if in_doubt.as_ref().is_some_and(|doubt| (doubt.0, &doubt.1) == (number, &found)) {
                self.values[number] = found;
            } else {
                assert!(found == self.values[number], "key {} is wrong", self.key(number));
            }
        }
    }
}

fn fetch(connection: &mut Connection, key: &str) -> Option<Vec<u8>> {
    let mut reply = connection.try_run(&Command::get(key)).unwrap();
    assert!([ResultCode::OK, ResultCode::NOT_FOUND].contains(&reply.header.result));
    reply.values.pop()
}

fn check(address: SocketAddr, writers: &mut [Writer], counter: &Counter) {
    let mut connection = Connection::to(address);
    writers.iter_mut().for_each(|writer| writer.check(&mut connection));
    let count = fetch(&mut connection, "counter");
    let count = count.map_or(0, |bytes| u64::from_be_bytes(bytes.try_into().unwrap()));
    let possible = counter.acknowledged.swap(count, Relaxed)..=counter.sent.swap(count, Relaxed);
    assert!(possible.contains(&count), "the counter is {count}, outside {possible:?}");
}

#[test]
fn kill_9_loses_no_acknowledged_write_and_revives_no_deleted_record() {
    let kills = std::env::var("KILLS").map_or(4, |kills| kills.parse().unwrap());
    // The one size keeps the cleaner always at work, and the other has a stream for each worker.
    for (io, size) in IO_PATHS.into_iter().flat_map(|io| [(io, "64MiB"), (io, "2GiB")]) {
        let node = Node::new(io, &format!("files = ['a.dat', 'b.dat']\nfilesize = '{size}'"));
        let (mut rng, counter) = (Rng::with_seed(9), Counter::default());
        let values = vec![None; KEYS_EACH];
        let new = |name| Writer { name, rng: rng.fork(), values: values.clone(), in_doubt: None };
        let mut writers: Vec<_> = (0..WRITERS).map(new).collect();
        let mut process = node.start();
        for _ in 0..kills {
            let target = counter.acknowledged.load(Relaxed) + rng.u64(1..2500);
            thread::scope(|scope| {
                let start = |writer| {
                    let (connection, counter) = (Connection::to(process.address), &counter);
                    scope.spawn(move || Writer::write_until_crash(writer, connection, counter))
                };
                let threads: Vec<_> = writers.iter_mut().map(start).collect();
                while counter.acknowledged.load(Relaxed) < target {
                    if threads.iter().any(|thread| thread.is_finished()) {
                        process.kill();
                        panic!("a writer stopped before the crash");
                    }
                    thread::sleep(std::time::Duration::from_millis(1));
                }
                process.kill();
            });
            process = node.start();
            check(process.address, &mut writers, &counter);
        }
        println!("{io}, {size}: {kills} kills, {} writes", 2 * counter.acknowledged.load(Relaxed));
    }
}
