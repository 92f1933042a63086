//! Tables that scripts share, and so must not change.
//!
//! Stock Lua has no read-only tables. A script sees an empty view instead, whose metatable reads
//! from the backing table and refuses writes. The functions that ignore metatables are guarded.

use std::convert::Infallible;

use super::register_bound;
use crate::redis::script::vm::{Kept, Lua, Result, Table, Value};

const REFUSAL: &str = "Attempt to modify a readonly table";

type Guarded<'s> = Result<Option<(usize, Value<'s>)>>;

pub fn view_of<'s>(lua: &mut Lua<'s>, backing: Table) -> Table<'s> {
    let view = lua.table(0);
    lua.scope(|lua| {
        let metatable = lua.table(0);
        let refuse = lua.closure(|lua| Err(lua.fail(REFUSAL)), Value::Nil);
        lua.set_field(metatable, "__index", backing);
        lua.set_field(metatable, "__newindex", refuse);
        lua.set_field(metatable, "__metatable", false);
        lua.set_metatable(view, metatable);
        let backings = lua.kept_table(Kept::Backings);
        lua.set(backings, view, backing);
    });
    view
}

/// Makes the globals and the strings' metatable read-only, and reading a missing global an error.
pub fn seal(lua: &mut Lua, globals: Table) {
    let next = lua.field(globals, "next");
    register_bound(lua, globals, &[("pairs", pairs)], next);
    lua.guard(globals, "next", read_backing);
    lua.guard(globals, "rawget", read_backing);
    lua.guard(globals, "rawset", refuse_view);
    lua.guard(globals, "setmetatable", refuse_view);

    let on_missing = lua.table(0);
    let missing = lua.closure(missing_global, Value::Nil);
    lua.set_field(on_missing, "__index", missing);
    lua.set_metatable(globals, on_missing);
    let view = view_of(lua, globals);
    lua.set_field(globals, "_G", view);
    lua.set_globals(view);
    disguise_metatable(lua, view.into(), missing);

    let (text, string) = (lua.text(""), lua.field(globals, "string"));
    disguise_metatable(lua, text, string);
}

/// Has `getmetatable(value)` give a read-only table with this `__index`.
fn disguise_metatable(lua: &mut Lua, value: Value, index: Value) {
    let metatable = lua.metatable(value).expect("it was given one");
    let disguise = lua.table(0);
    lua.set_field(disguise, "__index", index);
    let disguise = view_of(lua, disguise);
    lua.set_field(metatable, "__metatable", disguise);
}

fn backing<'s>(lua: &mut Lua<'s>, value: Value) -> Option<Table<'s>> {
    let backings = lua.kept_table(Kept::Backings);
    lua.get(backings, value).as_table()
}

pub fn check_writable(lua: &mut Lua, table: Value) -> Result<()> {
    if backing(lua, table).is_none() {
        return Ok(());
    }
    let refusal = lua.text(REFUSAL);
    Err(lua.raise(refusal))
}

fn refuse_view<'s>(lua: &mut Lua<'s>) -> Guarded<'s> {
    check_writable(lua, lua.argument(1)).map(|()| None)
}

/// For functions that read their first argument and never return it.
pub fn read_backing<'s>(lua: &mut Lua<'s>) -> Guarded<'s> {
    Ok(backing(lua, lua.argument(1)).map(|backing| (1, backing.into())))
}

/// Its results include the table, so for a view that is a copy of the backing.
fn pairs(lua: &mut Lua) -> Result<usize> {
    let mut table = lua.table_argument(1)?;
    if let Some(backing) = backing(lua, table.into()) {
        table = lua.table(0);
        let Ok(()) = lua.for_each(backing, |lua, key, value| {
            lua.set(table, key, value);
            Ok::<_, Infallible>(())
        });
    }
    lua.give(&[lua.bound(), table.into(), Value::Nil])
}

fn missing_global(lua: &mut Lua) -> Result<usize> {
    let name = lua.text_argument(2)?.until_zero().escape_ascii();
    Err(lua.fail(format_args!("Script attempted to access nonexistent global variable '{name}'")))
}
