//! Addresses that others connect to, which unlike those that are listened on may have host names.

use std::fmt::{self, Display, Formatter};
use std::net::{IpAddr, SocketAddr};

use super::error::Result;
use super::settings::{or_word, text};
use super::value::Value;

/// A host, and perhaps a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// A name in lower case, an IPv4 address, or an IPv6 address in brackets.
    host: String,
    pub(super) port: Option<u16>,
}

impl Endpoint {
    /// As `host:port`, with `port` unless it has its own.
    pub fn or_port(&self, port: u16) -> String {
        format!("{}:{}", self.host, self.port.unwrap_or(port))
    }

    /// Its host alone.
    #[must_use]
    pub fn without_port(&self) -> Self {
        Self { host: self.host.clone(), port: None }
    }

    pub(super) fn read(value: Value<'_>) -> Result<Self> {
        const WANTED: &str = "a host such as \"10.0.0.5:3001\" or \"db1.example.com:3001\"";
        let endpoint = Self::parse(value.text(WANTED)?.trim());
        let endpoint = endpoint.ok_or_else(|| value.expected(WANTED))?;
        if ["0.0.0.0", "[::]"].contains(&endpoint.host.as_str()) || endpoint.port == Some(0) {
            return Err(value.expected("an address that others can connect to"));
        }
        Ok(endpoint)
    }

    /// `word` stands for none.
    pub(super) fn read_or(word: &str, value: Value<'_>) -> Result<Option<Self>> {
        (!value.is_word(word)).then(|| Self::read(value)).transpose().map_err(or_word(word))
    }

    pub(super) fn show_or(word: &str, endpoint: Option<&Self>) -> Option<toml::Value> {
        endpoint.map_or(text(word), text)
    }

    fn parse(text: &str) -> Option<Self> {
        if let Ok(address) = text.parse::<SocketAddr>() {
            return Some(Self { port: Some(address.port()), ..address.ip().into() });
        } else if let Ok(ip) = text.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>()
        {
            return Some(ip.into());
        }
        let (name, port) = match text.split_once(':') {
            Some((name, port)) => (name, Some(port.parse().ok()?)),
            None => (text, None),
        };
        let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        // One with no letter is a mistyped IP address, or a port.
        let is_name = name.bytes().all(is_safe) && name.bytes().any(|it| it.is_ascii_alphabetic());
        is_name.then(|| Self { host: name.to_lowercase(), port })
    }
}

impl From<IpAddr> for Endpoint {
    fn from(ip: IpAddr) -> Self {
        Self { host: if ip.is_ipv6() { format!("[{ip}]") } else { ip.to_string() }, port: None }
    }
}

impl Display for Endpoint {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}
