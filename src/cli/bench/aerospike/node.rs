//! What one node says, through info commands, about itself and its peers.

use std::net::SocketAddr;

use anyhow::{Context, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::connection::{connect, exchange};
use crate::aerospike::wire::frame::Kind;
use crate::aerospike::wire::info;
use crate::cli::bench::client::with_port;
use crate::record::PARTITIONS;

pub struct Node {
    pub name: String,
    pub address: SocketAddr,
    /// Every address of every peer, as `host:port`.
    pub peers: Vec<String>,
    pub ownership: Ownership,
}

pub struct Ownership {
    /// Of two nodes that claim a partition, the one with the higher regime is right.
    pub regime: u32,
    /// A bit for each partition, high bit first.
    pub masters: [u8; PARTITIONS / 8],
}

impl Node {
    pub async fn ask(host: &str, namespace: &str) -> anyhow::Result<Self> {
        let mut socket = connect(host).await?;
        let mut buffer = Vec::new();
        let commands = ["node", "peers-generation", "peers-clear-std", "replicas"];
        info::write_request(&mut buffer, &commands);
        let reply = str::from_utf8(exchange(&mut socket, &mut buffer, Kind::Info).await?)?;
        let answer = |command| {
            let answer = info::answers(reply).find(|&(asked, _)| asked == command);
            let answer = answer.map(|(_, answer)| answer).filter(|text| !text.starts_with("ERROR"));
            answer.with_context(|| format!("no answer to `{command}` in {reply:?}"))
        };
        // A node that is cut off from its cluster refuses this, since its map may be stale.
        answer("peers-generation")?;
        Ok(Self {
            name: answer("node")?.to_owned(),
            address: socket.peer_addr()?,
            peers: parse_peers(answer("peers-clear-std")?).context("its peer list is malformed")?,
            ownership: Ownership::find(answer("replicas")?, namespace)?,
        })
    }
}

impl Ownership {
    /// Reads one namespace from `name:regime,copies,bitmap,...;`, whose first bitmap is the master's.
    fn find(replicas: &str, namespace: &str) -> anyhow::Result<Self> {
        let namespaces = || replicas.split(';').filter_map(|entry| entry.split_once(':'));
        let Some((_, entry)) = namespaces().find(|&(name, _)| name == namespace) else {
            let names: Vec<_> = namespaces().map(|(name, _)| name).collect();
            bail!("it has no namespace {namespace:?}, only {names:?}");
        };
        Self::parse(entry).context("its partition map is malformed")
    }

    fn parse(entry: &str) -> Option<Self> {
        let mut fields = entry.split(',');
        let regime = fields.next()?.parse().ok()?;
        let masters = BASE64_STANDARD.decode(fields.nth(1)?).ok()?.try_into().ok()?;
        Some(Self { regime, masters })
    }

    pub fn is_master(&self, partition: usize) -> bool {
        self.masters[partition / 8] & (0x80 >> (partition % 8)) != 0
    }
}

/// Reads `generation,default port,[[name,TLS name,[host,...]],...]`.
fn parse_peers(answer: &str) -> Option<Vec<String>> {
    let mut fields = answer.splitn(3, ',').skip(1);
    let (port, list) = (fields.next()?, fields.next()?);
    let mut peers = Vec::new();
    for peer in list_items(list)? {
        for host in list_items(list_items(peer)?.nth(2)?)? {
            peers.push(with_port(host, port.parse().ok()?));
        }
    }
    Some(peers)
}

/// The items of `[a,b,[c,d]]`, with inner lists left whole.
fn list_items(list: &str) -> Option<impl Iterator<Item = &str>> {
    let mut depth = 0;
    Some(list.strip_prefix('[')?.strip_suffix(']')?.split_terminator(move |character| {
        depth += i32::from(character == '[') - i32::from(character == ']');
        character == ',' && depth == 0
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peers_have_any_kind_of_host_with_or_without_a_port() {
        let answer = "7,3000,[[A1,,[127.0.0.2,localhost:3100]],[B2,tls,[[::1],[::1]:3200]]]";
        let peers = ["127.0.0.2:3000", "localhost:3100", "[::1]:3000", "[::1]:3200"];
        assert_eq!(parse_peers(answer).unwrap(), peers);
        assert_eq!(parse_peers("0,,[]"), Some(Vec::new()));
        assert_eq!(parse_peers("1,3000,[[A1]]"), None);
    }
}
