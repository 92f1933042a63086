//! Tables. They are read and written raw, so no script code runs.

use std::ffi::c_int;
use std::marker::PhantomData;

use mlua::ffi;

use super::value::Slot;
use super::{Lua, Table, Value};

/// What an interpreter keeps out of scripts' reach.
#[derive(Clone, Copy)]
pub enum Kept {
    /// The value of the last [`Raised`](super::Raised).
    Error = 1,
    /// The table behind the read-only globals.
    Globals,
    /// The table behind each read-only one.
    Backings,
    /// Compiled scripts, by number.
    Scripts,
    ErrorHandler,
    JsonSettings,
}

impl<'s> Lua<'s> {
    /// A new table, with room for a sequence of this length.
    pub fn table(&mut self, length: usize) -> Table<'s> {
        let length = c_int::try_from(length).unwrap_or(c_int::MAX);
        // SAFETY: this pushes one table.
        unsafe { self.make(|_, state| ffi::lua_createtable(state, length, 0)) };
        Table(Slot(self.top, PhantomData))
    }

    pub fn length(&self, table: Table) -> i32 {
        // SAFETY: the slot holds a table.
        unsafe { ffi::lua_objlen(self.state, table.0.0) as i32 }
    }

    pub fn get<'k>(&mut self, table: Table, key: impl Into<Value<'k>>) -> Value<'s> {
        self.need(1);
        self.top += 1;
        // SAFETY: there is room for the key, which is replaced by its value.
        unsafe {
            self.put(key.into());
            ffi::lua_rawget(self.state, table.0.0);
            self.read(self.top)
        }
    }

    pub fn field(&mut self, table: Table, name: &str) -> Value<'s> {
        // SAFETY: the name is replaced by its value.
        unsafe {
            self.make(|_, state| {
                ffi::lua_pushlstring(state, name.as_ptr().cast(), name.len());
                ffi::lua_rawget(state, table.0.0);
            })
        }
    }

    /// Does nothing if the key is nil or NaN, which no table can hold.
    pub fn set<'v>(&mut self, table: Table, key: impl Into<Value<'v>>, to: impl Into<Value<'v>>) {
        let key = key.into();
        if key.is_nil() || matches!(key, Value::Number(number) if number.is_nan()) {
            return;
        }
        self.need(2);
        // SAFETY: both are popped again. The heap runs out before a table can overflow.
        unsafe {
            self.put(key);
            self.put(to.into());
            ffi::lua_rawset(self.state, table.0.0);
        }
    }

    pub fn set_field<'v>(&mut self, table: Table, name: &str, to: impl Into<Value<'v>>) {
        let to = to.into();
        self.scope(|lua| {
            let name = lua.text(name);
            lua.set(table, name, to);
        });
    }

    /// Visits each key and value until `visit` fails. It must not add keys to the table.
    pub fn for_each<E>(
        &mut self,
        table: Table,
        mut visit: impl for<'t> FnMut(&mut Lua<'t>, Value<'t>, Value<'t>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.scope(|lua| {
            lua.need(2);
            lua.push(Value::Nil);
            let key = lua.top;
            // SAFETY: the key and value keep their slots for the length of each visit.
            unsafe {
                while ffi::lua_next(lua.state, table.0.0) != 0 {
                    lua.top = key + 1;
                    lua.scope(|lua| visit(lua, lua.read(key), lua.read(key + 1)))?;
                    ffi::lua_settop(lua.state, key);
                }
            }
            Ok(())
        })
    }

    pub fn metatable(&mut self, of: Value) -> Option<Table<'s>> {
        // SAFETY: the copy of the value gives way to its metatable or nil.
        let metatable = unsafe {
            self.make(|lua, state| {
                lua.put(of);
                if ffi::lua_getmetatable(state, -1) == 0 {
                    ffi::lua_pushnil(state);
                }
                ffi::lua_remove(state, -2);
            })
        };
        metatable.as_table()
    }

    pub fn set_metatable(&mut self, table: Table, metatable: Table) {
        self.need(1);
        // SAFETY: the metatable is popped again.
        unsafe {
            self.put(metatable.into());
            ffi::lua_setmetatable(self.state, table.0.0);
        }
    }

    pub fn kept(&mut self, name: Kept) -> Value<'s> {
        // SAFETY: this pushes one value.
        unsafe {
            self.make(|_, state| ffi::lua_rawgeti_(state, ffi::LUA_REGISTRYINDEX, name as c_int))
        }
    }

    /// The table kept under `name`, which is made if there is none.
    pub fn kept_table(&mut self, name: Kept) -> Table<'s> {
        self.kept(name).as_table().unwrap_or_else(|| {
            let table = self.table(0);
            self.keep(name, table);
            table
        })
    }

    pub fn keep<'v>(&mut self, name: Kept, value: impl Into<Value<'v>>) {
        self.need(1);
        // SAFETY: the value is popped again.
        unsafe {
            self.put(value.into());
            ffi::lua_rawseti_(self.state, ffi::LUA_REGISTRYINDEX, name as c_int);
        }
    }
}
