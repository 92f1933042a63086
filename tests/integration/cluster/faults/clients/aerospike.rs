//! Aerospike clients. A value is a string in one bin.

use std::net::SocketAddr;

use aerospike::{Bins, ClientPolicy, GenerationPolicy, ReadPolicy, WritePolicy, as_bin, as_key};
use drumlin::aerospike::wire::{Flags, Op, ResultCode, op, particle};
use tokio::runtime::{self, Runtime};

use super::{Client, Key, decode, encode, timeout};
use crate::cluster::faults::history::{Call, Outcome, Value};
use crate::connection::{Command, Connection, blob};

fn timeout_ms() -> u32 {
    timeout().as_millis() as u32
}

pub struct Official {
    client: aerospike::Client,
    namespace: String,
    /// Has a thread of its own, on which the client polls the nodes.
    runtime: Runtime,
}

impl Official {
    pub fn connect(namespace: &str, nodes: &[SocketAddr]) -> anyhow::Result<Self> {
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let seeds = Vec::from_iter(nodes.iter().map(ToString::to_string)).join(",");
        let runtime = runtime.unwrap();
        let client = runtime.block_on(aerospike::Client::new(&ClientPolicy::default(), &seeds));
        Ok(Self { client: client?, namespace: namespace.into(), runtime })
    }

    async fn send(&self, key: &Key, call: &Call) -> aerospike::Result<Outcome> {
        let key = as_key!(self.namespace.as_str(), "s", key.name.as_str());
        let (mut read, mut write) = (ReadPolicy::default(), WritePolicy::default());
        read.base_policy.total_timeout = timeout_ms();
        write.base_policy.total_timeout = timeout_ms();
        assert_eq!(write.base_policy.max_retries, 0);
        let bins = |id| [as_bin!("v", encode(&[id]))];
        match *call {
            Call::Read => {
                let record = self.client.get(&read, &key, Bins::All).await?;
                return Ok(found(&record.bins["v"].to_string(), record.generation));
            }
            Call::Write(id) => self.client.put(&write, &key, &bins(id)).await?,
            Call::Append(id) => self.client.append(&write, &key, &bins(id)).await?,
            Call::Delete if self.client.delete(&write, &key).await? => {}
            Call::Delete => return Ok(Outcome::Declined),
            Call::Swap(ref seen, id) => {
                write.generation_policy = GenerationPolicy::ExpectGenEqual;
                write.generation = seen.generation.unwrap();
                self.client.put(&write, &key, &bins(id)).await?;
            }
        }
        Ok(Outcome::Applied)
    }
}

impl Client for Official {
    fn call(&mut self, key: &Key, call: &Call) -> Outcome {
        self.runtime.block_on(self.send(key, call)).unwrap_or_else(|error| {
            match (error.server_result_code(), error.in_doubt()) {
                (Some(code), _) => failed(call, ResultCode(code.into())),
                (None, true) => Outcome::Unknown("no reply".into()),
                (None, false) => Outcome::Refused("no node".into()),
            }
        })
    }

    fn recovers(&self) -> bool {
        true
    }
}

pub struct Bare {
    connection: Connection,
    namespace: String,
}

impl Bare {
    pub fn connect(namespace: &str, node: SocketAddr) -> anyhow::Result<Self> {
        // It outwaits the timeout that it states, and so hears what the node says at that time.
        let connection = Connection::try_to(node, timeout() * 3 / 2)?;
        Ok(Self { connection, namespace: namespace.into() })
    }
}

impl Client for Bare {
    fn call(&mut self, key: &Key, call: &Call) -> Outcome {
        let text = match *call {
            Call::Write(id) | Call::Append(id) | Call::Swap(_, id) => encode(&[id]),
            Call::Read | Call::Delete => String::new(),
        };
        let write = |kind| {
            let op = Op { particle: particle::STRING, ..blob(kind, "v", text.as_bytes()) };
            Command::new(Flags::WRITE, &key.name, &[op])
        };
        let command = match call {
            Call::Read => Command::get(&key.name),
            Call::Write(_) => write(op::WRITE),
            Call::Append(_) => write(op::APPEND),
            Call::Delete => Command::delete(&key.name),
            Call::Swap(seen, _) => {
                let mut command = write(op::WRITE).with_flags(Flags::GENERATION_EQUAL);
                command.header.generation = seen.generation.unwrap();
                command
            }
        };
        let command = command.in_namespace(&self.namespace).with_timeout_ms(timeout_ms());
        match (self.connection.try_run(&command), call) {
            (Err(_), _) => Outcome::Unknown("no reply".into()),
            (Ok(reply), _) if reply.header.result != ResultCode::OK => {
                failed(call, reply.header.result)
            }
            (Ok(reply), Call::Read) => {
                found(str::from_utf8(&reply.values[0]).unwrap(), reply.header.generation)
            }
            (Ok(_), _) => Outcome::Applied,
        }
    }
}

fn found(text: &str, generation: u32) -> Outcome {
    Outcome::Read(Value { ids: decode(text), generation: Some(generation) })
}

fn failed(call: &Call, code: ResultCode) -> Outcome {
    match (call, code) {
        (Call::Read, ResultCode::NOT_FOUND) => found("", 0),
        (Call::Delete, ResultCode::NOT_FOUND) => Outcome::Declined,
        (Call::Swap(..), ResultCode::GENERATION) => Outcome::Declined,
        (_, ResultCode::TIMEOUT) => Outcome::Unknown("code 9".into()),
        (_, ResultCode::UNAVAILABLE) => Outcome::Refused("code 11".into()),
        _ => panic!("no fault explains {code:?} in answer to {call:?}"),
    }
}
