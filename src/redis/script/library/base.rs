//! The global functions, `coroutine` and `os`.

use rustix::time::{ClockId, clock_gettime};

use super::register;
use crate::redis::script::vm::{Kept, Lua, Result, Table, Text, Value};

pub fn open(lua: &mut Lua, globals: Table) {
    register(lua, globals, &[("load", load), ("loadstring", loadstring), ("unpack", unpack)]);
    let pcall = lua.protected_call(report_failure);
    lua.set_field(globals, "pcall", pcall);
    lua.guard(globals, "collectgarbage", |lua| {
        if matches!(lua.argument(1), Value::Text(option) if retunes_collector(option)) {
            lua.mark_altered();
        }
        // A collection may take as long as many instructions that scan the heap.
        lua.meter().spend(usize::MAX);
        Ok(None)
    });
}

fn retunes_collector(option: Text) -> bool {
    !matches!(option.until_zero(), b"collect" | b"count" | b"step")
}

pub fn open_coroutine(lua: &mut Lua, library: Table) {
    for name in ["create", "wrap"] {
        lua.guard(library, name, |lua| {
            lua.expect_coroutines();
            Ok(None)
        });
    }
}

pub fn open_os(lua: &mut Lua, library: Table) {
    register(lua, library, &[("clock", clock)]);
}

fn clock(lua: &mut Lua) -> Result<usize> {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    lua.give(&[(time.tv_sec as f64 + (time.tv_nsec / 1000) as f64 / 1e6).into()])
}

/// What `pcall` returns for an error. Scripts expect a failed command to give its message.
fn report_failure(lua: &mut Lua) -> Result<usize> {
    lua.check_cancelled()?;
    let error = lua.argument(1);
    let message = error.as_table().map(|table| lua.field(table, "err"));
    let message = message.filter(|message| matches!(message, Value::Text(_) | Value::Number(_)));
    lua.give(&[false.into(), message.unwrap_or(error)])
}

/// Lua's own overflows when it works out the length of a huge range.
fn unpack(lua: &mut Lua) -> Result<usize> {
    let table = lua.table_argument(1)?;
    let range = lua.int_argument_or(2, 1)?..=lua.int_argument_or(3, lua.length(table))?;
    let count = range.size_hint().0;
    if !lua.reserve(count) {
        return Err(lua.fail("too many results to unpack"));
    }
    for index in range {
        lua.get(table, index);
    }
    Ok(count)
}

fn loadstring(lua: &mut Lua) -> Result<usize> {
    let source = lua.text_argument(1)?.bytes();
    let name = chunk_name(lua, source)?;
    let compiled = lua.compile(source, name).map(drop);
    report_compiled(lua, compiled)
}

fn load(lua: &mut Lua) -> Result<usize> {
    let name = chunk_name(lua, b"=(load)")?;
    let reader @ Value::Function(_) = lua.argument(1) else {
        return Err(lua.wrong_type(1, "function"));
    };
    let compiled = read_and_compile(lua, reader, name);
    report_compiled(lua, compiled)
}

fn read_and_compile(lua: &mut Lua, reader: Value, name: &[u8]) -> Result<()> {
    let mut source = lua.buffer();
    let mut read_piece = |lua: &mut Lua| {
        let piece = lua.call(reader, &[], Value::Nil)?;
        match lua.coerce_to_text(piece) {
            Some(piece) => {
                source.extend(piece.bytes());
                Ok(!piece.bytes().is_empty())
            }
            None if piece.is_nil() => Ok(false),
            None => Err(lua.fail("reader function must return a string")),
        }
    };
    while lua.scope(&mut read_piece)? {}
    lua.compile(&source, name).map(drop)
}

fn chunk_name<'s>(lua: &mut Lua<'s>, default: &'s [u8]) -> Result<&'s [u8]> {
    if lua.argument(2).is_nil() { Ok(default) } else { Ok(lua.text_argument(2)?.bytes()) }
}

/// Returns the function that is on top of the stack, or nil and the error.
fn report_compiled(lua: &mut Lua, compiled: Result<()>) -> Result<usize> {
    if compiled.is_ok() {
        return Ok(1);
    }
    let error = lua.kept(Kept::Error);
    lua.give(&[Value::Nil, error])
}
