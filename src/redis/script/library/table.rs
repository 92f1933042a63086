//! The functions of `table` that could run long in Lua's own code. A table with few elements can
//! have a length of a billion.

use super::read_only::{check_writable, read_backing};
use super::register;
use crate::redis::script::vm::{Lua, Result, Table, Value};

pub fn open(lua: &mut Lua, library: Table) {
    register(lua, library, &[("insert", insert), ("remove", remove)]);
    lua.guard(library, "foreach", read_backing);
    // Calls are metered, so the default order becomes a function too.
    lua.guard(library, "sort", |lua| {
        lua.table_argument(1)?;
        Ok(lua.argument(2).is_nil().then(|| (2, lua.less_than())))
    });
}

fn insert(lua: &mut Lua) -> Result<usize> {
    let table = lua.table_argument(1)?;
    let end = lua.length(table).saturating_add(1);
    let position = match lua.argument_count() {
        2 => end,
        3 => lua.int_argument(2)?,
        _ => return Err(lua.fail("wrong number of arguments to 'insert'")),
    };
    check_writable(lua, table.into())?;
    for index in (position..end).rev() {
        copy(lua, table, index, index + 1);
    }
    lua.set(table, position, lua.argument(lua.argument_count()));
    Ok(0)
}

fn remove(lua: &mut Lua) -> Result<usize> {
    let table = lua.table_argument(1)?;
    let last = lua.length(table);
    let position = lua.int_argument_or(2, last)?;
    if !(1..=last).contains(&position) {
        return Ok(0);
    }
    let removed = lua.get(table, position);
    for index in position..last {
        copy(lua, table, index + 1, index);
    }
    lua.set(table, last, Value::Nil);
    lua.give(&[removed])
}

fn copy(lua: &mut Lua, table: Table, from: i32, to: i32) {
    lua.scope(|lua| {
        let value = lua.get(table, from);
        lua.set(table, to, value);
    });
}
