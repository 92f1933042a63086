//! A script's result, as a reply. No metamethod is consulted.

use std::convert::Infallible;

use super::from_reply::trim_line_ends;
use super::vm::{Lua, Table, Text, Value, truncate};
use crate::redis::{Protocol, Reply};

/// A table nested deeper becomes an error, which is how cycles end.
const MAX_DEPTH: usize = 1000;

pub fn convert(lua: &mut Lua, value: Value, reply: &mut Reply) {
    write(lua, value, 0, reply);
}

fn write(lua: &mut Lua, value: Value, depth: usize, reply: &mut Reply) {
    // A small value can stand for a vast reply, by holding one table many times.
    lua.check_size(reply.output().len());
    let knows_booleans = lua.locals().protocol.get() == Protocol::Resp3;
    match value {
        Value::Text(text) => {
            lua.meter().spend(text.bytes().len() / 16);
            reply.bulk(text.bytes());
        }
        Value::Number(number) => reply.integer(truncate(number)),
        Value::Boolean(flag) if knows_booleans => reply.boolean(flag),
        Value::Boolean(true) => reply.integer(1),
        Value::Table(_) if depth == MAX_DEPTH || !lua.can_descend() => {
            reply.error(b"ERR reached lua stack limit");
        }
        Value::Table(table) => write_table(lua, table, depth + 1, reply),
        _ => reply.null(),
    }
}

fn write_table(lua: &mut Lua, table: Table, depth: usize, reply: &mut Reply) {
    if lua.scope(|lua| write_scalar(lua, table, reply)) {
        return;
    }
    // Counted as they are written, since a collection can take entries out of a weak table.
    let (mark, mut count) = (reply.mark(), 0);
    if let Value::Table(map) = lua.field(table, "map") {
        let Ok(()) = lua.for_each(map, |lua, key, value| {
            write(lua, key, depth, reply);
            write(lua, value, depth, reply);
            count += 1;
            Ok::<_, Infallible>(())
        });
        reply.map_at(mark, count);
    } else if let Value::Table(set) = lua.field(table, "set") {
        let Ok(()) = lua.for_each(set, |lua, member, _| {
            write(lua, member, depth, reply);
            count += 1;
            Ok::<_, Infallible>(())
        });
        reply.set_at(mark, count);
    } else {
        let has = |index: &usize| lua.scope(|lua| !lua.get(table, *index).is_nil());
        let length = (1..).take_while(has).count();
        reply.array(length as u64);
        for index in 1..=length {
            lua.scope(|lua| {
                let element = lua.get(table, index);
                write(lua, element, depth, reply);
            });
        }
    }
}

/// Writes a table that stands for a single value, if this is one.
fn write_scalar(lua: &mut Lua, table: Table, reply: &mut Reply) -> bool {
    if let Value::Text(message) = lua.field(table, "err") {
        reply.error(trim_line_ends(message.until_zero()));
    } else if let Value::Text(status) = lua.field(table, "ok") {
        reply.status(status.until_zero());
    } else if let Value::Number(number) = lua.field(table, "double") {
        reply.double(number);
    } else if let Value::Text(digits) = lua.field(table, "big_number") {
        reply.big_number(digits.bytes());
    } else if let Some((format, text)) = verbatim_parts(lua, table) {
        let mut padded = *b"   ";
        padded.iter_mut().zip(format.until_zero()).for_each(|(to, from)| *to = *from);
        reply.verbatim_as(padded, text.bytes());
    } else {
        return false;
    }
    true
}

fn verbatim_parts<'s>(lua: &mut Lua<'s>, table: Table) -> Option<(Text<'s>, Text<'s>)> {
    let parts = lua.field(table, "verbatim_string").as_table()?;
    match (lua.field(parts, "format"), lua.field(parts, "string")) {
        (Value::Text(format), Value::Text(text)) => Some((format, text)),
        _ => None,
    }
}
