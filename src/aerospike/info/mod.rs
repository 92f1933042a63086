//! Info commands: the handshake, the polling by which clients follow a cluster, and statistics.

mod report;

use std::io::Write;
use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use percent_encoding::percent_encode_byte;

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

/// Appends the reply to the info request in `body`.
pub fn answer(service: &Service, local_address: SocketAddr, body: &[u8], output: &mut Vec<u8>) {
    let body = if body.is_empty() { DEFAULT_COMMANDS } else { body };
    // A lone node's map changes only by gaining a namespace. Counting before any answer keeps a
    // client from storing an old map under the new generation, and so never asking again.
    let map_generation = service.namespaces().skip(1).count();
    let mut lines = Vec::new();
    for (count, command) in (1..).zip(wire::info::commands(body)) {
        // A tab in the echo would let the sender's text pass for the answer.
        let command = escape(command, b"");
        let answer = answer_command(service, local_address, map_generation, &command);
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
    local_address: SocketAddr,
    map_generation: usize,
    command: &str,
) -> Option<String> {
    let (name, argument) = command.split_once([':', '/']).unwrap_or((command, ""));
    let node = &service.node;
    let each_namespace = |describe: &dyn Fn(&str) -> String| {
        let names = service.namespaces().map(|(namespace, _)| namespace.name());
        names.map(describe).collect::<Vec<_>>().join(";")
    };
    Some(match name {
        "node" => node.name.clone(),
        "build" => BUILD.into(),
        "edition" => "Drumlin".into(),
        "version" => format!("Drumlin {} build {BUILD}", env!("CARGO_PKG_VERSION")),
        "features" => FEATURES.into(),
        "status" | "user-agent-set" => "ok".into(),
        "cluster-name" => "null".into(),

        // The address that this client reached is the one address known to work for it.
        "service" | "service-clear-std" | "service-clear-alt" => {
            SocketAddr::new(local_address.ip().to_canonical(), local_address.port()).to_string()
        }
        "services" | "services-alternate" => String::new(),
        "peers-clear-std" | "peers-clear-alt" => format!("0,{},[]", node.port),
        "peers-generation" => "0".into(),
        // Clients fetch `replicas` and `rack-ids` again when these change.
        "partition-generation" | "rebalance-generation" => map_generation.to_string(),
        "partitions" => PARTITIONS.to_string(),
        "replicas" => {
            let every_partition = BASE64_STANDARD.encode([0xff; PARTITIONS / 8]);
            each_namespace(&|name| format!("{name}:0,1,{every_partition}"))
        }
        "rack-ids" => each_namespace(&|name| format!("{name}:0")),
        "racks" => each_namespace(&|name| format!("ns={name}:rack_0={}", node.name)),

        "namespaces" => each_namespace(&str::to_owned),
        "namespace" => report::namespace(service, argument),
        "sets" => report::sets(service, argument),
        "statistics" => report::node(service),
        _ => return None,
    })
}
