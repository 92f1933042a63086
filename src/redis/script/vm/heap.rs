//! An interpreter's memory: counted, limited, and freed whole whatever state Lua was left in.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Within this, none of Lua's 32-bit sizes can overflow.
const MAX_LIMIT_BYTES: usize = 1 << 30;
const FIRST_ALLOWANCE_BYTES: usize = 1 << 20;
/// A heap of this size is kept for the next script. A larger one draws on [`SPARE_BYTES`].
const SMALL_HEAP_BYTES: usize = 8 << 20;

/// What is left for all the large heaps of the process.
static SPARE_BYTES: AtomicUsize = AtomicUsize::new(MAX_LIMIT_BYTES);

/// Precedes every block, and links it to the others.
struct Header {
    previous: *mut Header,
    next: *mut Header,
    layout_bytes: usize,
}

pub struct Heap {
    first: Cell<*mut Header>,
    used: Cell<usize>,
    /// The power of two that `used` has never passed.
    allowance: Cell<usize>,
    limit: Cell<usize>,
}

impl Heap {
    pub fn new() -> Self {
        let (allowance, limit) = (FIRST_ALLOWANCE_BYTES.into(), MAX_LIMIT_BYTES.into());
        Self { first: Cell::new(ptr::null_mut()), used: Cell::new(0), allowance, limit }
    }

    /// Garbage counts, so there must be room beside what earlier scripts may have left.
    pub fn set_limit(&self, bytes: usize) {
        self.limit.set(bytes.clamp(2 * SMALL_HEAP_BYTES, MAX_LIMIT_BYTES));
    }

    pub fn limit(&self) -> usize {
        self.limit.get()
    }

    pub fn allowance(&self) -> usize {
        self.allowance.get()
    }

    pub fn is_small(&self) -> bool {
        self.allowance() <= SMALL_HEAP_BYTES
    }

    /// Like `realloc`, but returns `None` if a limit forbids it.
    ///
    /// # Safety
    /// `block` is null or a live block of this heap.
    pub unsafe fn resize(&self, block: *mut u8, bytes: usize) -> Option<*mut u8> {
        let layout_bytes = bytes.checked_add(size_of::<Header>())?;
        // SAFETY: a live block follows its header, which records the layout it was allocated with.
        unsafe {
            let old = (!block.is_null()).then(|| block.cast::<Header>().sub(1));
            let others = self.used.get() - old.map_or(0, |old| (*old).layout_bytes);
            self.allow(others.checked_add(layout_bytes)?)?;
            let new = match old {
                None => alloc::alloc(layout(layout_bytes)),
                Some(old) => {
                    self.unlink(old);
                    alloc::realloc(old.cast(), layout((*old).layout_bytes), layout_bytes)
                }
            };
            let new = new.cast::<Header>();
            if new.is_null() {
                alloc::handle_alloc_error(layout(layout_bytes));
            }
            let next = self.first.replace(new);
            new.write(Header { previous: ptr::null_mut(), next, layout_bytes });
            if !next.is_null() {
                (*next).previous = new;
            }
            self.used.set(others + layout_bytes);
            Some(new.add(1).cast())
        }
    }

    /// # Safety
    /// `block` is null or a live block of this heap.
    pub unsafe fn free(&self, block: *mut u8) {
        if !block.is_null() {
            // SAFETY: as in `resize`.
            unsafe {
                let header = block.cast::<Header>().sub(1);
                self.unlink(header);
                alloc::dealloc(header.cast(), layout((*header).layout_bytes));
            }
        }
    }

    /// # Safety
    /// `header` is in this heap's list.
    unsafe fn unlink(&self, header: *mut Header) {
        // SAFETY: the neighbours of a linked header are null or linked.
        unsafe {
            let Header { previous, next, layout_bytes } = header.read();
            match previous.as_mut() {
                Some(previous) => previous.next = next,
                None => self.first.set(next),
            }
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
            self.used.set(self.used.get() - layout_bytes);
        }
    }

    /// Raises its allowance to cover `used`, unless a limit forbids that.
    pub fn allow(&self, used: usize) -> Option<()> {
        if used > self.limit() {
            return None;
        }
        if used > self.allowance() {
            let allowance = used.next_power_of_two();
            let more = drawn(allowance) - drawn(self.allowance());
            SPARE_BYTES.fetch_update(Relaxed, Relaxed, |spare| spare.checked_sub(more)).ok()?;
            self.allowance.set(allowance);
        }
        Some(())
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        while !self.first.get().is_null() {
            // SAFETY: a block follows each linked header, and the state that used it is gone.
            unsafe { self.free(self.first.get().add(1).cast()) }
        }
        SPARE_BYTES.fetch_add(drawn(self.allowance()), Relaxed);
    }
}

fn drawn(allowance: usize) -> usize {
    allowance.saturating_sub(SMALL_HEAP_BYTES)
}

/// Lua needs nothing aligned more strictly than a pointer or a double.
fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes, 8).expect("a block is within the heap's limit")
}
