//! One thread's way of reading and writing devices.

use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::buffer::Pool;
use super::device::Medium;
use super::portable::Aio;
use super::ring::Ring;
use super::transfer::{Direction, Transfer};
use super::{Buffer, Device};

const READS_IN_BULK: usize = 224;

/// One thread's way of reading and writing devices.
pub struct Disk {
    pub(super) queue: Queue,
    pool: Pool,
    room: Semaphore,
}

pub(super) enum Queue {
    Ring(Rc<Ring>),
    Aio(Rc<Aio>),
    /// Blocks a thread that has other tasks to give way to.
    Inline,
    Blocking,
    Simulated,
}

impl Disk {
    pub(super) fn new(queue: Queue, pool: Pool) -> Self {
        Self { queue, pool, room: Semaphore::new(READS_IN_BULK) }
    }

    /// A disk whose operations block the thread, for work that is off the request path.
    pub fn blocking() -> Self {
        Self::new(Queue::Blocking, Pool::default())
    }

    /// A disk on which simulated drives take simulated time.
    pub fn simulated() -> Self {
        Self::new(Queue::Simulated, Pool::default())
    }

    /// Runs to its end `work` that waits for nothing but the blocking disk it is given.
    pub fn block_on<T>(work: impl AsyncFnOnce(&Self) -> T) -> T {
        work(&Self::blocking()).now_or_never().expect("a blocking disk never suspends")
    }

    /// Lets the thread's requests have a turn, between two slices of background work.
    pub async fn give_way(&self) {
        match &self.queue {
            Queue::Ring(ring) => ring.next_turn().await,
            Queue::Aio(_) | Queue::Inline => tokio::task::yield_now().await,
            Queue::Blocking => {}
            Queue::Simulated => tokio::time::sleep(std::time::Duration::from_millis(1)).await,
        }
    }

    /// Waits until `reads` more can start together. Any more at once would only queue for the
    /// device, in buffers that have dropped out of the CPU's cache.
    pub async fn make_room(&self, reads: usize) -> SemaphorePermit<'_> {
        self.room.acquire_many(reads.min(READS_IN_BULK) as u32).await.expect("it is never closed")
    }

    /// A buffer to fill and [`write`](Self::write).
    pub fn buffer(&self, length: usize) -> Buffer {
        self.pool.take(length)
    }

    /// Reads `length` bytes. Both numbers must be multiples of the device's read unit.
    pub fn read<'a>(
        &'a self,
        device: &Arc<Device>,
        offset: u64,
        length: usize,
    ) -> impl Future<Output = io::Result<Buffer>> + use<'a> {
        let (device, buffer) = (Arc::clone(device), self.buffer(length));
        self.run(Transfer { direction: Direction::Read, device, offset, buffer, done: 0 })
    }

    /// Writes whole pages, and returns the buffer once they are on stable storage.
    pub fn write(
        &self,
        device: &Arc<Device>,
        offset: u64,
        buffer: Buffer,
    ) -> impl Future<Output = io::Result<Buffer>> {
        let device = Arc::clone(device);
        self.run(Transfer { direction: Direction::Write, device, offset, buffer, done: 0 })
    }

    async fn run(&self, mut transfer: Transfer) -> io::Result<Buffer> {
        while transfer.done < transfer.buffer.len() {
            let moved;
            (transfer, moved) = self.attempt(transfer).await;
            match moved {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(moved) => transfer.done += moved,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(transfer.buffer)
    }

    async fn attempt(&self, mut transfer: Transfer) -> (Transfer, io::Result<usize>) {
        let offset = transfer.offset + transfer.done as u64;
        let rest = &mut transfer.buffer[transfer.done..];
        let moved = match (&self.queue, &transfer.device.medium, transfer.direction) {
            (Queue::Ring(ring), Medium::Block(file) | Medium::File(file), _) => {
                return ring.transfer(file.as_raw_fd(), transfer).await;
            }
            (Queue::Aio(aio), Medium::Block(file) | Medium::File(file), _) => {
                return aio.transfer(file.as_raw_fd(), transfer).await;
            }
            (Queue::Simulated, Medium::Simulated(drive), Direction::Read) => {
                Box::pin(drive.slow_read(offset, rest)).await
            }
            (Queue::Simulated, Medium::Simulated(drive), Direction::Write) => {
                Box::pin(drive.slow_write(offset, rest)).await
            }
            (_, _, Direction::Read) => transfer.device.read_some(offset, rest),
            (_, _, Direction::Write) => transfer.device.write_now(offset, rest),
        };
        (transfer, moved)
    }
}
