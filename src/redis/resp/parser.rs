//! Finding requests in a connection's input. Each byte is looked at once, and stays where it is.

use std::ops::Range;

use bytes::{Buf, BytesMut};

use super::inline;
use crate::redis::number;

pub const MAX_BULK_BYTES: usize = 512 << 20;
/// The longest inline request, and the longest header.
const MAX_LINE_BYTES: usize = 64 << 10;
const MAX_STRANGER_ARGUMENTS: i64 = 10;
const MAX_STRANGER_BULK_BYTES: usize = 16 << 10;
/// The memory that it takes to point at an argument, here and in a request.
const ARGUMENT_OVERHEAD_BYTES: usize = 32;
/// A window takes no further request once it has this many arguments.
const WINDOW_ARGUMENTS: usize = 1024;

#[derive(Clone, Copy)]
pub struct Limits {
    /// How many requests may be found before they are [released](Parser::release).
    pub window: usize,
    pub request_bytes: usize,
    /// Whether the client has yet to give the password.
    pub is_stranger: bool,
}

/// Input after which no further request can be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("{0}")]
    Because(&'static str),
    #[error("expected '$', got '{}'", char::from(*.0))]
    NotBulk(u8),
    #[error("this is HTTP")]
    Http,
}

#[derive(Clone, Copy, Default)]
enum Expecting {
    #[default]
    Request,
    Header,
    Bulk {
        bytes: usize,
    },
}

/// Offsets count from the front of the input, which only [`release`](Self::release) may move.
#[derive(Default)]
pub struct Parser {
    /// Those of the whole requests, and then those of the request that is arriving.
    arguments: Vec<Range<usize>>,
    /// For each whole request, where its arguments end.
    ends: Vec<usize>,
    /// Where the request that is arriving starts.
    start: usize,
    position: usize,
    /// How far past `position` there is no line end.
    searched: usize,
    /// The length of the input when it was last read.
    seen: usize,
    expecting: Expecting,
    missing_arguments: usize,
}

impl Parser {
    /// Reads on until the window is full or the input runs out, and says whether it is full.
    /// The requests that come before an error are still good.
    pub fn fill(&mut self, input: &mut [u8], limits: Limits) -> Result<bool, Malformed> {
        self.seen = input.len();
        loop {
            let has_advanced = match self.expecting {
                Expecting::Request => {
                    self.start = self.position;
                    if self.ends.len() >= limits.window || self.arguments.len() >= WINDOW_ARGUMENTS
                    {
                        return Ok(true);
                    }
                    match input.get(self.position) {
                        None => false,
                        Some(b'*') => self.read_count(input, limits)?,
                        Some(_) => self.read_inline(input)?,
                    }
                }
                Expecting::Header => self.read_length(input, limits)?,
                Expecting::Bulk { bytes } => self.read_bulk(input, bytes),
            };
            if !has_advanced {
                return Ok(false);
            }
        }
    }

    /// The arguments of all whole requests, in order.
    pub fn arguments<'a>(&self, input: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        self.arguments[..self.whole_arguments()].iter().map(|place| &input[place.clone()])
    }

    /// Which of [`arguments`](Self::arguments) make up a whole request. Never none.
    pub fn request(&self, number: usize) -> Option<Range<usize>> {
        let end = *self.ends.get(number)?;
        Some(number.checked_sub(1).map_or(0, |previous| self.ends[previous])..end)
    }

    pub fn requests(&self) -> usize {
        self.ends.len()
    }

    /// Whether input has arrived since [`fill`](Self::fill) ran out of it.
    pub fn has_unread(&self, input: &[u8]) -> bool {
        input.len() > self.seen
    }

    /// Drops the whole requests, from the input too. Returns how many bytes they were.
    pub fn release(&mut self, input: &mut BytesMut) -> usize {
        let released = std::mem::take(&mut self.start);
        if released > 0 {
            self.arguments.drain(..self.whole_arguments());
            self.arguments.shrink_to(WINDOW_ARGUMENTS * 2);
            self.arguments.iter_mut().for_each(|it| *it = it.start - released..it.end - released);
            self.ends.clear();
            (self.position, self.seen) = (self.position - released, self.seen - released);
            input.advance(released);
        }
        released
    }

    pub fn whole_arguments(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    fn read_inline(&mut self, input: &mut [u8]) -> Result<bool, Malformed> {
        let Some(end) = self.find(b'\n', input, "too big inline request")? else {
            return Ok(false);
        };
        let before = self.arguments.len();
        inline::split(input, self.position..end, &mut self.arguments)?;
        if self.arguments.len() > before {
            self.ends.push(self.arguments.len());
        }
        (self.position, self.searched) = (end + 1, 0);
        Ok(true)
    }

    fn read_count(&mut self, input: &[u8], limits: Limits) -> Result<bool, Malformed> {
        let Some(header) = self.header(input, "too big mbulk count string")? else {
            return Ok(false);
        };
        let count = number::integer(&header[1..]).filter(|&count| count <= i32::MAX.into());
        let count = count.ok_or(Malformed::Because("invalid multibulk length"))?;
        if limits.is_stranger && count > MAX_STRANGER_ARGUMENTS {
            return Err(Malformed::Because("unauthenticated multibulk length"));
        }
        if count > 0 {
            (self.expecting, self.missing_arguments) = (Expecting::Header, count as usize);
        }
        Ok(true)
    }

    fn read_length(&mut self, input: &[u8], limits: Limits) -> Result<bool, Malformed> {
        let Some(header) = self.header(input, "too big bulk count string")? else {
            return Ok(false);
        };
        let [b'$', digits @ ..] = header else {
            return Err(Malformed::NotBulk(header.first().copied().unwrap_or(b'\r')));
        };
        let bytes = number::integer(digits).and_then(|bytes| usize::try_from(bytes).ok());
        let bytes = bytes.filter(|&bytes| bytes <= MAX_BULK_BYTES);
        let bytes = bytes.ok_or(Malformed::Because("invalid bulk length"))?;
        if limits.is_stranger && bytes > MAX_STRANGER_BULK_BYTES {
            return Err(Malformed::Because("unauthenticated bulk length"));
        }
        let overhead = (self.arguments.len() - self.whole_arguments()) * ARGUMENT_OVERHEAD_BYTES;
        if self.position - self.start + overhead + bytes + 2 > limits.request_bytes {
            return Err(Malformed::Because("request is larger than client-query-buffer-limit"));
        }
        self.expecting = Expecting::Bulk { bytes };
        Ok(true)
    }

    /// Like Redis, takes any two bytes for the line end.
    fn read_bulk(&mut self, input: &[u8], bytes: usize) -> bool {
        let end = self.position + bytes;
        if input.len() < end + 2 {
            return false;
        }
        self.arguments.push(self.position..end);
        self.position = end + 2;
        self.missing_arguments -= 1;
        self.expecting = Expecting::Header;
        if self.missing_arguments == 0 {
            self.ends.push(self.arguments.len());
            self.expecting = Expecting::Request;
        }
        true
    }

    /// Takes a line such as `$5`, once all of it is there.
    fn header<'a>(
        &mut self,
        input: &'a [u8],
        if_too_long: &'static str,
    ) -> Result<Option<&'a [u8]>, Malformed> {
        let end = self.find(b'\r', input, if_too_long)?.filter(|end| end + 1 < input.len());
        Ok(end.map(|end| {
            let header = &input[self.position..end];
            (self.position, self.searched) = (end + 2, 0);
            header
        }))
    }

    /// Lines are mostly a few bytes long, which a plain loop searches fastest.
    fn find(
        &mut self,
        line_end: u8,
        input: &[u8],
        if_too_long: &'static str,
    ) -> Result<Option<usize>, Malformed> {
        let line = &input[self.position..input.len().min(self.position + MAX_LINE_BYTES + 1)];
        let found = line[self.searched..].iter().position(|&byte| byte == line_end);
        self.searched = found.map_or(line.len(), |found| self.searched + found);
        if self.searched > MAX_LINE_BYTES {
            return Err(Malformed::Because(if_too_long));
        }
        Ok(found.map(|_| self.position + self.searched))
    }
}
