//! Calls from Lua to Rust and from Rust to Lua, and the errors that they raise.

use std::ffi::{CStr, c_int};
use std::fmt;
use std::mem::{self, MaybeUninit};

use mlua::ffi::{self, lua_State};

use super::context::Context;
use super::{Kept, Lua, Table, Value};

/// A Lua error on its way out. Its value is kept as [`Kept::Error`].
pub struct Raised(());

pub type Result<T> = std::result::Result<T, Raised>;

/// A library function. It returns how many values on top of the stack are its results.
pub type Function = fn(&mut Lua) -> Result<usize>;

/// Runs before one of Lua's own functions. It may refuse, or give an argument a new value.
pub type Guard = for<'s> fn(&mut Lua<'s>) -> Result<Option<(usize, Value<'s>)>>;

/// What Lua knows of a call in progress.
pub(super) struct Activation(ffi::lua_Debug);

impl<'s> Lua<'s> {
    /// A function that finds `bound` as its [`Self::bound`].
    pub fn closure(&mut self, function: Function, bound: Value) -> Value<'s> {
        self.close_over(run_function, function as *mut (), bound)
    }

    /// Makes `guard` run before the stock function `library[name]`, which must have no upvalues.
    pub fn guard(&mut self, library: Table, name: &str, guard: Guard) {
        self.scope(|lua| {
            let stock = lua.field(library, name);
            let guarded = lua.close_over(run_guarded, guard as *mut (), stock);
            lua.set_field(library, name, guarded);
        });
    }

    fn close_over(&mut self, entry: ffi::lua_CFunction, code: *mut (), bound: Value) -> Value<'s> {
        // SAFETY: the two upvalues give way to one closure.
        unsafe {
            self.make(|lua, state| {
                ffi::lua_pushlightuserdata(state, code.cast());
                lua.put(bound);
                ffi::lua_pushcclosure(state, entry, 2);
            })
        }
    }

    /// The value that the running function was made with.
    pub fn bound(&self) -> Value<'s> {
        assert!(self.activation(0).is_some(), "only a function has upvalues");
        // SAFETY: a C function is running, and its upvalues never change.
        unsafe { self.read(ffi::lua_upvalueindex(2)) }
    }

    /// A function that is Lua's `<`.
    pub fn less_than(&mut self) -> Value<'s> {
        // SAFETY: this pushes one function.
        unsafe { self.make(|_, state| ffi::lua_pushcfunction(state, less_than)) }
    }

    /// `table[key]`, with its metamethods.
    pub fn index(&mut self, table: Table, key: Value) -> Result<Value<'s>> {
        let value = self.get(table, key);
        if !value.is_nil() || self.metatable(table.into()).is_none() {
            return Ok(value);
        }
        // SAFETY: this pushes one function.
        let index = unsafe { self.make(|_, state| ffi::lua_pushcfunction(state, index)) };
        self.call(index, &[table.into(), key], Value::Nil)
    }

    /// Calls a function for its first result. If `handler` is a function, this is `xpcall`.
    pub fn call(
        &mut self,
        function: Value,
        arguments: &[Value],
        handler: Value,
    ) -> Result<Value<'s>> {
        let handler = if let Value::Function(slot) = handler { slot.0 } else { 0 };
        self.push(function);
        let slot = self.top;
        self.give(arguments)?;
        // SAFETY: the copies, which nothing else refers to, give way to one result or error.
        let (status, value) = unsafe {
            let status = ffi::lua_pcall(self.state, self.top - slot, 1, handler);
            (status, self.read(slot))
        };
        self.top = slot;
        if status == ffi::LUA_OK { Ok(value) } else { Err(self.raise(value)) }
    }

    /// A function that is `pcall`, except that on an error it returns what `translate` makes of it.
    pub fn protected_call(&mut self, translate: Function) -> Value<'s> {
        self.close_over(run_protected, translate as *mut (), Value::Nil)
    }

    /// Returns these from a [`Function`].
    pub fn give(&mut self, results: &[Value]) -> Result<usize> {
        for result in results {
            self.push(*result);
        }
        Ok(results.len())
    }

    /// Returns a string from a [`Function`].
    pub fn give_text(&mut self, bytes: &[u8]) -> Result<usize> {
        self.text(bytes);
        Ok(1)
    }

    pub fn raise(&mut self, error: Value) -> Raised {
        self.keep(Kept::Error, error);
        Raised(())
    }

    /// Raises a message that begins with the caller's place, as Lua's own functions do.
    pub fn fail(&mut self, message: impl fmt::Display) -> Raised {
        // SAFETY: this pushes one string.
        let place = unsafe { self.make(|_, state| ffi::luaL_where(state, 1)) };
        let mut text = self.buffer();
        text.extend(place.as_bytes().unwrap_or_default());
        write!(text, "{message}");
        let text = self.text(&*text);
        self.raise(text)
    }

    /// The source and line of the innermost call that is not to a library function.
    pub fn culprit(&mut self) -> Option<(Value<'s>, i32)> {
        let mut calls = (1..).map_while(|level| Some(self.activation(level)?.describe(self)));
        // SAFETY: `describe` points these at strings that the running functions anchor.
        let (source, line) = unsafe {
            let call = calls.find(|call| CStr::from_ptr(call.what) != c"C")?;
            (CStr::from_ptr(call.source), call.currentline)
        };
        Some((self.text(source.to_bytes()), line))
    }

    pub(super) fn activation(&self, level: c_int) -> Option<Activation> {
        // SAFETY: zeros are a valid `lua_Debug`.
        unsafe {
            let mut debug = MaybeUninit::zeroed().assume_init();
            (ffi::lua_getstack(self.state, level, &mut debug) != 0).then_some(Activation(debug))
        }
    }
}

impl Activation {
    pub(super) fn describe(mut self, lua: &Lua) -> ffi::lua_Debug {
        // SAFETY: the call is still in progress, and these options push nothing.
        unsafe { ffi::lua_getinfo(lua.state, c"nSl".as_ptr(), &mut self.0) };
        self.0
    }
}

/// # Safety
/// A closure from `close_over` has just been entered, and `F` is the type of its code.
unsafe fn enter<'s, F>(state: *mut lua_State) -> (Lua<'s>, F) {
    // SAFETY: the caller's promise.
    unsafe {
        let code = ffi::lua_touserdata(state, ffi::lua_upvalueindex(1));
        (Lua::new(state, Context::of(state)), mem::transmute_copy(&code))
    }
}

/// # Safety
/// No frame up to the C function that Lua called has a destructor to run.
unsafe fn finish(mut lua: Lua, outcome: Result<usize>) -> c_int {
    match outcome {
        Ok(results) => results.min(lua.top as usize) as c_int,
        // SAFETY: the caller's promise. The function's values are no longer needed.
        Err(Raised(())) => unsafe {
            ffi::lua_settop(lua.state, 0);
            lua.top = 0;
            lua.kept(Kept::Error);
            ffi::lua_error(lua.state)
        },
    }
}

unsafe extern "C-unwind" fn run_function(state: *mut lua_State) -> c_int {
    // SAFETY: `closure` made this, and the function has returned before any error is raised.
    unsafe {
        let (mut lua, function) = enter::<Function>(state);
        let outcome = function(&mut lua);
        finish(lua, outcome)
    }
}

unsafe extern "C-unwind" fn run_guarded(state: *mut lua_State) -> c_int {
    // SAFETY: `guard` made this. The stock function finds the stack as if Lua had called it.
    unsafe {
        let (mut lua, guard) = enter::<Guard>(state);
        let mut arguments = lua.arguments;
        match guard(&mut lua) {
            Err(raised) => return finish(lua, Err(raised)),
            Ok(None) => {}
            Ok(Some((position, value))) => {
                assert!((1..=arguments + 1).contains(&(position as c_int)));
                lua.push(value);
                lua.push(value);
                ffi::lua_replace(state, position as c_int);
                arguments = arguments.max(position as c_int);
            }
        }
        ffi::lua_settop(state, arguments);
        ffi::lua_tocfunction(state, ffi::lua_upvalueindex(2)).map_or(0, |stock| stock(state))
    }
}

unsafe extern "C-unwind" fn run_protected(state: *mut lua_State) -> c_int {
    // SAFETY: `protected_call` made this. Lua leaves room above the results of a call, and
    // `translate` sees the error as its only argument.
    unsafe {
        ffi::luaL_checkany(state, 1);
        ffi::lua_pushboolean(state, 1);
        ffi::lua_insert(state, 1);
        if ffi::lua_pcall(state, ffi::lua_gettop(state) - 2, ffi::LUA_MULTRET, 0) == ffi::LUA_OK {
            return ffi::lua_gettop(state);
        }
        ffi::lua_remove(state, 1);
        run_function(state)
    }
}

unsafe extern "C-unwind" fn less_than(state: *mut lua_State) -> c_int {
    // SAFETY: Lua checks the operands, and this frame owns nothing.
    unsafe { ffi::lua_pushboolean(state, ffi::lua_lessthan(state, 1, 2)) };
    1
}

unsafe extern "C-unwind" fn index(state: *mut lua_State) -> c_int {
    // SAFETY: `Lua::index` passes a table and a key, and this frame owns nothing.
    unsafe { ffi::lua_gettable(state, 1) };
    1
}
