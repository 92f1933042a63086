//! Snapshots of the index, which spare a restart from reading the whole log.
//!
//! A snapshot is taken while writes go on, so it is a blur: it has every batch up to some
//! sequence, and parts of later ones. Replaying all the later ones over it, in order, sharpens it.
//! It is only a cache, so one that is missing, damaged or not understood costs only time.

mod load;
mod manifest;
mod schedule;
mod write;

pub use load::{Snapshot, Unusable};
pub use schedule::Snapshotter;
