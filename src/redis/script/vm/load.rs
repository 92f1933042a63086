//! Loading Lua's own libraries, and source text.

use std::ffi::{c_char, c_void};
use std::ptr;

use mlua::ffi::{self, lua_State};

use super::{Lua, Meter, Result, Table, Value};

/// The parser takes quadratic time over some sources, so it is metered in small pieces.
const PIECE_BYTES: usize = 256;
const STEPS_PER_PIECE: usize = 1 << 13;

struct Source<'a> {
    meter: Meter<'a>,
    has_begun: bool,
    rest: &'a [u8],
}

impl<'s> Lua<'s> {
    /// Opens the base, table, string and math libraries, and returns the globals.
    pub fn open_stock_libraries(&mut self) -> Table<'s> {
        // SAFETY: each opener is called as Lua would call it. Then one table is pushed.
        let globals = unsafe {
            self.make(|_, state| {
                for open in
                    [ffi::luaopen_base, ffi::luaopen_table, ffi::luaopen_string, ffi::luaopen_math]
                {
                    ffi::lua_pushcfunction(state, open);
                    ffi::lua_call(state, 0, 0);
                }
                ffi::lua_pushvalue(state, ffi::LUA_GLOBALSINDEX);
            })
        };
        globals.as_table().expect("the globals are a table")
    }

    /// Sets the globals of all code that is compiled from now on.
    pub fn set_globals(&mut self, globals: Table) {
        self.need(1);
        // SAFETY: the table is popped again.
        unsafe {
            self.put(globals.into());
            ffi::lua_replace(self.state, ffi::LUA_GLOBALSINDEX);
        }
    }

    /// Compiles text, never bytecode, which Lua does not check.
    pub fn compile(&mut self, source: &[u8], name: &[u8]) -> Result<Value<'s>> {
        // The parser does not anchor the string that it makes of the name. It will find this one.
        let name = self.text(name.split(|byte| *byte == 0).next().unwrap_or_default());
        let name = name.as_bytes().unwrap_or_default().as_ptr();
        let mut source = Source { meter: self.meter(), has_begun: false, rest: source };
        let mut status = ffi::LUA_OK;
        // SAFETY: this pushes one function or message. The name ends in a zero byte.
        let outcome = unsafe {
            self.make(|_, state| {
                status = ffi::lua_load(state, read, (&raw mut source).cast(), name.cast());
            })
        };
        if status == ffi::LUA_OK { Ok(outcome) } else { Err(self.raise(outcome)) }
    }
}

unsafe extern "C-unwind" fn read(
    _: *mut lua_State,
    source: *mut c_void,
    length: *mut usize,
) -> *const c_char {
    // SAFETY: Lua passes on what `compile` gave it, and a place for the length.
    let (source, length) = unsafe { (&mut *source.cast::<Source>(), &mut *length) };
    source.meter.spend(STEPS_PER_PIECE);
    let piece = if source.has_begun {
        source.rest.split_off(..PIECE_BYTES.min(source.rest.len())).unwrap_or_default()
    } else {
        // Lua tells bytecode by its first byte.
        b" "
    };
    source.has_begun = true;
    *length = piece.len();
    if piece.is_empty() { ptr::null() } else { piece.as_ptr().cast() }
}
