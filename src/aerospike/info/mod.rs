//! Info commands: the handshake, the polling by which clients follow a cluster, and statistics.

mod report;
mod share;
mod topology;

use std::io::Write;
use std::net::SocketAddr;

use percent_encoding::percent_encode_byte;
pub use topology::Cache as TopologyCache;
use topology::{ClientAddresses, Topology, join};

use super::wire::frame::{self, Kind};
use super::wire::{self, ResultCode};
use super::{MAX_MESSAGE_BYTES, Service};
use crate::record::PARTITIONS;

pub const MAX_REQUEST_BYTES: usize = 1 << 20;
/// Bounds the time for which one request holds a worker thread.
const MAX_COMMANDS: usize = 256;

/// The Aerospike release whose dialect is spoken. Clients choose what to send by it.
const BUILD: &str = "8.1.0.3";
/// Java and Go clients refuse a node that does not list `pscans`, even if they never scan.
const FEATURES: &str = "float;geo;peers;pipelining;pscans;replicas";
/// What an empty request asks.
const DEFAULT_COMMANDS: &[u8] = b"node\nbuild\nedition\nversion\nfeatures\nstatistics\n";

/// What the answers to one connection depend on.
pub struct Asker {
    local_address: SocketAddr,
    /// It has polled since this node left its cluster.
    has_polled_since_leaving: bool,
}

impl Asker {
    pub fn new(local_address: SocketAddr) -> Self {
        Self { local_address, has_polled_since_leaving: false }
    }

    /// Whether a client's poll is to fail, so that it drops this node once no other names it.
    ///
    /// While a node answers, clients keep its connections, which a restart would break. They also
    /// believe its map, and ignore that of a node whose only peer it was. A node that has left
    /// answers one more poll, in which the client learns from the others where its partitions went.
    fn should_drop(&mut self, service: &Service, topology: &Topology) -> bool {
        let has_polled = std::mem::replace(&mut self.has_polled_since_leaving, topology.has_left);
        if topology.has_left { has_polled } else { share::is_cut_off(service) }
    }
}

/// Appends the reply to the info request in `body`.
pub fn answer(service: &Service, asker: &mut Asker, body: &[u8], output: &mut Vec<u8>) {
    let body = if body.is_empty() { DEFAULT_COMMANDS } else { body };
    let topology = service.topology.get(service);
    let mut lines = Vec::new();
    for (count, command) in (1..).zip(wire::info::commands(body)) {
        // A tab in the echo would let the sender's text pass for the answer.
        let command = escape(command, b"");
        let answer = answer_command(service, &topology, asker, &command);
        let answer = answer.unwrap_or_else(|| {
            error(ResultCode::UNSUPPORTED, "Drumlin does not support this command")
        });
        writeln!(lines, "{command}\t{answer}").expect("a vector takes any write");
        if count > MAX_COMMANDS || lines.len() > MAX_MESSAGE_BYTES {
            return refuse_as_too_large(output);
        }
    }
    frame::write(output, Kind::Info, |out| out.append(&mut lines));
}

pub fn refuse_as_too_large(output: &mut Vec<u8>) {
    let line = error(ResultCode::TOO_BIG, "the request or its reply is too large\n");
    frame::write(output, Kind::Info, |out| out.extend_from_slice(line.as_bytes()));
}

/// Makes a user's bytes safe in a reply: percent-encodes `separators`, control characters and
/// whatever is not UTF-8.
fn escape(bytes: &[u8], separators: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match u8::try_from(character) {
                Ok(byte) if byte.is_ascii_control() || separators.contains(&byte) => {
                    text.push_str(percent_encode_byte(byte));
                }
                _ => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().map(|&byte| percent_encode_byte(byte)));
    }
    text
}

fn error(code: ResultCode, reason: &str) -> String {
    format!("ERROR:{}:{reason}", code.0)
}

fn answer_command(
    service: &Service,
    topology: &Topology,
    asker: &mut Asker,
    command: &str,
) -> Option<String> {
    let (name, argument) = command.split_once([':', '/']).unwrap_or((command, ""));
    let (node, peers) = (&service.node, &topology.peers);
    let address = |of: &ClientAddresses| match name {
        "service-clear-alt" | "services-alternate" | "peers-clear-alt" => of.alternate.clone(),
        _ => of.standard.clone(),
    };
    Some(match name {
        "node" => node.name.clone(),
        "build" => BUILD.into(),
        "edition" => "Drumlin".into(),
        "version" => format!("Drumlin {} build {BUILD}", env!("CARGO_PKG_VERSION")),
        "features" => FEATURES.into(),
        "status" | "user-agent-set" => "ok".into(),
        "cluster-name" => match &service.cluster {
            Some(cluster) => escape(cluster.config().name.as_bytes(), b""),
            None => "null".into(),
        },

        "service" | "service-clear-std" | "service-clear-alt" => match &topology.addresses {
            Some(advertised) => address(advertised),
            // The address that this client reached is the one address known to work for it.
            None => {
                let reached = asker.local_address;
                SocketAddr::new(reached.ip().to_canonical(), reached.port()).to_string()
            }
        },
        "services" | "services-alternate" => {
            join(peers.answer.iter().map(|(_, it)| address(it)), ";")
        }
        "peers-clear-std" | "peers-clear-alt" => {
            let entries = peers.answer.iter().map(|(id, it)| format!("[{id},,[{}]]", address(it)));
            format!("{},{},[{}]", peers.generation, node.port, join(entries, ","))
        }
        "peers-generation" if asker.should_drop(service, topology) => {
            error(ResultCode::UNAVAILABLE, "this node has left its cluster, or is cut off from it")
        }
        "peers-generation" => peers.generation.to_string(),
        "partition-generation" if !topology.was_admitted => "-1".into(),
        "partition-generation" => topology.replicas.generation.to_string(),
        "partitions" => PARTITIONS.to_string(),
        "replicas" => topology.replicas.answer.clone(),
        "rebalance-generation" => topology.racks.generation.to_string(),
        "rack-ids" => topology.racks.answer.own.clone(),
        "racks" => topology.racks.answer.all.clone(),

        "namespaces" => join(service.namespaces().map(|(it, _)| it.name().to_owned()), ";"),
        "namespace" => report::namespace(service, argument),
        "sets" => report::sets(service, argument),
        "statistics" => report::node(service),
        _ => return None,
    })
}
