//! Waking a thread that sleeps in its ring.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::AcqRel, Ordering::Acquire};
use std::task::Wake;

use io_uring::{opcode, squeue, types::Fd};
use rustix::event::{EventfdFlags, eventfd};

use super::Operation;

const RUNG: u8 = 1;
const ASLEEP: u8 = 2;

/// The waker of a ring's tasks. It costs a system call only when the thread is asleep.
pub struct Doorbell {
    state: AtomicU8,
    event: OwnedFd,
}

impl Doorbell {
    pub fn new() -> io::Result<Self> {
        let event = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self { state: AtomicU8::new(RUNG), event })
    }

    /// A multishot poll completes on every write to the eventfd, so nothing needs to read it.
    pub fn listen(&self) -> squeue::Entry {
        let poll = opcode::PollAdd::new(Fd(self.event.as_raw_fd()), libc::POLLIN as u32);
        poll.multi(true).build().user_data(Operation::Doorbell.tag(0))
    }

    /// Whether it has rung since the last call.
    pub fn answer(&self) -> bool {
        self.state.swap(0, AcqRel) & RUNG != 0
    }

    /// Announces a sleep. Returns false if there is work to do instead.
    pub fn fall_asleep(&self) -> bool {
        self.state.compare_exchange(0, ASLEEP, AcqRel, Acquire).is_ok()
    }

    pub fn wake_up(&self) {
        self.state.fetch_and(RUNG, AcqRel);
    }
}

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(RUNG, AcqRel) == ASLEEP {
            rustix::io::write(&self.event, &1u64.to_ne_bytes()).expect("an eventfd takes a write");
        }
    }
}
