//! Writing replies, in whichever protocol a connection speaks.

use crate::redis::{Abort, Result, number};

/// The most output that may be gathered for one connection.
pub const MAX_OUTPUT_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

/// Appends to a connection's output.
pub struct Reply<'a> {
    output: &'a mut Vec<u8>,
    protocol: Protocol,
}

/// The place for a header whose count is known only after its elements are written.
#[derive(Clone, Copy, Debug)]
pub struct Mark(usize);

impl<'a> Reply<'a> {
    pub fn new(output: &'a mut Vec<u8>, protocol: Protocol) -> Self {
        Self { output, protocol }
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub fn set_protocol(&mut self, protocol: Protocol) {
        self.protocol = protocol;
    }

    pub fn output(&mut self) -> &mut Vec<u8> {
        self.output
    }

    pub fn ok(&mut self) {
        self.extend(b"+OK\r\n");
    }

    pub fn simple(&mut self, text: &str) {
        self.status(text.as_bytes());
    }

    pub fn status(&mut self, text: &[u8]) {
        self.line(b'+', text);
    }

    /// `text` starts with the error's code, such as `ERR`.
    pub fn error(&mut self, text: &[u8]) {
        self.line(b'-', text);
    }

    pub fn integer(&mut self, value: impl itoa::Integer) {
        self.header(b':', value);
    }

    /// The integer 1 or 0, in both protocols.
    pub fn flag(&mut self, value: bool) {
        self.extend(if value { b":1\r\n" } else { b":0\r\n" });
    }

    pub fn boolean(&mut self, value: bool) {
        match self.protocol {
            Protocol::Resp2 => self.flag(value),
            Protocol::Resp3 => self.line(b'#', if value { b"t" } else { b"f" }),
        }
    }

    pub fn big_number(&mut self, digits: &[u8]) {
        match self.protocol {
            Protocol::Resp2 => self.begin_bulk(digits.len() as u64),
            Protocol::Resp3 => self.output.push(b'('),
        }
        self.finish_line(digits);
    }

    pub fn double(&mut self, value: f64) {
        let start = self.mark();
        if self.protocol == Protocol::Resp3 {
            self.output.push(b',');
        }
        number::write_double(self.output, value);
        if self.protocol == Protocol::Resp2 {
            let length = (self.output.len() - start.0) as u64;
            self.insert(start, |reply| reply.header(b'$', length));
        }
        self.end_line();
    }

    /// Text for people, which redis-cli prints without quoting.
    pub fn verbatim(&mut self, text: &[u8]) {
        self.verbatim_as(*b"txt", text);
    }

    pub fn verbatim_as(&mut self, format: [u8; 3], text: &[u8]) {
        if self.protocol == Protocol::Resp2 {
            return self.bulk(text);
        }
        self.header(b'=', format.len() + 1 + text.len());
        self.extend(&format);
        self.output.push(b':');
        self.extend(text);
        self.end_line();
    }

    pub fn bulk(&mut self, bytes: &[u8]) {
        // At once, or the line end would double a buffer that a large value has just filled.
        self.output.reserve(bytes.len() + 16);
        self.begin_bulk(bytes.len() as u64);
        self.extend(bytes);
        self.end_bulk();
    }

    /// A bulk string for each.
    pub fn words(&mut self, words: &[&str]) {
        words.iter().for_each(|word| self.bulk(word.as_bytes()));
    }

    pub fn optional(&mut self, bytes: Option<&[u8]>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    pub fn null(&mut self) {
        self.extend(self.either::<&[u8]>(b"$-1\r\n", b"_\r\n"));
    }

    pub fn null_array(&mut self) {
        self.extend(self.either::<&[u8]>(b"*-1\r\n", b"_\r\n"));
    }

    pub fn array(&mut self, length: u64) {
        self.header(b'*', length);
    }

    pub fn map(&mut self, pairs: u64) {
        self.header(self.either(b'*', b'%'), self.either(pairs.saturating_mul(2), pairs));
    }

    pub fn set(&mut self, length: u64) {
        self.header(self.either(b'*', b'~'), length);
    }

    pub fn push(&mut self, length: u64) {
        self.header(self.either(b'*', b'>'), length);
    }

    /// Starts a bulk string whose bytes are then given to [`extend`](Self::extend).
    pub fn begin_bulk(&mut self, length: u64) {
        self.header(b'$', length);
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        self.output.extend_from_slice(bytes);
    }

    pub fn end_bulk(&mut self) {
        self.end_line();
    }

    pub fn mark(&self) -> Mark {
        Mark(self.output.len())
    }

    pub fn bulk_at(&mut self, mark: Mark, bytes: &[u8]) {
        self.insert(mark, |reply| reply.bulk(bytes));
    }

    pub fn array_at(&mut self, mark: Mark, length: u64) {
        self.insert(mark, |reply| reply.array(length));
    }

    pub fn set_at(&mut self, mark: Mark, length: u64) {
        self.insert(mark, |reply| reply.set(length));
    }

    pub fn map_at(&mut self, mark: Mark, pairs: u64) {
        self.insert(mark, |reply| reply.map(pairs));
    }

    /// For every loop whose length a client controls.
    pub fn check_size(&self) -> Result<()> {
        if self.output.len() > MAX_OUTPUT_BYTES {
            return Err(Abort::Refused("ERR the reply would be larger than 1 GiB".into()).into());
        }
        Ok(())
    }

    fn either<T>(&self, resp2: T, resp3: T) -> T {
        if self.protocol == Protocol::Resp2 { resp2 } else { resp3 }
    }

    fn header(&mut self, kind: u8, number: impl itoa::Integer) {
        self.output.push(kind);
        self.extend(itoa::Buffer::new().format(number).as_bytes());
        self.end_line();
    }

    fn line(&mut self, kind: u8, text: &[u8]) {
        self.output.push(kind);
        self.finish_line(text);
    }

    /// A line break in `text` would let a client's own words pass for another reply.
    fn finish_line(&mut self, text: &[u8]) {
        let flatten = |&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte };
        self.output.extend(text.iter().map(flatten));
        self.end_line();
    }

    fn end_line(&mut self) {
        self.extend(b"\r\n");
    }

    fn insert(&mut self, Mark(start): Mark, write: impl FnOnce(&mut Self)) {
        let end = self.output.len();
        write(self);
        let written = self.output.len() - end;
        self.output[start..].rotate_right(written);
    }
}
