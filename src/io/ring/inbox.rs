//! The buffers that the kernel picks from when bytes arrive on any of a ring's sockets.
//!
//! Sharing them is what makes an idle connection cost no buffer.

use std::io;
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::IoUring;
use io_uring::types::BufRingEntry;
use memmap2::{MmapOptions, MmapRaw};

pub const GROUP: u16 = 0;
const COUNT: u16 = 256;
/// Off a power of two, so that the starts of the buffers do not share cache sets.
const INBOX_BYTES: usize = (16 << 10) + 192;

pub struct Inboxes {
    entries: MmapRaw,
    memory: MmapRaw,
    tail: u16,
}

impl Inboxes {
    /// The result must outlive every receive on `uring`.
    pub fn register(uring: &IoUring) -> io::Result<Self> {
        let map = |each: usize| MmapOptions::new().len(each * usize::from(COUNT)).map_anon();
        let entries = map(size_of::<BufRingEntry>())?.into();
        let mut inboxes = Self { entries, memory: map(INBOX_BYTES)?.into(), tail: 0 };
        let address = inboxes.entries.as_ptr() as u64;
        // SAFETY: the mapping is page-aligned, holds COUNT entries, and outlives the ring's use.
        unsafe { uring.submitter().register_buf_ring_with_flags(address, COUNT, GROUP, 0) }?;
        (0..COUNT).for_each(|id| inboxes.offer(id));
        inboxes.publish();
        Ok(inboxes)
    }

    /// Shows `reader` the bytes that a completion says are in inbox `id`, then frees the inbox.
    pub fn empty(&mut self, id: u16, length: usize, reader: impl FnOnce(&[u8])) {
        assert!(length <= INBOX_BYTES);
        // SAFETY: the range is inside the mapping, and the kernel leaves it alone until offered.
        reader(unsafe { std::slice::from_raw_parts(self.start_of(id), length) });
        self.offer(id);
    }

    /// Lets the kernel see the inboxes freed since the last call.
    pub fn publish(&self) {
        // SAFETY: the tail is an aligned field of the first entry, which the kernel only reads.
        let tail = unsafe {
            AtomicU16::from_ptr(BufRingEntry::tail(self.entries.as_mut_ptr().cast()).cast_mut())
        };
        tail.store(self.tail, Ordering::Release);
    }

    fn start_of(&self, id: u16) -> *const u8 {
        assert!(id < COUNT);
        self.memory.as_ptr().wrapping_add(usize::from(id) * INBOX_BYTES)
    }

    fn offer(&mut self, id: u16) {
        let entries = self.entries.as_mut_ptr().cast::<BufRingEntry>();
        // SAFETY: the slot is inside the mapping and past the tail, so the kernel is not using it.
        let entry = unsafe { &mut *entries.add(usize::from(self.tail % COUNT)) };
        entry.set_addr(self.start_of(id) as u64);
        entry.set_len(INBOX_BYTES as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
    }
}
