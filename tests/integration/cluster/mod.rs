//! Several real nodes as one store.

mod harness;
mod records;
mod redis;
mod relay;
