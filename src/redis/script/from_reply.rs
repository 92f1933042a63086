//! A command's reply, as a Lua value.

use super::vm::{Lua, Table, Value};

/// Converts the reply at the start of `input`, which a handler has written, and moves past it.
pub fn convert<'s>(lua: &mut Lua<'s>, input: &mut &[u8]) -> Value<'s> {
    let end = memchr::memchr(b'\r', input).unwrap_or(input.len());
    let Some((&kind, line)) = take(input, end).split_first() else { return Value::Nil };
    match (kind, line) {
        (b'+', _) => {
            let status = lua.text(line);
            wrap(lua, "ok", status)
        }
        (b'-', _) => error(lua, line),
        (b':', _) => parse::<f64>(line).into(),
        (b',', _) => wrap(lua, "double", parse::<f64>(line).into()),
        (b'#', _) => (line == b"t").into(),
        (b'$' | b'*', b"-1") => false.into(),
        (b'$', _) => lua.text(take(input, parse(line))),
        (b'=', _) => verbatim(lua, take(input, parse(line))),
        (b'*', _) => array(lua, parse(line), input).into(),
        (b'%' | b'~', _) => {
            let is_map = kind == b'%';
            let table = entries(lua, parse(line), is_map, input);
            wrap(lua, if is_map { "map" } else { "set" }, table.into())
        }
        _ => Value::Nil,
    }
}

/// A table with one field.
pub fn wrap<'s>(lua: &mut Lua<'s>, name: &str, value: Value) -> Value<'s> {
    let table = lua.table(0);
    lua.set_field(table, name, value);
    table.into()
}

/// The table that stands for an error. A message of one word has no code, so it is given one.
pub fn error<'s>(lua: &mut Lua<'s>, message: &[u8]) -> Value<'s> {
    let (code, text) = match memchr::memchr(b' ', message) {
        Some(space) => message.split_at(space + 1),
        None => (&b"ERR "[..], message),
    };
    let mut message = lua.buffer();
    message.extend(code);
    message.extend(trim_line_ends(text));
    let message = lua.text(&*message);
    wrap(lua, "err", message)
}

pub fn trim_line_ends(mut text: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    text
}

/// Takes some bytes and the line end after them.
fn take<'a>(input: &mut &'a [u8], length: usize) -> &'a [u8] {
    let taken = input.split_off(..length).unwrap_or_default();
    *input = input.get(2..).unwrap_or_default();
    taken
}

fn parse<T: std::str::FromStr + Default>(line: &[u8]) -> T {
    str::from_utf8(line).ok().and_then(|line| line.parse().ok()).unwrap_or_default()
}

fn array<'s>(lua: &mut Lua<'s>, length: usize, input: &mut &[u8]) -> Table<'s> {
    let table = lua.table(length);
    for index in 1..=length {
        lua.scope(|lua| {
            let element = convert(lua, input);
            lua.set(table, index, element);
        });
    }
    table
}

/// A map's pairs, or a set's members each mapped to true.
fn entries<'s>(lua: &mut Lua<'s>, count: usize, is_map: bool, input: &mut &[u8]) -> Table<'s> {
    let table = lua.table(0);
    for _ in 0..count {
        lua.scope(|lua| {
            let key = convert(lua, input);
            let value = if is_map { convert(lua, input) } else { true.into() };
            lua.set(table, key, value);
        });
    }
    table
}

fn verbatim<'s>(lua: &mut Lua<'s>, content: &[u8]) -> Value<'s> {
    let parts = lua.table(0);
    for (name, part) in [("string", content.get(4..)), ("format", content.get(..3))] {
        let part = lua.text(part.unwrap_or_default());
        lua.set_field(parts, name, part);
    }
    wrap(lua, "verbatim_string", parts.into())
}
