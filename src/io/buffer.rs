//! Page-aligned buffers for direct I/O.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut, Range};
use std::rc::Rc;

use bytes::{Buf, BytesMut};

use super::PAGE_BYTES;

/// The sizes of a thread's reusable buffers, and how many it has of each. Together they are under
/// 8 MiB, the usual limit on the memory that a ring may register.
const SHELVES: [(usize, usize); 4] =
    [(PAGE_BYTES, 256), (12 << 10, 96), (36 << 10, 48), (512 << 10, 6)];

/// Page-aligned bytes. Their contents are arbitrary until written.
pub struct Buffer {
    bytes: BytesMut,
    length: usize,
    home: Option<Rc<Shelf>>,
}

struct Shelf {
    buffer_bytes: usize,
    free: RefCell<Vec<BytesMut>>,
}

/// One thread's reusable buffers, cut from one arena so that a ring can register them at once.
#[derive(Default)]
pub(super) struct Pool {
    shelves: Vec<Rc<Shelf>>,
    arena: Range<*const u8>,
}

/// Page-aligned zeros that threads can pass around.
pub fn aligned(length: usize) -> BytesMut {
    let mut bytes = BytesMut::zeroed(length + PAGE_BYTES);
    bytes.advance(bytes.as_ptr().align_offset(PAGE_BYTES));
    bytes.truncate(length);
    bytes
}

impl Pool {
    pub fn stocked() -> Self {
        let mut rest = aligned(SHELVES.iter().map(|(bytes, count)| bytes * count).sum());
        let arena = rest.as_ptr_range();
        let shelves = SHELVES.map(|(buffer_bytes, count)| {
            let free = (0..count).map(|_| rest.split_to(buffer_bytes)).collect();
            Rc::new(Shelf { buffer_bytes, free: RefCell::new(free) })
        });
        Self { shelves: shelves.into(), arena }
    }

    pub fn arena(&self) -> Range<*const u8> {
        self.arena.clone()
    }

    pub fn take(&self, length: usize) -> Buffer {
        let fitting = self.shelves.iter().filter(|shelf| length <= shelf.buffer_bytes);
        let mut near =
            fitting.take_while(|shelf| shelf.buffer_bytes <= 16 * length.max(PAGE_BYTES));
        let take = |shelf: &Rc<Shelf>| {
            let bytes = shelf.free.borrow_mut().pop()?;
            Some(Buffer { bytes, length, home: Some(Rc::clone(shelf)) })
        };
        near.find_map(take).unwrap_or_else(|| Buffer::zeroed(length))
    }
}

impl Buffer {
    /// A buffer of zeros that belongs to no pool.
    pub fn zeroed(length: usize) -> Self {
        Self { bytes: aligned(length), length, home: None }
    }

    pub(super) fn is_pooled(&self) -> bool {
        self.home.is_some()
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.length]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(shelf) = &self.home {
            shelf.free.borrow_mut().push(std::mem::take(&mut self.bytes));
        }
    }
}
