//! Working out where a node of a cluster tells others to connect.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs, UdpSocket};

use anyhow::Context;

use crate::config::{Cluster, Endpoint, Network};

/// The host by which the other nodes know this one.
pub struct OwnHost(Endpoint);

impl OwnHost {
    /// May block, to look the seeds up.
    pub fn find(network: &Network, cluster: &Cluster) -> anyhow::Result<Self> {
        let bound = network.fabric.ip();
        if let Some(given) = &network.fabric_access_address {
            return Ok(Self(given.without_port()));
        } else if !bound.is_unspecified() {
            return Ok(Self(bound.into()));
        }
        let seeds = cluster.seeds.iter().flat_map(ToSocketAddrs::to_socket_addrs).flatten();
        let seeds = seeds.filter(|seed| seed.is_ipv4() || bound.is_ipv6());
        // A machine's own name often stands for a loopback address.
        let source = seeds.filter_map(source_towards).min_by_key(IpAddr::is_loopback);
        source.map(|ip| Self(ip.into())).with_context(|| {
            format!(
                "`fabric` is {}, and there is no route to a seed to tell this node's address by; \
                 set `fabric-access-address`",
                network.fabric
            )
        })
    }

    /// The `host:port` for a port that is `bound`, and whose access address is `given`.
    pub fn advertise(&self, given: Option<&Endpoint>, bound: SocketAddr) -> String {
        match given {
            Some(given) => given.or_port(bound.port()),
            None if bound.ip().is_unspecified() => self.0.or_port(bound.port()),
            None => bound.to_string(),
        }
    }
}

/// Connecting a UDP socket picks a route, and sends nothing.
fn source_towards(target: SocketAddr) -> Option<IpAddr> {
    let socket = UdpSocket::bind(if target.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).ok()?;
    socket.connect(target).and_then(|()| socket.local_addr()).ok().map(|it| it.ip())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Config, Secret};

    #[test]
    fn a_wildcard_is_never_advertised() {
        let any = |port| SocketAddr::from(([0; 4], port));
        let network = Network { fabric: any(3001), ..Config::default().network };
        let find = |seed: &str| {
            OwnHost::find(&network, &Cluster::new("a", vec![seed.into()], Secret(Vec::new())))
        };
        assert_eq!(find("127.0.0.1:3101").unwrap().advertise(None, any(3000)), "127.0.0.1:3000");
        assert!(find("[::1]:3101").err().unwrap().to_string().contains("fabric-access-address"));
    }
}
