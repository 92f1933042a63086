//! `cjson.decode`.

use super::{DECODE_DEPTH, DECODES_INVALID, expect_one_argument, read};
use crate::redis::script::vm::{Buffer, Lua, Raised, Result, Table, Text, Value};

#[derive(Clone, Copy)]
enum Token {
    /// One of `{}[]:,`.
    Mark(u8),
    /// Its bytes are in the decoder's `string`.
    String,
    Number(f64),
    Boolean(bool),
    Null,
    End,
    Invalid(&'static str),
}

struct Decoder<'s> {
    text: Text<'s>,
    /// The next byte to read.
    at: usize,
    /// Where the last token starts, or where it went wrong.
    token_at: usize,
    string: Buffer<'s>,
    max_depth: i32,
    /// Whether to take what only `strtod` calls a number, such as `0x10`, `+1` and `nan`.
    is_lax: bool,
}

pub fn decode(lua: &mut Lua) -> Result<usize> {
    expect_one_argument(lua)?;
    let text = lua.text_argument(1)?;
    if matches!(text.bytes(), [0, _, ..] | [_, 0, ..]) {
        return Err(lua.fail("JSON parser does not support UTF-16 or UTF-32"));
    }
    let [max_depth, is_lax] = read(lua, [DECODE_DEPTH, DECODES_INVALID]);
    let mut decoder =
        Decoder { text, at: 0, token_at: 0, string: lua.buffer(), max_depth, is_lax: is_lax == 1 };
    let token = decoder.token();
    let value = decoder.value(lua, token, 0)?;
    match decoder.token() {
        Token::End => lua.give(&[value]),
        token => Err(decoder.unexpected(lua, token, "the end")),
    }
}

impl<'s> Decoder<'s> {
    fn value<'v>(&mut self, lua: &mut Lua<'v>, token: Token, depth: i32) -> Result<Value<'v>> {
        Ok(match token {
            Token::String => lua.text(&*self.string),
            Token::Number(number) => number.into(),
            Token::Boolean(flag) => flag.into(),
            Token::Null => Value::Null,
            Token::Mark(open @ (b'{' | b'[')) => self.table(lua, open == b'{', depth + 1)?.into(),
            _ => return Err(self.unexpected(lua, token, "value")),
        })
    }

    fn table<'v>(&mut self, lua: &mut Lua<'v>, is_object: bool, depth: i32) -> Result<Table<'v>> {
        if depth > self.max_depth || !lua.can_descend() {
            let at = self.at;
            return Err(lua.fail(format_args!(
                "Found too many nested data structures ({depth}) at character {at}"
            )));
        }
        let (close, expected) =
            if is_object { (b'}', "comma or object end") } else { (b']', "comma or array end") };
        let table = lua.table(0);
        let mut token = self.token();
        if matches!(token, Token::Mark(mark) if mark == close) {
            return Ok(table);
        }
        for index in 1usize.. {
            lua.scope(|lua| {
                let (key, token) =
                    if is_object { self.key(lua, token)? } else { (index.into(), token) };
                self.value(lua, token, depth).map(|value| lua.set(table, key, value))
            })?;
            match self.token() {
                Token::Mark(b',') => token = self.token(),
                Token::Mark(mark) if mark == close => break,
                token => return Err(self.unexpected(lua, token, expected)),
            }
        }
        Ok(table)
    }

    /// A member's key, and the first token of its value.
    fn key<'v>(&mut self, lua: &mut Lua<'v>, token: Token) -> Result<(Value<'v>, Token)> {
        let Token::String = token else {
            return Err(self.unexpected(lua, token, "object key string"));
        };
        let key = lua.text(&*self.string);
        match self.token() {
            Token::Mark(b':') => Ok((key, self.token())),
            token => Err(self.unexpected(lua, token, "colon")),
        }
    }

    fn unexpected(&self, lua: &mut Lua, token: Token, expected: &str) -> Raised {
        let found = match token {
            Token::Mark(b'{') => "T_OBJ_BEGIN",
            Token::Mark(b'}') => "T_OBJ_END",
            Token::Mark(b'[') => "T_ARR_BEGIN",
            Token::Mark(b']') => "T_ARR_END",
            Token::Mark(b':') => "T_COLON",
            Token::Mark(_) => "T_COMMA",
            Token::String => "T_STRING",
            Token::Number(_) => "T_NUMBER",
            Token::Boolean(_) => "T_BOOLEAN",
            Token::Null => "T_NULL",
            Token::End => "T_END",
            Token::Invalid(problem) => problem,
        };
        let at = self.token_at + 1;
        lua.fail(format_args!("Expected {expected} but found {found} at character {at}"))
    }

    fn rest(&self) -> &'s [u8] {
        &self.text.bytes()[self.at..]
    }

    fn token(&mut self) -> Token {
        let is_space = |byte: &&u8| matches!(byte, b' ' | b'\t' | b'\n' | b'\r');
        self.at += self.rest().iter().take_while(is_space).count();
        self.token_at = self.at;
        let rest = self.rest();
        let (token, length) = match rest {
            [] | [0, ..] => (Token::End, 0),
            [mark @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => (Token::Mark(*mark), 1),
            [b'"', ..] => match self.read_string() {
                Ok(()) => (Token::String, 0),
                Err(problem) => {
                    self.token_at = self.at;
                    (Token::Invalid(problem), 0)
                }
            },
            [b'-' | b'0'..=b'9', ..] => self.number(),
            _ if rest.starts_with(b"true") => (Token::Boolean(true), 4),
            _ if rest.starts_with(b"false") => (Token::Boolean(false), 5),
            _ if rest.starts_with(b"null") => (Token::Null, 4),
            _ if self.is_lax && is_lax_number(rest) => self.number(),
            _ => (Token::Invalid("invalid token"), 0),
        };
        self.at += length;
        token
    }

    fn number(&self) -> (Token, usize) {
        match self.text.number_at(self.at) {
            (number, length @ 1..) if self.is_lax || !is_lax_number(self.rest()) => {
                (Token::Number(number), length)
            }
            _ => (Token::Invalid("invalid number"), 0),
        }
    }

    fn read_string(&mut self) -> std::result::Result<(), &'static str> {
        self.string.clear();
        self.at += 1;
        loop {
            let rest = self.rest();
            let plain = memchr::memchr3(b'"', b'\\', 0, rest).unwrap_or(rest.len());
            self.string.extend(&rest[..plain]);
            self.at += plain;
            let (character, length) = match &rest[plain..] {
                [b'"', ..] => {
                    self.at += 1;
                    return Ok(());
                }
                [b'\\', byte @ (b'"' | b'\\' | b'/'), ..] => (char::from(*byte), 2),
                [b'\\', b'b', ..] => ('\x08', 2),
                [b'\\', b'f', ..] => ('\x0c', 2),
                [b'\\', b'n', ..] => ('\n', 2),
                [b'\\', b'r', ..] => ('\r', 2),
                [b'\\', b't', ..] => ('\t', 2),
                escape @ [b'\\', b'u', ..] => {
                    let units = escape.chunks(6).map_while(code_unit);
                    let character = char::decode_utf16(units).next().and_then(|it| it.ok());
                    let character = character.ok_or("invalid unicode escape code")?;
                    (character, 6 * character.len_utf16())
                }
                [b'\\', ..] => return Err("invalid escape code"),
                _ => return Err("unexpected end of string"),
            };
            self.string.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
            self.at += length;
        }
    }
}

/// The value of one `\uXXXX`.
fn code_unit(escape: &[u8]) -> Option<u16> {
    let digits = escape.strip_prefix(b"\\u").filter(|digits| digits.len() == 4)?;
    digits.iter().try_fold(0, |sum, digit| Some(sum << 4 | char::from(*digit).to_digit(16)? as u16))
}

fn is_lax_number(text: &[u8]) -> bool {
    match text.strip_prefix(b"-").unwrap_or(text) {
        [b'0', b'x' | b'X' | b'0'..=b'9', ..] => true,
        [a, b, c, ..]
            if [b"inf", b"nan"].iter().any(|it| it.eq_ignore_ascii_case(&[*a, *b, *c])) =>
        {
            true
        }
        _ => text.starts_with(b"+"),
    }
}
