//! A socket that sends queued commands, and gives their replies an element at a time.

use std::io;
use std::ops::Range;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::cli::bench::request::Failure;

/// Enough for the replies to a typical pipeline to take one read.
const READ_BYTES: usize = 32 << 10;
const MAX_LINE_BYTES: usize = 64 << 10;
const MAX_BULK_BYTES: usize = 512 << 20;

/// A reply, or a part of one: the elements of an array follow its header.
#[derive(Debug, PartialEq)]
pub enum Element<Bytes> {
    Status,
    Error(Bytes),
    Integer,
    Bulk(Bytes),
    Null,
    Array(u32),
}

pub struct Connection {
    socket: TcpStream,
    output: Vec<u8>,
    sent: usize,
    input: Vec<u8>,
    parsed: usize,
}

impl Connection {
    pub fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        Ok(Self { socket, output: Vec::new(), sent: 0, input: Vec::new(), parsed: 0 })
    }

    pub fn queue(&mut self, arguments: &[&[u8]]) {
        self.begin_command(arguments.len());
        arguments.iter().for_each(|argument| self.add_argument(argument));
    }

    pub fn begin_command(&mut self, arguments: usize) {
        self.add_header(b'*', arguments);
    }

    pub fn add_argument(&mut self, argument: &[u8]) {
        self.add_header(b'$', argument.len());
        self.output.extend_from_slice(argument);
        self.output.extend_from_slice(b"\r\n");
    }

    fn add_header(&mut self, marker: u8, count: usize) {
        self.output.push(marker);
        self.output.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
        self.output.extend_from_slice(b"\r\n");
    }

    /// The next element. Whatever is queued is sent while waiting for it.
    pub async fn next(&mut self) -> Result<Element<&[u8]>, Failure> {
        loop {
            let Some((element, end)) = parse(&self.input, self.parsed)? else {
                self.receive().await.or(Err(Failure::DISCONNECTED))?;
                continue;
            };
            self.parsed = end;
            return Ok(match element {
                Element::Status => Element::Status,
                Element::Error(range) => Element::Error(&self.input[range]),
                Element::Integer => Element::Integer,
                Element::Bulk(range) => Element::Bulk(&self.input[range]),
                Element::Null => Element::Null,
                Element::Array(count) => Element::Array(count),
            });
        }
    }

    async fn receive(&mut self) -> io::Result<()> {
        self.input.drain(..std::mem::take(&mut self.parsed));
        self.input.reserve(READ_BYTES);
        let (mut reader, mut writer) = self.socket.split();
        let received = loop {
            if self.sent == self.output.len() {
                self.output.clear();
                self.sent = 0;
                break reader.read_buf(&mut self.input).await?;
            }
            // A server may stop reading a long pipeline until its first replies have been taken.
            tokio::select! {
                biased;
                sent = writer.write(&self.output[self.sent..]) => self.sent += sent?,
                received = reader.read_buf(&mut self.input) => break received?,
            }
        };
        if received == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }
}

/// An element, and where the next one starts.
type Parsed = (Element<Range<usize>>, usize);

/// The element at `start`, if all of it has arrived.
fn parse(input: &[u8], start: usize) -> Result<Option<Parsed>, Failure> {
    let rest = &input[start..];
    // Lines are a few bytes long, too short to repay a vectorised search.
    let Some(length) = rest.iter().position(|&byte| byte == b'\n') else {
        return if rest.len() > MAX_LINE_BYTES { Err(Failure::BAD_REPLY) } else { Ok(None) };
    };
    let [marker, text @ .., b'\r'] = &rest[..length] else { return Err(Failure::BAD_REPLY) };
    let end = start + length + 1;
    let element = match (marker, text) {
        (b'+', _) => Element::Status,
        (b'-', _) => Element::Error(start + 1..end - 2),
        (b':', _) => Element::Integer,
        (b'$' | b'*', b"-1") => Element::Null,
        (b'*', _) => Element::Array(count(text)?),
        (b'$', _) => {
            let bulk = end..end + count(text)? as usize;
            if bulk.len() > MAX_BULK_BYTES {
                return Err(Failure::BAD_REPLY);
            }
            let next = bulk.end + 2;
            return match input.get(bulk.end..next) {
                Some(b"\r\n") => Ok(Some((Element::Bulk(bulk), next))),
                Some(_) => Err(Failure::BAD_REPLY),
                None => Ok(None),
            };
        }
        _ => return Err(Failure::BAD_REPLY),
    };
    Ok(Some((element, end)))
}

fn count(text: &[u8]) -> Result<u32, Failure> {
    let add_digit =
        |count: u32, byte: &u8| count.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?);
    text.iter().try_fold(0, add_digit).filter(|_| !text.is_empty()).ok_or(Failure::BAD_REPLY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_element_is_given_only_when_whole() {
        let input = b"*2\r\n$4\r\na\r\nb\r\n";
        assert_eq!(parse(input, 0), Ok(Some((Element::Array(2), 4))));
        assert_eq!(parse(input, 4), Ok(Some((Element::Bulk(8..12), 14))));
        (4..input.len()).for_each(|end| assert_eq!(parse(&input[..end], 4), Ok(None)));
    }

    #[test]
    fn what_is_not_resp_is_refused() {
        let inputs = [
            "HTTP/1.1 400\r\n",
            "\r\n",
            "+OK\n",
            "$\r\n",
            "$1\r\nabc",
            "$999999999\r\n",
            "*-2\r\n",
        ];
        for input in inputs {
            assert_eq!(parse(input.as_bytes(), 0), Err(Failure::BAD_REPLY), "{input:?}");
        }
    }
}
