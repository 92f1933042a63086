//! A function's arguments, checked with the words that Lua's own functions use.

use std::ffi::{CStr, c_int};
use std::fmt;

use mlua::ffi;

use super::{Lua, Raised, Result, Table, Text, Value, truncate};

impl<'s> Lua<'s> {
    pub fn argument_count(&self) -> usize {
        self.arguments as usize
    }

    /// The argument at `position`, counted from 1, or nil.
    pub fn argument(&self, position: usize) -> Value<'s> {
        match (1..=self.argument_count()).contains(&position) {
            // SAFETY: an argument keeps its slot until the function returns.
            true => unsafe { self.read(position as c_int) },
            false => Value::Nil,
        }
    }

    /// Replaces an argument that is a number by a string, using no more of the stack.
    pub fn spell_argument(&mut self, position: usize, spelling: &[u8]) {
        assert!(matches!(self.argument(position), Value::Number(_)));
        self.scope(|lua| {
            lua.text(spelling);
            // SAFETY: no value refers to the slot of a number.
            unsafe { ffi::lua_replace(lua.state, position as c_int) };
        });
    }

    pub fn number_argument(&mut self, position: usize) -> Result<f64> {
        let number = self.coerce_to_number(self.argument(position));
        number.ok_or_else(|| self.wrong_type(position, "number"))
    }

    /// An argument as C's `int`, which wraps.
    pub fn int_argument(&mut self, position: usize) -> Result<i32> {
        Ok(truncate(self.number_argument(position)?) as i32)
    }

    pub fn integer_argument_or(&mut self, position: usize, default: i64) -> Result<i64> {
        match self.argument(position) {
            Value::Nil => Ok(default),
            _ => self.number_argument(position).map(truncate),
        }
    }

    pub fn int_argument_or(&mut self, position: usize, default: i32) -> Result<i32> {
        Ok(self.integer_argument_or(position, default.into())? as i32)
    }

    pub fn text_argument(&mut self, position: usize) -> Result<Text<'s>> {
        let text = self.coerce_to_text(self.argument(position));
        text.ok_or_else(|| self.wrong_type(position, "string"))
    }

    pub fn table_argument(&mut self, position: usize) -> Result<Table<'s>> {
        self.argument(position).as_table().ok_or_else(|| self.wrong_type(position, "table"))
    }

    pub fn wrong_type(&mut self, position: usize, expected: &str) -> Raised {
        let is_given = position <= self.argument_count();
        let got = if is_given { self.argument(position).type_name() } else { "no value" };
        self.bad_argument(position, format_args!("{expected} expected, got {got}"))
    }

    pub fn bad_argument(&mut self, position: usize, problem: impl fmt::Display) -> Raised {
        let call = self.activation(0).map(|call| call.describe(self));
        // SAFETY: `describe` points these at strings that the calling function anchors.
        let (name, is_method) = unsafe {
            match call.filter(|call| !call.name.is_null()) {
                Some(call) => {
                    (CStr::from_ptr(call.name), CStr::from_ptr(call.namewhat) == c"method")
                }
                None => (c"?", false),
            }
        };
        let name = name.to_str().unwrap_or("?");
        match position.saturating_sub(is_method.into()) {
            0 if is_method => self.fail(format_args!("calling '{name}' on bad self ({problem})")),
            shown => self.fail(format_args!("bad argument #{shown} to '{name}' ({problem})")),
        }
    }
}
