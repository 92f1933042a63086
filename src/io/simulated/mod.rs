//! Drives and a network in memory, whose delays and faults follow a seed, on Tokio's paused time.

mod drive;
mod host;
mod network;
mod stream;

pub use drive::{Drive, Faults};
pub use host::Host;
pub use network::{Network, Traffic};
pub(super) use stream::Stream;
