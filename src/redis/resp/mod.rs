//! The Redis serialization protocol: requests in, replies out.

mod inline;
mod parser;
mod reply;
pub mod split;

pub use parser::{Limits, MAX_BULK_BYTES, Malformed, Parser};
pub use reply::{MAX_OUTPUT_BYTES, Mark, Protocol, Reply};

#[cfg(test)]
mod tests;
