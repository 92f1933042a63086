//! The io_uring back end: one ring for a thread's sockets and devices, entered once per batch.

#![expect(unsafe_code, reason = "the kernel is handed addresses that it uses after the call")]

mod inbox;
mod socket;
mod wake;

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::ops::Range;
use std::os::fd::RawFd;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use io_uring::types::Fd;
use io_uring::{IoUring, Probe, cqueue, opcode, squeue};
use slab::Slab;

use super::transfer::{Completion, Direction, Transfer, Transfers};
use inbox::Inboxes;
pub use socket::Socket;
use wake::Doorbell;

const SUBMISSION_ENTRIES: u32 = 1024;
const COMPLETION_ENTRIES: u32 = 4096;
/// How often tasks that keep waking each other are polled before the ring gets its turn.
const POLLS_PER_TURN: usize = 8;

/// So few that they are not worth a system call of their own.
const FEW_SENDS: usize = 4;

const OPCODES: [u8; 8] = [
    opcode::Read::CODE,
    opcode::Write::CODE,
    opcode::ReadFixed::CODE,
    opcode::WriteFixed::CODE,
    opcode::RecvMulti::CODE,
    opcode::Send::CODE,
    opcode::PollAdd::CODE,
    opcode::AsyncCancel::CODE,
];

/// What a completion is for: the low bits of its user data. The rest is a slab key.
#[derive(Clone, Copy)]
enum Operation {
    Transfer,
    Receive,
    Send,
    Cancel,
    Doorbell,
}

impl Operation {
    const ALL: [Self; 5] =
        [Self::Transfer, Self::Receive, Self::Send, Self::Cancel, Self::Doorbell];

    fn tag(self, key: usize) -> u64 {
        (key as u64) << 8 | self as u64
    }

    fn untag(tag: u64) -> (Self, usize) {
        (Self::ALL[tag as usize & 0xff], (tag >> 8) as usize)
    }
}

pub struct Ring {
    // Declared first so that it is closed before the memory it was told about is freed.
    uring: RefCell<IoUring>,
    /// Entries for the next batch, in the order they were asked for.
    queued: RefCell<Vec<squeue::Entry>>,
    /// Those for devices, which go first.
    queued_transfers: RefCell<Vec<squeue::Entry>>,
    transfers: Transfers,
    /// Tasks that go on once the ring has been entered.
    giving_way: RefCell<Vec<Waker>>,
    connections: RefCell<Slab<socket::Connection>>,
    inboxes: RefCell<Inboxes>,
    doorbell: Arc<Doorbell>,
    arena_is_registered: bool,
}

impl Ring {
    /// `arena` is the memory of the thread's pooled buffers.
    pub fn new(arena: Range<*const u8>) -> io::Result<Self> {
        // Deferred task work is the youngest feature used here, so a kernel with it has the rest.
        let uring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_taskrun_flag()
            .setup_submit_all()
            .setup_cqsize(COMPLETION_ENTRIES)
            .build(SUBMISSION_ENTRIES)?;
        let mut probe = Probe::new();
        uring.submitter().register_probe(&mut probe)?;
        if let Some(code) = OPCODES.iter().find(|code| !probe.is_supported(**code)) {
            return Err(io::Error::other(format!("io_uring lacks opcode {code}")));
        }
        let doorbell = Arc::new(Doorbell::new()?);
        let inboxes = RefCell::new(Inboxes::register(&uring)?);
        let arena = libc::iovec {
            iov_base: arena.start.cast_mut().cast(),
            iov_len: arena.end.addr() - arena.start.addr(),
        };
        // Registering only saves pinning pages on each I/O, so a low memlock limit is no error.
        // SAFETY: the kernel touches the arena only for transfers, each of which owns its buffer.
        let arena_is_registered = unsafe { uring.submitter().register_buffers(&[arena]) }.is_ok();
        Ok(Self {
            uring: RefCell::new(uring),
            queued: RefCell::new(vec![doorbell.listen()]),
            queued_transfers: RefCell::default(),
            transfers: Transfers::default(),
            giving_way: RefCell::default(),
            connections: RefCell::default(),
            inboxes,
            doorbell,
            arena_is_registered,
        })
    }

    /// Alternates between `main` and the ring until `main` ends.
    pub fn block_on<T>(&self, main: impl Future<Output = T>) -> T {
        let waker = Waker::from(Arc::clone(&self.doorbell));
        let mut context = Context::from_waker(&waker);
        let mut main = pin!(main);
        loop {
            for _ in 0..POLLS_PER_TURN {
                if !self.doorbell.answer() {
                    break;
                }
                if let Poll::Ready(output) = main.as_mut().poll(&mut context) {
                    return output;
                }
            }
            self.submit(self.giving_way.borrow().is_empty() && self.doorbell.fall_asleep());
            self.doorbell.wake_up();
            self.reap();
            self.giving_way.borrow_mut().drain(..).for_each(Waker::wake);
        }
    }

    pub async fn next_turn(&self) {
        let mut has_waited = false;
        poll_fn(|context| {
            if std::mem::replace(&mut has_waited, true) {
                return Poll::Ready(());
            }
            self.giving_way.borrow_mut().push(context.waker().clone());
            Poll::Pending
        })
        .await;
    }

    pub fn transfer(&self, fd: RawFd, transfer: Transfer) -> Completion<'_> {
        let (request, completion) = self.transfers.start(fd, transfer);
        let (fd, address, length) = (Fd(request.fd), request.address, request.length);
        let at = request.offset;
        let entry = match (request.direction, request.pooled && self.arena_is_registered) {
            (Direction::Read, true) => {
                opcode::ReadFixed::new(fd, address, length, 0).offset(at).build()
            }
            (Direction::Write, true) => {
                opcode::WriteFixed::new(fd, address, length, 0).offset(at).build()
            }
            (Direction::Read, false) => opcode::Read::new(fd, address, length).offset(at).build(),
            (Direction::Write, false) => opcode::Write::new(fd, address, length).offset(at).build(),
        };
        let entry = entry.user_data(Operation::Transfer.tag(request.token));
        self.queued_transfers.borrow_mut().push(entry);
        completion
    }

    /// Whatever `entry` points to must be kept by `transfers` or `connections` until it completes.
    fn queue(&self, entry: squeue::Entry) {
        self.queued.borrow_mut().push(entry);
    }

    fn submit(&self, wait: bool) {
        let (mut first, mut rest) = (self.queued_transfers.borrow_mut(), self.queued.borrow_mut());
        // The kernel holds device requests back until the end of a call. Sends take microseconds
        // each, during which the device could be working.
        if !first.is_empty() && rest.len() > FEW_SENDS {
            self.enter(&mut first, false);
        }
        rest.splice(..0, first.drain(..));
        self.enter(&mut rest, wait);
    }

    fn enter(&self, queued: &mut Vec<squeue::Entry>, wait: bool) {
        let mut uring = self.uring.borrow_mut();
        let mut submissions = uring.submission();
        let count = queued.len().min(submissions.capacity() - submissions.len());
        // SAFETY: by the rule of `queue`, every address and descriptor outlives its operation.
        unsafe { submissions.push_multiple(&queued[..count]) }.expect("there is room for these");
        drop(submissions);
        queued.drain(..count);
        if let Err(error) = uring.submit_and_wait(usize::from(wait && queued.is_empty())) {
            // These leave the entries in the queue, for the next turn.
            let passing = [libc::EINTR, libc::EAGAIN, libc::EBUSY].map(Some);
            assert!(passing.contains(&error.raw_os_error()), "io_uring_enter failed: {error}");
        }
    }

    fn reap(&self) {
        for event in self.uring.borrow_mut().completion() {
            match Operation::untag(event.user_data()) {
                (Operation::Transfer, key) => self.transfers.complete(key, event.result().into()),
                (Operation::Receive, key) => self.on_receive(key, &event),
                (Operation::Send, key) => self.on_send(key, event.result()),
                (Operation::Doorbell, _) if !cqueue::more(event.flags()) => {
                    self.queue(self.doorbell.listen());
                }
                (Operation::Doorbell | Operation::Cancel, _) => {}
            }
        }
        self.inboxes.borrow().publish();
    }
}

impl Drop for Ring {
    /// Closing a ring does not wait for its operations, so wait here before their memory goes.
    fn drop(&mut self) {
        while !self.transfers.is_empty() || !self.connections.borrow().is_empty() {
            self.submit(true);
            self.reap();
        }
    }
}
