//! Keeping a shard's copies equal.
