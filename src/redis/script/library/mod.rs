//! Everything that a script can reach.
//!
//! Lua's own functions are kept where they are safe and bounded, and replaced where they are not.

mod base;
mod bit;
mod json;
mod math;
mod msgpack;
mod pattern;
mod read_only;
mod redis;
mod string;
mod structs;
mod table;

pub use self::math::Random;
use super::vm::{Function, Kept, Lua, Table, Value};
use crate::redis::Protocol;

/// Lua's globals that reach files, other functions' environments, or the collector's finalizers.
const WITHHELD: [&str; 6] = ["dofile", "loadfile", "print", "getfenv", "setfenv", "newproxy"];

/// A library's name, and what fills or amends its table.
type Library = (&'static str, fn(&mut Lua, Table));

const LIBRARIES: [Library; 10] = [
    ("coroutine", base::open_coroutine),
    ("os", base::open_os),
    ("string", string::open),
    ("table", table::open),
    ("math", math::open),
    ("bit", bit::open),
    ("struct", structs::open),
    ("cjson", json::open),
    ("cmsgpack", msgpack::open),
    ("redis", redis::open),
];

/// Sets up a new interpreter.
pub fn open(lua: &mut Lua) {
    let globals = lua.open_stock_libraries();
    lua.keep(Kept::Globals, globals);
    for name in WITHHELD {
        lua.set_field(globals, name, Value::Nil);
    }
    base::open(lua, globals);
    for (name, open) in LIBRARIES {
        let library = lua.field(globals, name).as_table().unwrap_or_else(|| lua.table(0));
        lua.scope(|lua| open(lua, library));
        let view = read_only::view_of(lua, library);
        lua.set_field(globals, name, view);
    }
    read_only::seal(lua, globals);
}

/// Undoes the little that a script may change.
pub fn reset(lua: &mut Lua) {
    lua.keep(Kept::JsonSettings, Value::Nil);
    lua.locals().protocol.set(Protocol::Resp2);
    lua.locals().random.set(Random::unseeded());
}

fn register(lua: &mut Lua, library: Table, functions: &[(&str, Function)]) {
    register_bound(lua, library, functions, Value::Nil);
}

fn register_bound(lua: &mut Lua, library: Table, functions: &[(&str, Function)], bound: Value) {
    for &(name, function) in functions {
        let function = lua.closure(function, bound);
        lua.set_field(library, name, function);
    }
}

fn register_texts(lua: &mut Lua, library: Table, texts: &[(&str, &str)]) {
    for (name, text) in texts {
        let text = lua.text(text);
        lua.set_field(library, name, text);
    }
}
