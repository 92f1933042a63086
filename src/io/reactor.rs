//! A worker thread's event loop.

use std::io;
use std::net::TcpStream;
use std::rc::Rc;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::LocalSet;

use super::buffer::Pool;
use super::disk::Queue;
use super::portable::{self, Aio};
use super::ring::{self, Ring};
use super::socket::Kind;
use super::{Disk, Socket};

/// The event loop of one thread, which must be the thread that built it.
pub struct Reactor {
    io: Io,
    driver: Driver,
}

enum Driver {
    /// The thread sleeps in the ring, so another thread's runtime keeps its timers.
    Ring {
        ring: Rc<Ring>,
        timers: Handle,
    },
    Portable(Runtime),
}

/// What tasks on a reactor do I/O with.
#[derive(Clone)]
pub struct Io {
    /// For devices.
    pub disk: Rc<Disk>,
}

impl Reactor {
    /// A reactor on io_uring, or the reason why this kernel or sandbox does not allow one.
    pub fn ring(timers: Handle) -> io::Result<Self> {
        let pool = Pool::stocked();
        let ring = Rc::new(Ring::new(pool.arena())?);
        let disk = Rc::new(Disk::new(Queue::Ring(Rc::clone(&ring)), pool));
        Ok(Self { io: Io { disk }, driver: Driver::Ring { ring, timers } })
    }

    /// A reactor that needs no io_uring.
    pub fn portable() -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let queue = match runtime.block_on(async { Aio::new() }) {
            Ok(aio) => Queue::Aio(Rc::new(aio)),
            Err(error) => {
                tracing::warn!(%error, "no Linux AIO; this thread blocks on each device access");
                Queue::Inline
            }
        };
        let disk = Rc::new(Disk::new(queue, Pool::stocked()));
        Ok(Self { io: Io { disk }, driver: Driver::Portable(runtime) })
    }

    /// Runs `main`, and the local tasks that it spawns, until `main` ends.
    pub fn run<T>(self, main: impl AsyncFnOnce(Io) -> T) -> T {
        let tasks = LocalSet::new();
        if let Queue::Aio(aio) = &self.io.disk.queue {
            tasks.spawn_local(Rc::clone(aio).drive());
        }
        let main = main(self.io.clone());
        let main = async move { tasks.run_until(main).await };
        match &self.driver {
            Driver::Ring { ring, timers } => {
                let _timers = timers.enter();
                ring.block_on(main)
            }
            Driver::Portable(runtime) => runtime.block_on(main),
        }
    }
}

impl Io {
    /// Takes charge of an accepted connection.
    pub fn adopt(&self, stream: Rc<TcpStream>) -> io::Result<Socket> {
        stream.set_nonblocking(true)?;
        Ok(Socket(match &self.disk.queue {
            Queue::Ring(ring) => Kind::Ring(ring::Socket::new(Rc::clone(ring), stream)),
            _ => Kind::Portable(portable::Socket::new(stream)?),
        }))
    }
}
