//! Lua's values, as Rust sees them. One that Lua collects is anchored in a slot of its stack.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr;

#[derive(Clone, Copy)]
pub enum Value<'s> {
    Nil,
    Boolean(bool),
    Number(f64),
    Text(Text<'s>),
    Table(Table<'s>),
    Function(Slot<'s>),
    Thread(Slot<'s>),
    /// `cjson.null`, the only userdata that a script can get.
    Null,
}

/// A place on the stack, which keeps its value until the scope `'s` ends.
#[derive(Clone, Copy)]
pub struct Slot<'s>(pub(super) c_int, pub(super) PhantomData<&'s ()>);

#[derive(Clone, Copy)]
pub struct Table<'s>(pub(super) Slot<'s>);

#[derive(Clone, Copy)]
pub struct Text<'s> {
    pub(super) slot: Slot<'s>,
    /// Lua follows these with a zero byte.
    pub(super) bytes: &'s [u8],
}

impl<'s> Value<'s> {
    pub fn is_nil(self) -> bool {
        matches!(self, Self::Nil)
    }

    pub fn is_true(self) -> bool {
        !matches!(self, Self::Nil | Self::Boolean(false))
    }

    pub fn as_bytes(self) -> Option<&'s [u8]> {
        if let Self::Text(text) = self { Some(text.bytes) } else { None }
    }

    pub fn as_table(self) -> Option<Table<'s>> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    pub fn type_name(self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Boolean(_) => "boolean",
            Self::Number(_) => "number",
            Self::Text(_) => "string",
            Self::Table(_) => "table",
            Self::Function(_) => "function",
            Self::Thread(_) => "thread",
            Self::Null => "userdata",
        }
    }
}

impl<'s> Text<'s> {
    pub fn bytes(self) -> &'s [u8] {
        self.bytes
    }

    /// The part that C code would see.
    pub fn until_zero(self) -> &'s [u8] {
        &self.bytes[..memchr::memchr(0, self.bytes).unwrap_or(self.bytes.len())]
    }

    /// The number that C's `strtod` finds at `start`, and how many bytes it takes.
    pub fn number_at(self, start: usize) -> (f64, usize) {
        let start = self.bytes[start..].as_ptr();
        let mut end = ptr::null_mut();
        // SAFETY: a zero byte follows the string.
        let number = unsafe { libc::strtod(start.cast(), &mut end) };
        (number, end.addr() - start.addr())
    }
}

impl From<bool> for Value<'_> {
    fn from(flag: bool) -> Self {
        Self::Boolean(flag)
    }
}

impl From<f64> for Value<'_> {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<i32> for Value<'_> {
    fn from(number: i32) -> Self {
        Self::Number(number.into())
    }
}

impl From<usize> for Value<'_> {
    fn from(number: usize) -> Self {
        Self::Number(number as f64)
    }
}

impl<'s> From<Text<'s>> for Value<'s> {
    fn from(text: Text<'s>) -> Self {
        Self::Text(text)
    }
}

impl<'s> From<Table<'s>> for Value<'s> {
    fn from(table: Table<'s>) -> Self {
        Self::Table(table)
    }
}

/// C's cast to a 64-bit integer on x86, where whatever does not fit becomes the least.
pub fn truncate(number: f64) -> i64 {
    if number < -(i64::MIN as f64) { number as i64 } else { i64::MIN }
}
