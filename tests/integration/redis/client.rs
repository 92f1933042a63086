//! A blocking RESP client that shows replies as they are.

use std::fmt::{self, Display, Formatter};
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use crate::common::{PATIENCE, Server};

/// A reply in either protocol. It compares with a string by what [`Display`] gives.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Null,
    NullArray,
    Simple(String),
    Error(String),
    Integer(i64),
    Double(String),
    Boolean(bool),
    Bulk(Vec<u8>),
    Verbatim(Vec<u8>),
    Array(Vec<Value>),
    /// Keys and values in turn.
    Map(Vec<Value>),
    Set(Vec<Value>),
    Push(Vec<Value>),
}

impl Value {
    #[track_caller]
    pub fn items(&self) -> &[Self] {
        match self {
            Self::Array(items) | Self::Map(items) | Self::Set(items) | Self::Push(items) => items,
            _ => panic!("not a collection: {self}"),
        }
    }
}

/// As in `OK`, `-ERR syntax error`, `nil`, `3` and `[a, [b, nil]]`.
impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null | Self::NullArray => f.write_str("nil"),
            Self::Simple(text) | Self::Double(text) => f.write_str(text),
            Self::Error(text) => write!(f, "-{text}"),
            Self::Integer(number) => write!(f, "{number}"),
            Self::Boolean(flag) => write!(f, "{flag}"),
            Self::Bulk(bytes) | Self::Verbatim(bytes) => {
                f.write_str(&String::from_utf8_lossy(bytes))
            }
            _ => {
                let items: Vec<_> = self.items().iter().map(Self::to_string).collect();
                write!(f, "[{}]", items.join(", "))
            }
        }
    }
}

impl PartialEq<&str> for Value {
    fn eq(&self, text: &&str) -> bool {
        self.to_string().as_str() == *text
    }
}

pub fn encode(args: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut request = format!("*{}\r\n", args.len()).into_bytes();
    for argument in args.iter().map(AsRef::as_ref) {
        write!(request, "${}\r\n", argument.len()).unwrap();
        request.extend_from_slice(argument);
        request.extend_from_slice(b"\r\n");
    }
    request
}

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    /// A client of a server from [`Server::start_redis`].
    pub fn of(server: &Server) -> Self {
        Self::connect(server.redis_address())
    }

    pub fn stream(&self) -> &TcpStream {
        self.0.get_ref()
    }

    /// Runs a command whose arguments are separated by spaces.
    pub fn run(&mut self, line: &str) -> Value {
        self.send(line);
        self.read()
    }

    pub fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Value {
        self.write(&encode(args));
        self.read()
    }

    /// Like [`run`](Self::run), leaving the reply to be read.
    pub fn send(&mut self, line: &str) {
        self.write(&encode(&line.split(' ').collect::<Vec<_>>()));
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    #[track_caller]
    pub fn read(&mut self) -> Value {
        self.try_read().expect("the server closed the connection")
    }

    /// The next reply, or `None` if the server has closed the connection.
    pub fn try_read(&mut self) -> Option<Value> {
        let mut line = Vec::new();
        unless_closed(self.0.read_until(b'\n', &mut line))?;
        let (&kind, text) = line.strip_suffix(b"\r\n")?.split_first()?;
        let text = String::from_utf8_lossy(text).into_owned();
        Some(match kind {
            b'+' => Value::Simple(text),
            b'-' => Value::Error(text),
            b':' => Value::Integer(text.parse().unwrap()),
            b',' => Value::Double(text),
            b'#' => Value::Boolean(text == "t"),
            b'_' => Value::Null,
            b'$' if text == "-1" => Value::Null,
            b'*' if text == "-1" => Value::NullArray,
            b'$' => Value::Bulk(self.read_bulk(&text)?),
            b'=' => Value::Verbatim(self.read_bulk(&text)?.split_off("txt:".len())),
            b'*' => Value::Array(self.read_items(&text, 1)?),
            b'%' => Value::Map(self.read_items(&text, 2)?),
            b'~' => Value::Set(self.read_items(&text, 1)?),
            b'>' => Value::Push(self.read_items(&text, 1)?),
            _ => panic!("not RESP: {}", line.escape_ascii()),
        })
    }

    /// The value of one field of INFO.
    pub fn info(&mut self, field: &str) -> Option<String> {
        let report = self.run("INFO all").to_string();
        report
            .lines()
            .find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.to_owned()))
    }

    /// Waits until a field of INFO has this value.
    #[track_caller]
    pub fn await_info(&mut self, field: &str, value: &str) {
        let started = Instant::now();
        while self.info(field).as_deref() != Some(value) {
            assert!(started.elapsed() < PATIENCE, "{field} never became {value}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn read_bulk(&mut self, length: &str) -> Option<Vec<u8>> {
        let length = length.parse().unwrap();
        let mut bytes = vec![0; length + 2];
        unless_closed(self.0.read_exact(&mut bytes))?;
        assert_eq!(bytes.split_off(length), b"\r\n");
        Some(bytes)
    }

    fn read_items(&mut self, count: &str, each: usize) -> Option<Vec<Value>> {
        (0..count.parse::<usize>().unwrap() * each).map(|_| self.try_read()).collect()
    }
}

fn unless_closed<T>(outcome: std::io::Result<T>) -> Option<T> {
    let closed = [ErrorKind::ConnectionReset, ErrorKind::UnexpectedEof];
    outcome.inspect_err(|error| assert!(closed.contains(&error.kind()), "{error}")).ok()
}
