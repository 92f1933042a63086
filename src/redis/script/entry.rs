//! A script's run as seen from inside the interpreter. It ends with a reply in the locals.

use super::from_reply::trim_line_ends;
use super::vm::{Kept, Lua, Result, Table, Value};
use super::{Script, library, to_reply};
use crate::redis::{Protocol, Reply};

/// Returns false, with an error as the reply, if the script does not compile.
pub fn check(lua: &mut Lua, script: &Script) -> bool {
    compiled(lua, script).is_some()
}

pub fn run(lua: &mut Lua, script: &Script, keys: &[&[u8]], values: &[&[u8]], protocol: Protocol) {
    let Some(function) = compiled(lua, script) else { return };
    library::reset(lua);
    let globals = lua.kept_table(Kept::Globals);
    set_global_list(lua, globals, "KEYS", keys);
    set_global_list(lua, globals, "ARGV", values);
    let handler = lua.kept(Kept::ErrorHandler);
    match lua.call(function, &[], handler) {
        Ok(result) => {
            let mut output = lua.locals().reply.borrow_mut();
            output.clear();
            to_reply::convert(lua, result, &mut Reply::new(&mut output, protocol));
        }
        Err(_) => report_error(lua, script),
    }
}

fn compiled<'s>(lua: &mut Lua<'s>, script: &Script) -> Option<Value<'s>> {
    if lua.kept(Kept::ErrorHandler).is_nil() {
        lua.scope(library::open);
        let handler = lua.closure(describe_error, Value::Nil);
        lua.keep(Kept::ErrorHandler, handler);
    }
    let scripts = lua.kept_table(Kept::Scripts);
    if let function @ Value::Function(_) = lua.get(scripts, script.number) {
        return Some(function);
    }
    let Ok(function) = lua.compile(&script.code, b"@user_script") else {
        let problem = lua.kept(Kept::Error).as_bytes().unwrap_or_default();
        reply_with_error(lua, &[b"ERR Error compiling script (new function): ", problem]);
        return None;
    };
    lua.set(scripts, script.number, function);
    Some(function)
}

fn set_global_list(lua: &mut Lua, globals: Table, name: &str, items: &[&[u8]]) {
    let list = lua.table(items.len());
    for (index, item) in (1usize..).zip(items) {
        lua.scope(|lua| {
            let item = lua.text(item);
            lua.set(list, index, item);
        });
    }
    lua.set_field(globals, name, list);
}

/// The error handler. It gives a list of the message and, if known, the place of the error.
fn describe_error(lua: &mut Lua) -> Result<usize> {
    let mut text = lua.buffer();
    if let Value::Table(error) = lua.argument(1) {
        let message = lua.field(error, "err");
        let message = lua.coerce_to_text(message);
        text.extend(message.map_or(b"ERR unknown error", |message| message.until_zero()));
    } else {
        let globals = lua.kept_table(Kept::Globals);
        let tostring = lua.field(globals, "tostring");
        let message = lua.call(tostring, &[lua.argument(1)], Value::Nil)?;
        text.extend(b"ERR ");
        text.extend(lua.coerce_to_text(message).map_or(b"", |message| message.until_zero()));
    }
    let (description, message) = (lua.table(2), lua.text(&*text));
    lua.set(description, 1, message);
    if let Some((source, line)) = lua.culprit() {
        text.clear();
        text.extend(source.as_bytes().unwrap_or_default());
        write!(text, ":{line}");
        let place = lua.text(&*text);
        lua.set(description, 2, place);
    }
    lua.give(&[description.into()])
}

fn report_error(lua: &mut Lua, script: &Script) {
    let (error, sha) = (lua.kept(Kept::Error), script.sha.as_bytes());
    let Value::Table(description) = error else {
        // The handler itself failed.
        let problem = error.as_bytes().unwrap_or_default();
        return reply_with_error(lua, &[b"ERR Error running script ", sha, b", ", problem]);
    };
    let message = lua.get(description, 1).as_bytes().unwrap_or_default();
    match lua.get(description, 2).as_bytes() {
        Some(place) => reply_with_error(lua, &[message, b" script: ", sha, b", on ", place, b"."]),
        None => reply_with_error(lua, &[message]),
    }
}

fn reply_with_error(lua: &mut Lua, parts: &[&[u8]]) {
    let mut message = lua.buffer();
    parts.iter().for_each(|part| message.extend(part));
    let mut output = lua.locals().reply.borrow_mut();
    output.clear();
    Reply::new(&mut output, Protocol::Resp2).error(trim_line_ends(&message));
}
