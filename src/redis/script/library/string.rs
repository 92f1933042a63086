//! The functions of `string` whose time Lua does not bound by the size of their result.

use std::ops::Range;

use memchr::memmem;

use super::pattern::{Capture, MAX_CAPTURES, Matcher, Outcome};
use super::register;
use crate::redis::script::vm::{Buffer, Lua, Result, Table, Text, Value};

/// A pattern with none of these is plain text.
const SPECIALS: &[u8] = b"^$*+?.([%-";

pub fn open(lua: &mut Lua, library: Table) {
    register(
        lua,
        library,
        &[
            ("rep", rep),
            ("find", find),
            ("match", first_match),
            ("gmatch", gmatch),
            ("gfind", gmatch),
            ("gsub", gsub),
        ],
    );
}

fn rep(lua: &mut Lua) -> Result<usize> {
    let text = lua.text_argument(1)?.bytes();
    let times = usize::try_from(lua.int_argument(2)?).unwrap_or(0);
    let length = text.len().saturating_mul(times);
    let mut repeated = lua.buffer();
    repeated.reserve(length);
    while repeated.len() < length {
        lua.meter().spend(1);
        repeated.extend(text);
    }
    lua.give_text(&repeated)
}

/// The text, the pattern, and where to start.
fn search_arguments<'s>(lua: &mut Lua<'s>) -> Result<(&'s [u8], Text<'s>, usize)> {
    let (text, pattern) = (lua.text_argument(1)?.bytes(), lua.text_argument(2)?);
    let length = text.len() as i64;
    let start = match lua.integer_argument_or(3, 1)? {
        from_end @ ..0 => length + from_end,
        position => position - 1,
    };
    Ok((text, pattern, start.clamp(0, length) as usize))
}

/// A matcher, and whether the pattern is anchored.
fn compile<'s>(lua: &Lua<'s>, text: &'s [u8], pattern: Text<'s>) -> (Matcher<'s>, bool) {
    let pattern = pattern.until_zero();
    let unanchored = pattern.strip_prefix(b"^");
    (Matcher::new(text, unanchored.unwrap_or(pattern), lua.meter()), unanchored.is_some())
}

fn checked<T>(lua: &mut Lua, outcome: Outcome<T>) -> Result<T> {
    outcome.map_err(|problem| lua.fail(problem))
}

fn find(lua: &mut Lua) -> Result<usize> {
    let (text, pattern, from) = search_arguments(lua)?;
    let (mut matcher, is_anchored) = compile(lua, text, pattern);
    let is_plain = || !pattern.until_zero().iter().any(|byte| SPECIALS.contains(byte));
    let found = if lua.argument(4).is_true() || is_plain() {
        let start = memmem::find(&text[from..], pattern.bytes());
        start.map(|start| from + start..from + start + pattern.bytes().len())
    } else {
        checked(lua, matcher.find(from, is_anchored))?
    };
    let Some(found) = found else { return lua.give(&[Value::Nil]) };
    lua.give(&[(found.start + 1).into(), found.end.into()])?;
    Ok(2 + if matcher.captures() == 0 { 0 } else { give_captures(lua, &matcher, found)? })
}

fn first_match(lua: &mut Lua) -> Result<usize> {
    let (text, pattern, from) = search_arguments(lua)?;
    let (mut matcher, is_anchored) = compile(lua, text, pattern);
    match checked(lua, matcher.find(from, is_anchored))? {
        Some(found) => give_captures(lua, &matcher, found),
        None => lua.give(&[Value::Nil]),
    }
}

/// The places in the table that holds the state of a `gmatch`.
const TEXT: i32 = 1;
const PATTERN: i32 = 2;
const FROM: i32 = 3;

fn gmatch(lua: &mut Lua) -> Result<usize> {
    let (text, pattern) = (lua.text_argument(1)?, lua.text_argument(2)?);
    let state = lua.table(3);
    lua.set(state, TEXT, text);
    lua.set(state, PATTERN, pattern);
    lua.set(state, FROM, 0);
    lua.closure(next_match, state.into());
    Ok(1)
}

fn next_match(lua: &mut Lua) -> Result<usize> {
    let state = lua.bound().as_table().expect("gmatch bound its state");
    let [Value::Text(text), Value::Text(pattern), Value::Number(from)] =
        [TEXT, PATTERN, FROM].map(|place| lua.get(state, place))
    else {
        unreachable!("scripts cannot reach the state")
    };
    let mut matcher = Matcher::new(text.bytes(), pattern.until_zero(), lua.meter());
    let Some(found) = checked(lua, matcher.find(from as usize, false))? else { return Ok(0) };
    lua.set(state, FROM, found.end + usize::from(found.is_empty()));
    give_captures(lua, &matcher, found)
}

fn capture<'s>(
    lua: &mut Lua<'s>,
    matcher: &Matcher,
    index: usize,
    whole: Range<usize>,
) -> Result<Value<'s>> {
    Ok(match checked(lua, matcher.capture(index, whole))? {
        Capture::Text(text) => lua.text(text),
        Capture::Position(position) => lua.push(position),
    })
}

fn give_captures(lua: &mut Lua, matcher: &Matcher, whole: Range<usize>) -> Result<usize> {
    let count = matcher.captures().max(1);
    for index in 0..count {
        capture(lua, matcher, index, whole.clone())?;
    }
    Ok(count)
}

fn gsub(lua: &mut Lua) -> Result<usize> {
    let (text, pattern) = (lua.text_argument(1)?.bytes(), lua.text_argument(2)?);
    let most = lua.int_argument_or(4, i32::MAX)?;
    let replacement = match lua.argument(3) {
        lookup @ (Value::Function(_) | Value::Table(_)) => lookup,
        Value::Text(_) | Value::Number(_) => lua.text_argument(3)?.into(),
        _ => return Err(lua.bad_argument(3, "string/function/table expected")),
    };
    let (mut matcher, is_anchored) = compile(lua, text, pattern);
    let mut output = lua.buffer();
    let (mut count, mut copied, mut from) = (0, 0, 0);
    while count < if is_anchored { most.min(1) } else { most }
        && let Some(found) = checked(lua, matcher.find(from, is_anchored))?
    {
        output.extend(&text[copied..found.start]);
        (count, copied, from) = (count + 1, found.end, found.end + usize::from(found.is_empty()));
        let found = Found { matcher: &matcher, text: &text[found.clone()], range: found };
        lua.scope(|lua| found.replace(lua, replacement, &mut output))?;
    }
    output.extend(&text[copied..]);
    let output = lua.text(&*output);
    lua.give(&[output, count.into()])
}

/// One match of a `gsub`.
struct Found<'a> {
    matcher: &'a Matcher<'a>,
    range: Range<usize>,
    text: &'a [u8],
}

impl Found<'_> {
    fn replace(&self, lua: &mut Lua, replacement: Value, output: &mut Buffer) -> Result<()> {
        let value = match replacement {
            Value::Text(template) => return self.expand(lua, template.bytes(), output),
            Value::Table(table) => {
                let key = capture(lua, self.matcher, 0, self.range.clone())?;
                lua.index(table, key)?
            }
            function => {
                let mut captures = [Value::Nil; MAX_CAPTURES];
                let captures = &mut captures[..self.matcher.captures().max(1)];
                for (index, place) in captures.iter_mut().enumerate() {
                    *place = capture(lua, self.matcher, index, self.range.clone())?;
                }
                lua.call(function, captures, Value::Nil)?
            }
        };
        match lua.coerce_to_text(value) {
            Some(text) => output.extend(text.bytes()),
            None if !value.is_true() => output.extend(self.text),
            None => {
                let kind = value.type_name();
                return Err(lua.fail(format_args!("invalid replacement value (a {kind})")));
            }
        }
        Ok(())
    }

    fn expand(&self, lua: &mut Lua, mut template: &[u8], output: &mut Buffer) -> Result<()> {
        while let Some(at) = memchr::memchr(b'%', template) {
            lua.meter().spend(4);
            output.extend(&template[..at]);
            match template.get(at + 1).copied().unwrap_or(0) {
                b'0' => output.extend(self.text),
                digit @ b'1'..=b'9' => {
                    let index = usize::from(digit - b'1');
                    match checked(lua, self.matcher.capture(index, self.range.clone()))? {
                        Capture::Text(text) => output.extend(text),
                        Capture::Position(position) => write!(output, "{position}"),
                    }
                }
                byte => output.push(byte),
            }
            template = template.get(at + 2..).unwrap_or_default();
        }
        output.extend(template);
        Ok(())
    }
}
