//! Redis keys on simulated drives: what survives a crash, and what becomes of their pages.

mod audit;
mod model;
mod power_cuts;
mod reclaiming;

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use bytes::BytesMut;
use drumlin::config::Redis;
use drumlin::redis::{Next, Service, Session};
use tokio::task::spawn_local;

use crate::machine::{Machine, Node, WORKERS};

type Command = Vec<Vec<u8>>;

fn words(line: &str) -> Command {
    line.split(' ').map(Vec::from).collect()
}

fn address() -> SocketAddr {
    ([127, 0, 0, 1], 6379).into()
}

/// A machine with a Redis namespace on one drive of so many blocks of 256 KiB.
fn machine(blocks: u64, seed: u64) -> Machine {
    let mut machine = Machine::with_blocks_of(256 << 10, 1, blocks, 512, seed);
    machine.config.redis = Some(Redis::new(address()));
    machine
}

async fn serve(node: &Node) -> Rc<Service> {
    let service = Rc::new(Service::open(Arc::clone(&node.engine), None, "test").await.unwrap());
    for worker in &node.workers {
        let (service, worker) = (Rc::clone(&service), Rc::clone(worker));
        spawn_local(async move { service.run_on(&worker).await });
    }
    service
}

struct Client<'a>(Session<'a>);

impl<'a> Client<'a> {
    fn new(service: &'a Service, node: &'a Node, number: usize) -> Self {
        Self(service.connect(&node.workers[number % WORKERS], address(), address()))
    }

    /// The replies to a pipeline, as they would be sent.
    async fn send(&mut self, commands: &[Command]) -> Vec<u8> {
        let (mut input, mut output) = (BytesMut::new(), Vec::new());
        commands.iter().for_each(|command| input.extend(array(command)));
        let (mut sent, mut next) = (Vec::new(), Next::Step);
        while next == Next::Step {
            next = self.0.step(&mut input, &mut output).await;
            assert!(self.0.release(&output).await, "a flush failed");
            sent.append(&mut output);
        }
        sent
    }

    async fn run(&mut self, line: &str) -> String {
        String::from_utf8(self.send(&[words(line)]).await).unwrap().trim_end().to_owned()
    }

    /// Runs a command whose last arguments are `count` values of `bytes` each.
    async fn fill(&mut self, line: &str, count: usize, bytes: usize) -> String {
        let command = [words(line), vec![vec![b'x'; bytes]; count]].concat();
        String::from_utf8(self.send(&[command]).await).unwrap().trim_end().to_owned()
    }
}

fn bulk(bytes: &[u8]) -> Vec<u8> {
    [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

fn array(items: &[Vec<u8>]) -> Vec<u8> {
    let header = format!("*{}\r\n", items.len()).into_bytes();
    items.iter().fold(header, |mut all, item| {
        all.extend(bulk(item));
        all
    })
}

#[test]
fn a_stranger_from_another_machine_is_not_let_in_when_the_password_goes() {
    let life = async |node: &mut Node| {
        let service = serve(node).await;
        let mut local = Client::new(&service, node, 0);
        assert_eq!(local.run("CONFIG SET requirepass secret").await, "+OK");
        let elsewhere = ([192, 0, 2, 1], 1).into();
        let mut stranger = Client(service.connect(&node.workers[1], elsewhere, address()));
        assert!(stranger.run("DBSIZE").await.starts_with("-NOAUTH"));
        assert_eq!(local.run("CONFIG SET requirepass ").await, "+OK");
        assert!(stranger.run("DBSIZE").await.starts_with("-DENIED"));
    };
    machine(20, 0).run(life).unwrap();
}
