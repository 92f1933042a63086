//! Device reads and writes that the kernel is working on.
//!
//! The kernel may touch a buffer until it reports completion, so the table here owns the buffer
//! and the device until then, even if the task that asked has been dropped.

use std::cell::RefCell;
use std::io;
use std::os::fd::RawFd;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use slab::Slab;

use super::{Buffer, Device};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// A read or write of `buffer[done..]`, where `buffer[0]` belongs at `offset`.
pub struct Transfer {
    pub direction: Direction,
    pub device: Arc<Device>,
    pub offset: u64,
    pub buffer: Buffer,
    pub done: usize,
}

/// What the kernel must be told. `address` stays valid until the transfer is completed.
pub struct Request {
    pub token: usize,
    pub direction: Direction,
    pub fd: RawFd,
    pub offset: u64,
    pub address: *mut u8,
    pub length: u32,
    pub pooled: bool,
}

enum Progress {
    Running(Option<Waker>),
    Abandoned,
    Finished(i64),
}

#[derive(Default)]
pub struct Transfers(RefCell<Slab<(Transfer, Progress)>>);

/// Resolves to the transfer and the number of bytes it moved.
pub struct Completion<'a> {
    transfers: &'a Transfers,
    token: Option<usize>,
}

impl Transfers {
    pub fn start(&self, fd: RawFd, mut transfer: Transfer) -> (Request, Completion<'_>) {
        let mut slots = self.0.borrow_mut();
        let slot = slots.vacant_entry();
        let pooled = transfer.buffer.is_pooled();
        let rest = &mut transfer.buffer[transfer.done..];
        let request = Request {
            token: slot.key(),
            direction: transfer.direction,
            fd,
            offset: transfer.offset + transfer.done as u64,
            address: rest.as_mut_ptr(),
            length: u32::try_from(rest.len()).expect("no transfer is larger than a block"),
            pooled,
        };
        slot.insert((transfer, Progress::Running(None)));
        let token = Some(request.token);
        (request, Completion { transfers: self, token })
    }

    /// Records the kernel's result: a byte count or a negated errno.
    pub fn complete(&self, token: usize, result: i64) {
        let mut slots = self.0.borrow_mut();
        match std::mem::replace(&mut slots[token].1, Progress::Finished(result)) {
            Progress::Running(waker) => waker.into_iter().for_each(Waker::wake),
            Progress::Abandoned => drop(slots.remove(token)),
            Progress::Finished(_) => unreachable!("a transfer completes once"),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }
}

impl Future for Completion<'_> {
    type Output = (Transfer, io::Result<usize>);

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let token = self.token.expect("a finished future is not polled again");
        let mut slots = self.transfers.0.borrow_mut();
        let Progress::Finished(result) = slots[token].1 else {
            slots[token].1 = Progress::Running(Some(context.waker().clone()));
            return Poll::Pending;
        };
        self.token = None;
        let moved = usize::try_from(result);
        let moved = moved.map_err(|_| io::Error::from_raw_os_error(-result as i32));
        Poll::Ready((slots.remove(token).0, moved))
    }
}

impl Drop for Completion<'_> {
    fn drop(&mut self) {
        let Some(token) = self.token else { return };
        let mut slots = self.transfers.0.borrow_mut();
        if let Progress::Finished(_) = std::mem::replace(&mut slots[token].1, Progress::Abandoned) {
            slots.remove(token);
        }
    }
}
