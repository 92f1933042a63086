//! The memory that index entries live in.
//!
//! A general allocator would add several percent in headers and size classes, which is all the
//! slack that 32 bytes a record leaves. Pages are cut from huge-page-sized mappings instead.

#![expect(unsafe_code, reason = "a page is a typed view of mapped memory")]

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use memmap2::{Advice, MmapMut};
use parking_lot::Mutex;
use rustix::mm::{self, madvise};

use super::entry::Entry;

pub const PAGE_BYTES: usize = 4096;
pub const PAGE_ENTRIES: usize = PAGE_BYTES / size_of::<Entry>();
const MAPPING_BYTES: usize = 32 << 20;
/// Beyond this many, freed pages go back to the kernel.
const SPARE_PAGES: usize = 1024;

/// Room for [`PAGE_ENTRIES`] entries, with arbitrary contents at first.
pub struct Page(NonNull<[Entry; PAGE_ENTRIES]>);

// SAFETY: a page is the only pointer to its memory, like a `Box`.
unsafe impl Send for Page {}

/// Taken once in about 130 insertions, so one lock serves all cores.
static FREE: Mutex<Free> = Mutex::new(Free { resident: Vec::new(), vacant: Vec::new() });

/// Pages not in use.
struct Free {
    resident: Vec<Page>,
    /// Never touched, or given back to the kernel.
    vacant: Vec<Page>,
}

impl Page {
    pub fn take() -> Self {
        let mut free = FREE.lock();
        if let Some(page) = free.resident.pop() {
            return page;
        }
        if free.vacant.is_empty() {
            let mapping = MmapMut::map_anon(MAPPING_BYTES).expect("no memory left for the index");
            // Huge pages only make lookups faster, so a kernel without them is no error.
            let _ = mapping.advise(Advice::HugePage);
            let pages = Box::leak(Box::new(mapping)).chunks_exact_mut(PAGE_BYTES);
            free.vacant.extend(pages.rev().map(|page| Self(NonNull::from(page).cast())));
        }
        free.vacant.pop().expect("the list was just filled")
    }
}

impl Deref for Page {
    type Target = [Entry; PAGE_ENTRIES];

    fn deref(&self) -> &Self::Target {
        // SAFETY: the memory is never unmapped, and any bytes at any alignment are an `Entry`.
        unsafe { self.0.as_ref() }
    }
}

impl DerefMut for Page {
    fn deref_mut(&mut self) -> &mut Self::Target {
        // SAFETY: as for `deref`, and no other page points to this memory.
        unsafe { self.0.as_mut() }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let mut free = FREE.lock();
        if free.resident.len() < SPARE_PAGES || rustix::param::page_size() != PAGE_BYTES {
            return free.resident.push(Self(self.0));
        }
        // SAFETY: the range is exactly this page, which nothing reads before writing it again.
        // If the kernel refuses, the page merely stays resident.
        let _ = unsafe { madvise(self.0.as_ptr().cast(), PAGE_BYTES, mm::Advice::LinuxDontNeed) };
        free.vacant.push(Self(self.0));
    }
}
