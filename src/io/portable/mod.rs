//! The back end for kernels and sandboxes without io_uring: epoll for sockets, Linux AIO for
//! devices. Like the ring, it serves a request from start to end on one thread.

mod aio;
mod socket;

pub use aio::Aio;
pub use socket::Socket;
