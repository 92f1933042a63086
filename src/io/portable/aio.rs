//! Device I/O through Linux AIO, which container runtimes allow where they deny io_uring.

#![expect(unsafe_code, reason = "the AIO system calls have no safe wrapper")]

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::ptr;
use std::rc::Rc;

use libc::{c_long, c_ulong, syscall};
use rustix::event::{EventfdFlags, eventfd};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;

use crate::io::transfer::{Completion, Direction, Transfer, Transfers};

/// The most transfers that one thread has at the kernel; others wait in `queued`.
const DEPTH: usize = 256;

/// `struct iocb` of `linux/aio_abi.h`.
#[repr(C)]
#[derive(Default)]
struct Control {
    data: u64,
    key_and_rw_flags: u64,
    opcode: u16,
    priority: i16,
    fd: u32,
    address: u64,
    length: u64,
    offset: u64,
    reserved: u64,
    flags: u32,
    event_fd: u32,
}

/// `struct io_event` of `linux/aio_abi.h`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Event {
    data: u64,
    control: u64,
    result: i64,
    second_result: i64,
}

const _: () = assert!(size_of::<Control>() == 64 && size_of::<Event>() == 32);
const IOCB_CMD_PREAD: u16 = 0;
const IOCB_CMD_PWRITE: u16 = 1;
const IOCB_FLAG_RESFD: u32 = 1;

pub struct Aio {
    context: c_ulong,
    completed: AsyncFd<OwnedFd>,
    queued: RefCell<Vec<Control>>,
    has_queued: Notify,
    transfers: Transfers,
}

fn check(result: c_long) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

impl Aio {
    pub fn new() -> io::Result<Self> {
        let completed = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        // SAFETY: an `OwnedFd` keeps its one descriptor open until it is dropped.
        let completed = unsafe { AsyncFd::register_with_interest(completed, Interest::READABLE) }?;
        let mut context: c_ulong = 0;
        // SAFETY: the call writes one `aio_context_t` through a valid pointer.
        check(unsafe { syscall(libc::SYS_io_setup, DEPTH, &raw mut context) })?;
        let (queued, has_queued, transfers) = Default::default();
        Ok(Self { context, completed, queued, has_queued, transfers })
    }

    pub fn transfer(&self, fd: RawFd, transfer: Transfer) -> Completion<'_> {
        let (request, completion) = self.transfers.start(fd, transfer);
        self.queued.borrow_mut().push(Control {
            data: request.token as u64,
            opcode: match request.direction {
                Direction::Read => IOCB_CMD_PREAD,
                Direction::Write => IOCB_CMD_PWRITE,
            },
            fd: request.fd as u32,
            address: request.address as u64,
            length: request.length.into(),
            offset: request.offset,
            flags: IOCB_FLAG_RESFD,
            event_fd: self.completed.as_raw_fd() as u32,
            ..Control::default()
        });
        self.has_queued.notify_one();
        completion
    }

    /// The task that submits transfers in batches and hands out their results.
    pub async fn drive(self: Rc<Self>) {
        let mut events = vec![Event::default(); DEPTH];
        let mut running = 0;
        loop {
            tokio::select! {
                () = self.has_queued.notified() => {}
                ready = self.completed.readable() => {
                    // Epoll reports every write to the eventfd, so nothing needs to read it.
                    ready.expect("the runtime outlives its tasks").clear_ready();
                    running -= self.reap(&mut events);
                }
            }
            running += self.submit(DEPTH - running);
        }
    }

    fn submit(&self, room: usize) -> usize {
        let mut queued = self.queued.borrow_mut();
        let mut started = 0;
        while started < room && !queued.is_empty() {
            let batch: Vec<_> = queued.iter_mut().take(room - started).map(ptr::from_mut).collect();
            // SAFETY: the kernel copies the controls during the call, and `transfers` keeps their
            // buffers and descriptors until they are reaped or the context is destroyed.
            let result =
                unsafe { syscall(libc::SYS_io_submit, self.context, batch.len(), batch.as_ptr()) };
            match check(result) {
                Ok(count) => started += queued.drain(..count).len(),
                Err(error) => {
                    let errno = error.raw_os_error().unwrap_or(libc::EIO);
                    self.transfers.complete(queued.remove(0).data as usize, (-errno).into());
                }
            }
        }
        started
    }

    fn reap(&self, events: &mut [Event]) -> usize {
        let no_wait = libc::timespec::default();
        let (room, into) = (events.len(), events.as_mut_ptr());
        let count = loop {
            // SAFETY: the call writes at most `room` events into the slice.
            let result = unsafe {
                syscall(
                    libc::SYS_io_getevents,
                    self.context,
                    0usize,
                    room,
                    into,
                    &raw const no_wait,
                )
            };
            match check(result) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                count => break count.expect("the context and the arguments are valid"),
            }
        };
        for event in &events[..count] {
            self.transfers.complete(event.data as usize, event.result);
        }
        count
    }
}

impl Drop for Aio {
    fn drop(&mut self) {
        // SAFETY: the context is ours. The call returns once the kernel has let go of all buffers.
        unsafe { syscall(libc::SYS_io_destroy, self.context) };
    }
}
