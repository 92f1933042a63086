//! The write path: group commit into log-structured blocks.
//!
//! A store has a stream for each worker thread, or fewer if it is small. A stream flushes one
//! batch at a time, and what arrives meanwhile forms the next. A batch survives a crash whole or
//! not at all, which is what makes a multi-record commit atomic.
//!
//! A commit that builds on an unflushed write joins that write's stream. So no stream ever depends
//! on another, and the writers of a hot key share one batch whichever threads they are on.

mod append;
mod batch;
mod flush;
mod lanes;
mod sequences;
mod stream;
mod ticket;

pub use append::Commit;
pub use batch::{Batch, Position, Role, Staged};
pub use flush::Chain;
pub use sequences::Sequences;
pub use stream::Stream;
pub use ticket::Ticket;
