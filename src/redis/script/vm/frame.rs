//! Safe access to the Lua stack of the running function.
//!
//! Values are only ever pushed. They are popped when their scope ends, by which time the borrow
//! checker has seen the last of them.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::{ptr, slice};

use mlua::ffi::{self, lua_State};

use super::context::{Context, Meter};
use super::value::Slot;
use super::{Buffer, Pause, Table, Text, Value};
use crate::redis::script::Locals;

/// The most slots that any one operation here pushes.
const WORKING_SLOTS: c_int = 3;
/// The most slots that one level of a recursive conversion takes.
const SLOTS_PER_LEVEL: usize = 12;
const STEPS_PER_SCOPE: usize = 8;

pub struct Lua<'s> {
    pub(super) state: *mut lua_State,
    pub(super) context: &'s Context,
    pub(super) arguments: c_int,
    pub(super) top: c_int,
    /// The highest slot that is known to exist.
    room: c_int,
}

impl<'s> Lua<'s> {
    /// # Safety
    /// `state` is the running thread of `context`, and has just entered a C function or is idle.
    pub(super) unsafe fn new(state: *mut lua_State, context: &'s Context) -> Self {
        // SAFETY: the caller's promise.
        let top = unsafe { ffi::lua_gettop(state) };
        Self { state, context, arguments: top, top, room: top + ffi::LUA_MINSTACK }
    }

    pub fn locals(&self) -> &'s Locals {
        &self.context.locals
    }

    pub fn meter(&self) -> Meter<'s> {
        Meter(self.context)
    }

    pub fn buffer(&self) -> Buffer<'s> {
        Buffer::new(self.context)
    }

    /// Pauses for the task's owner to run the command that the function's arguments spell.
    pub fn request_arguments(&mut self) -> super::Result<()> {
        self.context.read_clock();
        let words = (1..=self.argument_count()).filter_map(|at| self.argument(at).as_bytes());
        self.context.request.borrow_mut().extend(words.map(ptr::from_ref));
        self.context.pause(Pause::Request);
        self.check_cancelled()
    }

    /// Fails once the task's owner wants it to end.
    pub fn check_cancelled(&mut self) -> super::Result<()> {
        if self.context.is_cancelled.get() { Err(self.raise(Value::Nil)) } else { Ok(()) }
    }

    /// Ends the script if something that it has outside the heap is as large as that may be.
    pub fn check_size(&self, bytes: usize) {
        if self.context.heap.allow(bytes).is_none() {
            self.context.run_out_of_memory();
        }
    }

    /// Keeps later scripts from using this interpreter.
    pub fn mark_altered(&self) {
        self.context.is_altered.set(true);
    }

    /// To be called before any coroutine is made.
    pub fn expect_coroutines(&self) {
        self.context.expect_coroutines();
    }

    /// Makes room for more values, unless that would pass Lua's limit of 8,000.
    pub fn reserve(&mut self, slots: usize) -> bool {
        let Ok(slots) = i16::try_from(slots).map(c_int::from) else { return false };
        if self.top + slots > self.room {
            // SAFETY: the state is running.
            if unsafe { ffi::lua_checkstack(self.state, slots) } == 0 {
                return false;
            }
            self.room = self.top + slots;
        }
        true
    }

    /// Whether both stacks have room for another level of recursion.
    pub fn can_descend(&mut self) -> bool {
        self.context.has_stack() && self.reserve(SLOTS_PER_LEVEL)
    }

    pub(super) fn need(&mut self, slots: c_int) {
        if !self.reserve(slots as usize) {
            self.context.run_out_of_memory();
        }
    }

    /// Runs `body`, then drops the values that it made.
    pub fn scope<T>(&mut self, body: impl FnOnce(&mut Lua) -> T) -> T {
        self.meter().spend(STEPS_PER_SCOPE);
        let mut inner = Lua { ..*self };
        let outcome = body(&mut inner);
        self.room = inner.room;
        // SAFETY: only slots of the inner scope go, and `T` cannot name its lifetime.
        unsafe { ffi::lua_settop(self.state, self.top) };
        outcome
    }

    /// Pushes a copy of `value` without counting it in `top`.
    ///
    /// # Safety
    /// There is room for it, and the caller pops or adopts it.
    pub(super) unsafe fn put(&self, value: Value) {
        // SAFETY: the caller's promise, and a value's slot lasts as long as it does.
        unsafe {
            match value {
                Value::Nil => ffi::lua_pushnil(self.state),
                Value::Boolean(flag) => ffi::lua_pushboolean(self.state, flag.into()),
                Value::Number(number) => ffi::lua_pushnumber(self.state, number),
                Value::Null => ffi::lua_pushlightuserdata(self.state, ptr::null_mut::<c_void>()),
                Value::Text(Text { slot, .. })
                | Value::Table(Table(slot))
                | Value::Function(slot)
                | Value::Thread(slot) => ffi::lua_pushvalue(self.state, slot.0),
            }
        }
    }

    /// # Safety
    /// `index` is a slot or upvalue that keeps its value for `'s`.
    pub(super) unsafe fn read(&self, index: c_int) -> Value<'s> {
        let slot = Slot(index, PhantomData);
        // SAFETY: the caller's promise. Lua never moves a string.
        unsafe {
            match ffi::lua_type(self.state, index) {
                ffi::LUA_TNIL | ffi::LUA_TNONE => Value::Nil,
                ffi::LUA_TBOOLEAN => Value::Boolean(ffi::lua_toboolean(self.state, index) != 0),
                ffi::LUA_TNUMBER => Value::Number(ffi::lua_tonumber(self.state, index)),
                ffi::LUA_TSTRING => {
                    let mut length = 0;
                    let start = ffi::lua_tolstring(self.state, index, &mut length);
                    Value::Text(Text { slot, bytes: slice::from_raw_parts(start.cast(), length) })
                }
                ffi::LUA_TTABLE => Value::Table(Table(slot)),
                ffi::LUA_TFUNCTION => Value::Function(slot),
                ffi::LUA_TTHREAD => Value::Thread(slot),
                _ => Value::Null,
            }
        }
    }

    /// Adopts the value that `push` leaves on the stack.
    ///
    /// # Safety
    /// `push` leaves exactly one, and uses at most [`WORKING_SLOTS`].
    pub(super) unsafe fn make(&mut self, push: impl FnOnce(&Self, *mut lua_State)) -> Value<'s> {
        self.need(WORKING_SLOTS);
        push(self, self.state);
        self.top += 1;
        // SAFETY: the slot is this scope's.
        unsafe { self.read(self.top) }
    }

    /// Puts a copy of `value` on top of the stack, where a function's results are taken from.
    pub fn push<'v>(&mut self, value: impl Into<Value<'v>>) -> Value<'s> {
        self.need(1);
        self.top += 1;
        // SAFETY: there is room, and the slot is this scope's.
        unsafe {
            self.put(value.into());
            self.read(self.top)
        }
    }

    pub fn text(&mut self, bytes: impl AsRef<[u8]>) -> Value<'s> {
        let bytes = bytes.as_ref();
        self.meter().spend(bytes.len() / 16);
        // SAFETY: this pushes one string, a copy of `bytes`.
        unsafe {
            self.make(|_, state| {
                ffi::lua_pushlstring(state, bytes.as_ptr().cast(), bytes.len());
            })
        }
    }

    /// `value` if it is a string, or a number as Lua prints it.
    pub fn coerce_to_text(&mut self, value: Value<'s>) -> Option<Text<'s>> {
        let value = match value {
            // SAFETY: this pushes one number, and turns it into a string where it is.
            Value::Number(number) => unsafe {
                self.make(|_, state| {
                    ffi::lua_pushnumber(state, number);
                    ffi::lua_tolstring(state, -1, ptr::null_mut());
                })
            },
            other => other,
        };
        if let Value::Text(text) = value { Some(text) } else { None }
    }

    /// `value` if it is a number, or a string as Lua reads it.
    pub fn coerce_to_number(&self, value: Value) -> Option<f64> {
        match value {
            Value::Number(number) => Some(number),
            Value::Text(Text { slot, bytes }) => {
                self.meter().spend(bytes.len());
                // SAFETY: neither call changes the slot.
                unsafe {
                    let is_number = ffi::lua_isnumber(self.state, slot.0) != 0;
                    is_number.then(|| ffi::lua_tonumber(self.state, slot.0))
                }
            }
            _ => None,
        }
    }
}
