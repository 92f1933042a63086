//! A client that sends exactly what it is told to, for what the official ones will not.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use drumlin::aerospike::wire::frame::{self, Kind};
use drumlin::aerospike::wire::{
    self, Flags, Header, Message, MessageWriter, Op, ResultCode, field, op, particle,
};

use crate::common::{PATIENCE, Server};

pub const ONE: [u8; 8] = 1i64.to_be_bytes();

pub fn blob<'a>(kind: u8, name: &'a str, data: &'a [u8]) -> Op<'a> {
    Op { kind, name: name.as_bytes(), particle: particle::BLOB, data }
}

pub fn read(name: &str) -> Op<'_> {
    Op { particle: particle::NULL, ..blob(op::READ, name, b"") }
}

pub fn add_one(name: &str) -> Op<'_> {
    Op { particle: particle::INTEGER, ..blob(op::ADD, name, &ONE) }
}

/// A message for the namespace `test`, unless it is given another.
#[derive(Clone)]
pub struct Command<'a> {
    pub header: Header,
    pub namespace: &'a str,
    pub set: &'a [u8],
    pub digest: [u8; 20],
    pub more_fields: Vec<(u8, &'a [u8])>,
    pub ops: Vec<Op<'a>>,
}

impl<'a> Command<'a> {
    pub fn new(flags: Flags, key: &str, ops: &[Op<'a>]) -> Self {
        Self {
            header: Header { flags, ..Header::default() },
            namespace: "test",
            set: b"s",
            digest: wire::digest(b"s", particle::STRING, key.as_bytes()).0,
            more_fields: Vec::new(),
            ops: ops.to_vec(),
        }
    }

    pub fn get(key: &str) -> Self {
        Self::new(Flags::READ | Flags::GET_ALL, key, &[])
    }

    pub fn exists(key: &str) -> Self {
        Self::new(Flags::READ | Flags::NO_BIN_DATA, key, &[])
    }

    pub fn delete(key: &str) -> Self {
        Self::new(Flags::WRITE | Flags::DELETE, key, &[])
    }

    /// Sets the bin `v`.
    pub fn put(key: &str, value: &'a [u8]) -> Self {
        Self::new(Flags::WRITE, key, &[blob(op::WRITE, "v", value)])
    }

    pub fn operate(key: &str, ops: &[Op<'a>]) -> Self {
        Self::new(Flags::READ | Flags::WRITE, key, ops)
    }

    pub fn with_flags(mut self, flags: Flags) -> Self {
        self.header.flags |= flags;
        self
    }

    pub fn with_ttl(mut self, ttl: u32) -> Self {
        self.header.ttl = ttl;
        self
    }

    pub fn in_namespace(self, namespace: &'a str) -> Self {
        Self { namespace, ..self }
    }

    pub fn with_timeout_ms(mut self, timeout_ms: u32) -> Self {
        self.header.timeout_ms = timeout_ms;
        self
    }

    /// Leaves the digest as it is.
    pub fn with_set(self, set: &'a [u8]) -> Self {
        Self { set, ..self }
    }

    pub fn with_field(mut self, kind: u8, data: &'a [u8]) -> Self {
        self.more_fields.push((kind, data));
        self
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut writer = MessageWriter::new(&mut bytes, &self.header);
        writer.field(field::NAMESPACE, self.namespace.as_bytes());
        writer.field(field::SET, self.set);
        writer.field(field::DIGEST, &self.digest);
        self.more_fields.iter().for_each(|&(kind, data)| writer.field(kind, data));
        self.ops.iter().for_each(|&op| writer.op(op));
        writer.finish();
        bytes
    }
}

pub fn framed(kind: Kind, body: &[u8]) -> Vec<u8> {
    [&frame::Header { kind, body_bytes: body.len() }.to_bytes(), body].concat()
}

pub struct Reply {
    pub header: Header,
    /// The value of each result.
    pub values: Vec<Vec<u8>>,
}

impl Reply {
    fn parse(body: &[u8]) -> Self {
        let message = Message::parse(body).unwrap();
        Self { header: message.header, values: message.ops().map(|op| op.data.into()).collect() }
    }
}

pub struct Connection(TcpStream);

impl Connection {
    pub fn open(server: &Server) -> Self {
        Self::to(server.address())
    }

    pub fn to(address: SocketAddr) -> Self {
        Self::try_to(address, PATIENCE).unwrap()
    }

    /// Connects to a node that may be down, and waits `timeout` for each reply.
    pub fn try_to(address: SocketAddr, timeout: Duration) -> io::Result<Self> {
        let stream = TcpStream::connect_timeout(&address, timeout)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        Ok(Self(stream))
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    /// The body of the next frame, which must be of this kind.
    pub fn receive(&mut self, kind: Kind) -> Vec<u8> {
        self.try_receive(kind).unwrap()
    }

    fn try_receive(&mut self, kind: Kind) -> io::Result<Vec<u8>> {
        let mut header = [0; frame::HEADER_BYTES];
        self.0.read_exact(&mut header)?;
        let header = frame::Header::parse(&header).unwrap().unwrap();
        assert_eq!(header.kind, kind);
        let mut body = vec![0; header.body_bytes];
        self.0.read_exact(&mut body).map(|()| body)
    }

    pub fn reply(&mut self) -> Reply {
        Reply::parse(&self.receive(Kind::Message))
    }

    /// Runs a command on a server that may die meanwhile.
    pub fn try_run(&mut self, command: &Command) -> io::Result<Reply> {
        self.0.write_all(&command.encode())?;
        Ok(Reply::parse(&self.try_receive(Kind::Message)?))
    }

    pub fn result_of_bytes(&mut self, request: &[u8]) -> ResultCode {
        self.send(request);
        self.reply().header.result
    }

    pub fn result_of(&mut self, command: &Command) -> ResultCode {
        self.result_of_bytes(&command.encode())
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn run(&mut self, command: &Command) -> Reply {
        self.send(&command.encode());
        let reply = self.reply();
        assert_eq!(reply.header.result, ResultCode::OK);
        reply
    }

    /// The whole reply to these lines of info commands.
    pub fn info_reply(&mut self, request: &[u8]) -> String {
        self.send(&framed(Kind::Info, request));
        String::from_utf8(self.receive(Kind::Info)).unwrap()
    }

    pub fn info(&mut self, command: &str) -> String {
        let reply = self.info_reply(format!("{command}\n").as_bytes());
        let (echo, answer) = wire::info::answers(&reply).next().unwrap();
        assert_eq!(echo, command);
        answer.into()
    }

    /// The numbers among the `name=value` pairs that an info command gives.
    pub fn figures(&mut self, command: &str) -> HashMap<String, u64> {
        let figure = |pair: &str| {
            let (name, value) = pair.split_once('=')?;
            Some((name.to_owned(), value.parse().ok()?))
        };
        self.info(command).split([';', ':']).filter_map(figure).collect()
    }

    /// Waits until a figure of the namespace `test` satisfies `is_right`.
    #[track_caller]
    pub fn wait_for(&mut self, figure: &str, is_right: impl Fn(u64) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !is_right(self.figures("namespace/test")[figure]) {
            assert!(Instant::now() < deadline, "{}", self.info("namespace/test"));
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn stop_sending(&mut self) {
        self.0.shutdown(Shutdown::Write).unwrap();
    }

    /// Asserts that the server closes the connection with nothing more to say.
    pub fn expect_close(mut self) {
        let outcome = self.0.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(outcome, Ok(0) | Err(ErrorKind::ConnectionReset)), "{outcome:?}");
    }
}
