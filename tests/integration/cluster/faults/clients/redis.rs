//! The `redis` crate's clients. A ledger is a list, and any other value a string.

use std::net::SocketAddr;

use redis::cluster::{ClusterClient, ClusterConnection};
use redis::{Connection, ConnectionLike, RedisResult, cmd};

use super::{Client, Key, decode, encode, timeout};
use crate::cluster::faults::history::{Call, Outcome, Value};

const SWAP: &str = "if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
                    redis.call('SET', KEYS[1], ARGV[2]) return 1";

pub struct Redis<C>(C);

fn url(node: &SocketAddr) -> String {
    format!("redis://{node}")
}

pub fn to_node(node: SocketAddr) -> RedisResult<Redis<Connection>> {
    open(&redis::Client::open(url(&node))?)
}

/// Asks as Jedis does. The crate's own Sentinel client refuses a Sentinel that also holds data.
pub fn to_master(namespace: &str, sentinels: &[SocketAddr]) -> RedisResult<Redis<Connection>> {
    let ask = |sentinel: &SocketAddr| {
        let Redis(mut connection) = to_node(*sentinel)?;
        cmd("SENTINEL").arg("get-master-addr-by-name").arg(namespace).query(&mut connection)
    };
    let master: RedisResult<(String, u16)> =
        sentinels[1..].iter().fold(ask(&sentinels[0]), |found, it| found.or_else(|_| ask(it)));
    open(&redis::Client::open(master?)?)
}

/// Any retry could send a write again, so even `MOVED` is an error. A new client has a new map.
pub fn to_cluster(nodes: &[SocketAddr]) -> RedisResult<Redis<ClusterConnection>> {
    let builder = ClusterClient::builder(nodes.iter().map(url)).retries(0);
    let client = builder.connection_timeout(timeout()).response_timeout(timeout()).build()?;
    client.get_connection().map(Redis)
}

fn open(client: &redis::Client) -> RedisResult<Redis<Connection>> {
    let connection = client.get_connection_with_timeout(timeout())?;
    connection.set_read_timeout(Some(timeout()))?;
    Ok(Redis(connection))
}

impl<C: ConnectionLike> Redis<C> {
    fn send(&mut self, key: &Key, call: &Call) -> RedisResult<Outcome> {
        let (name, connection) = (&key.name, &mut self.0);
        let found = |text: String| Outcome::Read(Value { ids: decode(&text), generation: None });
        let count: u64 = match *call {
            Call::Read if key.is_ledger => {
                let ids: Vec<String> = cmd("LRANGE").arg(name).arg(0).arg(-1).query(connection)?;
                return Ok(found(ids.concat()));
            }
            Call::Read => {
                let text: Option<String> = cmd("GET").arg(name).query(connection)?;
                return Ok(found(text.unwrap_or_default()));
            }
            Call::Write(id) => cmd("SET").arg(name).arg(encode(&[id])).exec(connection).map(|()| 1),
            Call::Append(id) => {
                let append = if key.is_ledger { "RPUSH" } else { "APPEND" };
                cmd(append).arg(name).arg(encode(&[id])).query(connection)
            }
            Call::Delete => cmd("DEL").arg(name).query(connection),
            Call::Swap(ref seen, id) => {
                let values = [encode(&seen.ids), encode(&[id])];
                cmd("EVAL").arg(SWAP).arg(1).arg(name).arg(&values).query(connection)
            }
        }?;
        Ok(if count > 0 { Outcome::Applied } else { Outcome::Declined })
    }
}

impl<C: ConnectionLike> Client for Redis<C> {
    fn call(&mut self, key: &Key, call: &Call) -> Outcome {
        self.send(key, call).unwrap_or_else(|error| match error.code() {
            Some(code) => Outcome::Refused(code.into()),
            None if error.is_connection_refusal() => Outcome::Refused("no node".into()),
            None => Outcome::Unknown("no reply".into()),
        })
    }
}
