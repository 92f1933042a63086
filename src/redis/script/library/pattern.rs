//! Lua's string patterns. The stock matcher can backtrack for years, and recurses without limit.
//! This one is metered, and its depth is bounded.

use std::ops::Range;

use crate::redis::script::vm::Meter;

pub const MAX_CAPTURES: usize = 32;
/// Each capture and each repeated or optional item that is being tried takes a level.
const MAX_DEPTH: usize = 400;
const BAD_CAPTURE_INDEX: &str = "invalid capture index";

/// An error is the message for the script.
pub type Outcome<T> = Result<T, &'static str>;

pub enum Capture<'a> {
    Text(&'a [u8]),
    /// Counted from 1.
    Position(usize),
}

#[derive(Clone, Copy)]
enum Span {
    Open(u32),
    Closed(u32, u32),
    Position(u32),
}

pub struct Matcher<'a> {
    text: &'a [u8],
    pattern: &'a [u8],
    meter: Meter<'a>,
    spans: [Span; MAX_CAPTURES],
    captures: usize,
    depth: usize,
}

impl<'a> Matcher<'a> {
    /// The text is shorter than 4 GiB, as any in a script's heap is.
    pub fn new(text: &'a [u8], pattern: &'a [u8], meter: Meter<'a>) -> Self {
        Self { text, pattern, meter, spans: [Span::Open(0); MAX_CAPTURES], captures: 0, depth: 0 }
    }

    /// The first match that starts at `from`, or later unless it is anchored.
    pub fn find(&mut self, from: usize, is_anchored: bool) -> Outcome<Option<Range<usize>>> {
        let starts = (from..=self.text.len()).take(if is_anchored { 1 } else { usize::MAX });
        for start in starts {
            self.captures = 0;
            if let Some(end) = self.attempt(start, self.pattern)? {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    pub fn captures(&self) -> usize {
        self.captures
    }

    /// A capture of the last match, counted from 0. If there are none, the first is the `whole`.
    pub fn capture(&self, index: usize, whole: Range<usize>) -> Outcome<Capture<'a>> {
        match self.spans[..self.captures].get(index) {
            Some(&Span::Closed(start, end)) => Ok(Capture::Text(self.slice(start, end))),
            Some(&Span::Position(at)) => Ok(Capture::Position(at as usize + 1)),
            Some(Span::Open(_)) => Err("unfinished capture"),
            None if index == 0 => Ok(Capture::Text(&self.text[whole])),
            None => Err(BAD_CAPTURE_INDEX),
        }
    }

    fn slice(&self, start: u32, end: u32) -> &'a [u8] {
        &self.text[start as usize..end as usize]
    }

    /// Where `pattern` ends if it matches at `at`.
    fn attempt(&mut self, at: usize, pattern: &[u8]) -> Outcome<Option<usize>> {
        if self.depth == MAX_DEPTH {
            return Err("pattern too complex");
        }
        self.depth += 1;
        let end = self.advance(at, pattern);
        self.depth -= 1;
        end
    }

    fn advance(&mut self, mut at: usize, mut pattern: &[u8]) -> Outcome<Option<usize>> {
        loop {
            self.meter.spend(1);
            let (next, rest) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.text.len()).then_some(at)),
                [b'(', b')', rest @ ..] => return self.open(Span::Position(at as u32), at, rest),
                [b'(', rest @ ..] => return self.open(Span::Open(at as u32), at, rest),
                [b')', rest @ ..] => return self.close(at, rest),
                [b'%', b'b', open, close, rest @ ..] => (self.balanced(at, *open, *close), rest),
                [b'%', b'b', ..] => return Err("unbalanced pattern"),
                [b'%', b'f', rest @ ..] => self.frontier(at, rest)?,
                [b'%', digit @ b'0'..=b'9', rest @ ..] => (self.again(at, *digit)?, rest),
                _ => {
                    let (class, rest) = split_class(pattern)?;
                    let is_match = self.is_at(at, class);
                    match rest {
                        [b'*', rest @ ..] => return self.longest(at, class, rest),
                        [b'+', rest @ ..] if is_match => return self.longest(at + 1, class, rest),
                        [b'-', rest @ ..] => return self.shortest(at, class, rest),
                        [b'?', rest @ ..] => {
                            if is_match && let Some(end) = self.attempt(at + 1, rest)? {
                                return Ok(Some(end));
                            }
                            (Some(at), rest)
                        }
                        _ => (is_match.then_some(at + 1), rest),
                    }
                }
            };
            let Some(next) = next else { return Ok(None) };
            (at, pattern) = (next, rest);
        }
    }

    fn is_at(&self, at: usize, class: &[u8]) -> bool {
        self.meter.spend(class.len());
        self.text.get(at).is_some_and(|byte| is_in_class(*byte, class))
    }

    fn longest(&mut self, from: usize, class: &[u8], rest: &[u8]) -> Outcome<Option<usize>> {
        let most = (from..).take_while(|at| self.is_at(*at, class)).count();
        (from..=from + most).rev().find_map(|at| self.attempt(at, rest).transpose()).transpose()
    }

    fn shortest(&mut self, mut at: usize, class: &[u8], rest: &[u8]) -> Outcome<Option<usize>> {
        loop {
            let end = self.attempt(at, rest)?;
            if end.is_some() || !self.is_at(at, class) {
                return Ok(end);
            }
            at += 1;
        }
    }

    fn open(&mut self, span: Span, at: usize, rest: &[u8]) -> Outcome<Option<usize>> {
        *self.spans.get_mut(self.captures).ok_or("too many captures")? = span;
        self.captures += 1;
        let end = self.attempt(at, rest)?;
        self.captures -= usize::from(end.is_none());
        Ok(end)
    }

    fn close(&mut self, at: usize, rest: &[u8]) -> Outcome<Option<usize>> {
        let innermost = (0..self.captures).rev().find_map(|index| match self.spans[index] {
            Span::Open(start) => Some((index, start)),
            _ => None,
        });
        let (index, start) = innermost.ok_or("invalid pattern capture")?;
        self.spans[index] = Span::Closed(start, at as u32);
        let end = self.attempt(at, rest)?;
        if end.is_none() {
            self.spans[index] = Span::Open(start);
        }
        Ok(end)
    }

    fn balanced(&self, at: usize, open: u8, close: u8) -> Option<usize> {
        let inside = self.text[at..].strip_prefix(&[open])?;
        let mut unclosed = 1;
        let length = inside.iter().position(|&byte| {
            self.meter.spend(1);
            unclosed += if byte == close { -1 } else { i32::from(byte == open) };
            unclosed == 0
        })?;
        Some(at + length + 2)
    }

    fn frontier<'p>(&self, at: usize, pattern: &'p [u8]) -> Outcome<(Option<usize>, &'p [u8])> {
        if !pattern.starts_with(b"[") {
            return Err("missing '[' after '%f' in pattern");
        }
        let (set, rest) = split_class(pattern)?;
        self.meter.spend(set.len());
        let has = |byte: Option<&u8>| is_in_class(byte.copied().unwrap_or(0), set);
        Ok(((!has(self.text[..at].last()) && has(self.text.get(at))).then_some(at), rest))
    }

    /// Matches the text of an earlier capture.
    fn again(&self, at: usize, digit: u8) -> Outcome<Option<usize>> {
        match self.spans[..self.captures].get(usize::from(digit.wrapping_sub(b'1'))) {
            Some(&Span::Closed(start, end)) => {
                let earlier = self.slice(start, end);
                self.meter.spend(earlier.len() / 8);
                Ok(self.text[at..].starts_with(earlier).then_some(at + earlier.len()))
            }
            Some(Span::Position(_)) => Ok(None),
            Some(Span::Open(_)) | None => Err(BAD_CAPTURE_INDEX),
        }
    }
}

/// Splits off the first item of a pattern, which stands for one byte.
fn split_class(pattern: &[u8]) -> Outcome<(&[u8], &[u8])> {
    let length = match pattern {
        [b'%'] => return Err("malformed pattern (ends with '%')"),
        [b'%', ..] => 2,
        [b'[', rest @ ..] => {
            // The first member may itself be a closing bracket.
            let mut at = 1 + usize::from(rest.starts_with(b"^"));
            loop {
                let member = pattern.get(at).ok_or("malformed pattern (missing ']')")?;
                at += 1 + usize::from(*member == b'%');
                if pattern.get(at) == Some(&b']') {
                    break at + 1;
                }
            }
        }
        _ => 1,
    };
    Ok(pattern.split_at(length))
}

fn is_in_class(byte: u8, class: &[u8]) -> bool {
    match class {
        [b'.'] => true,
        [b'%', letter] => is_in_named_class(byte, *letter),
        [b'[', b'^', members @ .., b']'] => !is_in_set(byte, members),
        [b'[', members @ .., b']'] => is_in_set(byte, members),
        _ => class == [byte],
    }
}

fn is_in_set(byte: u8, mut members: &[u8]) -> bool {
    loop {
        let (is_member, rest) = match members {
            [] => return false,
            [b'%', letter, rest @ ..] => (is_in_named_class(byte, *letter), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [member, rest @ ..] => (*member == byte, rest),
        };
        if is_member {
            return true;
        }
        members = rest;
    }
}

fn is_in_named_class(byte: u8, letter: u8) -> bool {
    let is_member = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b'\t'..=b'\r' | b' '),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return byte == letter,
    };
    is_member == letter.is_ascii_lowercase()
}
