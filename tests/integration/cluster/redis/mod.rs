//! Redis clients of a cluster, in each `redis-mode`.

mod collections;
mod differential;
mod proxy;
mod pubsub;
mod real_clients;
mod slots;
mod standalone;

use std::collections::BTreeMap;
use std::net::SocketAddr;

use crc::{CRC_16_XMODEM, Crc};

use super::harness::{Cluster, Settings, eventually, redis_namespace};
use crate::redis::client::{Client, Value, encode};

/// Each is also the name of its namespace.
const STANDALONE: &str = "standalone";
const CLUSTER: &str = "cluster";
const PROXY: &str = "proxy";

const CROSS_SLOT: &str = "-CROSSSLOT Keys in request don't hash to the same slot";

fn settings(modes: &[&str]) -> Settings {
    let namespaces: String = modes.iter().map(|mode| redis_namespace(mode, mode)).collect();
    // A starved machine must not pass for a dead node.
    Settings::new(&namespaces).with("failure-timeout = '3s'")
}

fn three_nodes(modes: &[&str]) -> Cluster {
    Cluster::new(3, &settings(modes)).started()
}

fn slot_of(tag: &str) -> u16 {
    Crc::<u16>::new(&CRC_16_XMODEM).checksum(tag.as_bytes()) % 16384
}

/// One key in each partition.
fn key_of_each_partition() -> Vec<String> {
    let mut keys = BTreeMap::new();
    for key in (0..).map(|number| format!("k{number}")) {
        if keys.insert(slot_of(&key) / 4, key).is_none() && keys.len() == 4096 {
            break;
        }
    }
    keys.into_values().collect()
}

fn sorted(keys: &[Value]) -> Vec<String> {
    let mut keys: Vec<_> = keys.iter().map(Value::to_string).collect();
    keys.sort();
    keys
}

impl Cluster {
    fn client(&self, number: usize, mode: &str) -> Client {
        Client::connect(self.redis(number, mode))
    }

    fn node_at(&self, address: &str, mode: &str) -> Option<usize> {
        let address: SocketAddr = address.parse().unwrap();
        self.running().find(|number| self.redis(*number, mode) == address)
    }

    /// The standalone namespace's, once all running nodes name the same one of them.
    fn master(&self) -> usize {
        eventually(|| {
            let named = self.running().map(|number| {
                let reply = self
                    .client(number, STANDALONE)
                    .run("SENTINEL get-master-addr-by-name standalone");
                self.node_at(&format!("{}:{}", reply.items()[0], reply.items()[1]), STANDALONE)
            });
            let named: Vec<_> = named.collect();
            named[0].filter(|_| named.iter().all(|it| *it == named[0])).ok_or(format!("{named:?}"))
        })
    }

    /// The running nodes but one.
    fn others(&self, number: usize) -> Vec<usize> {
        self.running().filter(|other| *other != number).collect()
    }

    /// A key whose master in a spread namespace is this node, which shows by its count of keys.
    fn key_on(&self, number: usize, mode: &str) -> String {
        let mut client = self.client(number, mode);
        let is_here = |key: &String| {
            let before = client.info("db0");
            client.run(&format!("SET {key} 0"));
            let is_here = client.info("db0") != before;
            client.run(&format!("DEL {key}"));
            is_here
        };
        (0..1000).map(|it| format!("on{it}")).find(is_here).unwrap()
    }
}

impl Client {
    /// Sends all of the commands before it reads their replies.
    fn pipeline(&mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Value> {
        let encoded = |line: &str| encode(&line.split(' ').collect::<Vec<_>>());
        let requests: Vec<_> = lines.into_iter().map(|line| encoded(line.as_ref())).collect();
        self.write(&requests.concat());
        requests.iter().map(|_| self.read()).collect()
    }

    /// The reply to the EXEC of these commands.
    fn transact(&mut self, lines: &[&str]) -> Value {
        self.pipeline([&["MULTI"], lines, &["EXEC"]].concat()).pop().unwrap()
    }

    /// Runs a command again for as long as its keys have no master.
    #[track_caller]
    fn insist(&mut self, line: &str) -> Value {
        eventually(|| match self.run(line) {
            Value::Error(error) if error.starts_with("CLUSTERDOWN") => Err(error),
            reply => Ok(reply),
        })
    }

    /// Every key that a whole scan returns, in order of name.
    fn scan(&mut self, options: &str) -> Vec<String> {
        let (mut keys, mut cursor) = (Vec::new(), "0".to_owned());
        loop {
            let reply = self.run(&format!("SCAN {cursor} {options}"));
            keys.extend_from_slice(reply.items()[1].items());
            cursor = reply.items()[0].to_string();
            if cursor == "0" {
                return sorted(&keys);
            }
        }
    }
}
