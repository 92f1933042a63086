//! Growing bytes in the interpreter's heap.

use std::ops::Deref;
use std::{fmt, io, ptr, slice};

use super::context::Context;

const FIRST_CAPACITY: usize = 104;

/// Counts toward the script's memory, and is freed even if the script is abandoned.
pub struct Buffer<'s> {
    context: &'s Context,
    block: *mut u8,
    length: usize,
    capacity: usize,
}

impl<'s> Buffer<'s> {
    pub(super) fn new(context: &'s Context) -> Self {
        Self { context, block: ptr::null_mut(), length: 0, capacity: 0 }
    }

    pub fn reserve(&mut self, more: usize) {
        let needed = self.length.saturating_add(more);
        if needed > self.capacity {
            self.capacity = needed.max(self.capacity * 2).max(FIRST_CAPACITY);
            // SAFETY: the block is null or this buffer's own.
            self.block = unsafe { self.context.resize(self.block, self.capacity) };
        }
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.reserve(bytes.len());
            // SAFETY: there is room, and `bytes` cannot borrow from this buffer.
            unsafe { self.block.add(self.length).copy_from(bytes.as_ptr(), bytes.len()) };
            self.length += bytes.len();
        }
    }

    pub fn push(&mut self, byte: u8) {
        self.extend(&[byte]);
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }

    /// For `write!`, which here cannot fail.
    pub fn write_fmt(&mut self, text: fmt::Arguments) {
        io::Write::write_fmt(self, text).expect("a buffer takes everything");
    }

    /// Appends a number as C's `%g` prints it.
    pub fn extend_with_number(&mut self, number: f64, digits: u8) {
        let mut text = [0u8; 32];
        let (room, digits) = (text.len(), i32::from(digits.min(17)));
        // SAFETY: the arguments match the format, and the length is that of `text`.
        let length = unsafe {
            libc::snprintf(text.as_mut_ptr().cast(), room, c"%.*g".as_ptr(), digits, number)
        };
        self.extend(&text[..length as usize]);
    }
}

impl Deref for Buffer<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self.length {
            0 => &[],
            // SAFETY: that many bytes of the block have been written.
            length => unsafe { slice::from_raw_parts(self.block, length) },
        }
    }
}

impl io::Write for Buffer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.extend(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        // SAFETY: the block is null or this buffer's own.
        unsafe { self.context.heap.free(self.block) }
    }
}
