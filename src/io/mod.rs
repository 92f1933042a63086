//! Sockets, devices and the clock, behind one interface with three back ends.
//!
//! A worker thread builds a [`Reactor`] and runs its tasks on it. The `ring` back end carries
//! sockets and device I/O on one io_uring; the `portable` one uses epoll and Linux AIO; and
//! [`simulated`] drives and networks fail as a seed dictates.

mod buffer;
mod cache_file;
mod clock;
mod device;
mod disk;
mod folder;
mod peer;
mod portable;
mod reactor;
mod ring;
mod salvage;
pub mod simulated;
mod socket;
mod transfer;

pub use buffer::{Buffer, aligned};
pub use cache_file::{CacheFile, Replacement};
pub use clock::Clock;
pub use device::Device;
pub use disk::Disk;
pub use folder::make_folder;
pub use reactor::{Io, Reactor};
pub use salvage::Unreadable;
pub use socket::{Parked, Socket};

/// The alignment of every buffer and every write. It suits 512-byte, 512e and 4Kn drives alike.
pub const PAGE_BYTES: usize = 4096;
