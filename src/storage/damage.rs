//! Naming damage.

use std::fmt;
use std::path::PathBuf;

use tracing::error;

use super::blocks::{BlockId, Blocks};
use super::statistics::Tallies;

/// What was hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    /// One record of the frame.
    Record {
        /// The first four bytes of its digest.
        prefix: u32,
    },
    /// One or more whole frames, so that their keys cannot be told.
    Frames,
}

/// A place in the log that does not hold what was written there.
#[derive(Clone, Debug)]
pub struct Damage {
    /// The device.
    pub device: PathBuf,
    /// Where on it the frame starts.
    pub byte: u64,
    /// What was hit.
    pub harm: Harm,
}

impl Damage {
    pub(super) fn new(blocks: &Blocks, block: BlockId, offset: u32, harm: Harm) -> Self {
        let (device, start) = blocks.place(block);
        Self { device: device.path().to_owned(), byte: start + u64::from(offset), harm }
    }

    /// Logs and counts it.
    pub(super) fn report(&self, tallies: &Tallies) {
        error!(device = ?self.device, byte = self.byte, "{}", self.harm);
        match self.harm {
            Harm::Record { .. } => tallies.damaged_records.add(1),
            Harm::Frames => tallies.damaged_blocks.add(1),
        }
    }
}

impl fmt::Display for Harm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Record { prefix } => write!(
                f,
                "a record whose digest starts {:08x} is damaged; unless written since, its key \
                 fails to read",
                prefix.swap_bytes()
            ),
            Self::Frames => f.write_str("a frame is damaged, and with it the list of its keys"),
        }
    }
}
