//! What can go wrong, sorted by the caller's next move.

use std::io;
use std::path::{Path, PathBuf};

/// Why a read or a write did not succeed. Only [`OutcomeUnknown`](Self::OutcomeUnknown) may have
/// changed anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Retry later.
    #[error("too many writes are waiting on this key")]
    KeyBusy,
    /// Delete something, or add storage or memory.
    #[error("the namespace is full")]
    Full,
    /// Store less under one key.
    #[error("the record is larger than max-record-size")]
    TooLarge,
    /// Use an existing set.
    #[error("the namespace has as many sets as it can hold")]
    TooManySets,
    /// Replace or delete the record.
    #[error("the record is damaged")]
    Damaged,
    /// Retry, or look at the device.
    #[error("the device failed to read the record")]
    ReadFailed,
    /// Wait for the node to restart.
    #[error("the namespace takes no more writes")]
    WritesStopped,
    /// Find the partition's master, which may soon be this node again, and retry there.
    #[error("this node does not serve the partition")]
    NotMaster,
    /// Wait for a node to return, or for a new copy.
    #[error("the partition has fewer copies in sync than min-in-sync")]
    TooFewCopies,
    /// Read to find out.
    #[error("the write may or may not have been kept")]
    OutcomeUnknown,
}

/// Why a store cannot be opened.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", device.display())]
pub struct OpenError {
    /// The device at fault.
    pub device: PathBuf,
    /// What is wrong with it.
    pub problem: Problem,
}

/// What is wrong with a device.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each is described by its message")]
pub enum Problem {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it holds a file system or other data that is not Drumlin's (at byte {0})")]
    ForeignData(u64),
    #[error("it holds namespace {0:?}")]
    InUse(String),
    #[error("it belongs to namespace {0:?}")]
    OtherNamespace(String),
    #[error("it is from another node, or from another formatting of this namespace")]
    OtherStore,
    #[error("it is missing or blank, but this namespace has been formatted and written before")]
    Blank,
    #[error("it is an old copy: the namespace's other devices have run without it")]
    Stale,
    #[error("it is a copy of {}", .0.display())]
    Duplicate(PathBuf),
    #[error("it was formatted as one of {expected} devices, but only {listed} are listed")]
    MembersMissing { expected: u32, listed: usize },
    #[error("both copies of its superblock are damaged")]
    SuperblockDamaged,
    #[error("it is in storage format {0}, which this version cannot read")]
    Version(u32),
    #[error("it was formatted with {formatted} bytes but now has {found}")]
    Shrunk { formatted: u64, found: u64 },
    #[error("it was formatted with a filesize of {0} bytes, which cannot be changed")]
    FilesizeChanged(u64),
    #[error("it has {0} bytes, too few for three write blocks")]
    TooSmall(u64),
    #[error("it takes the namespace past the 64 TiB that one node can address")]
    TooLarge,
    #[error(
        "the log is damaged at byte {0}, and which keys were there cannot be told; restore the \
         device, or start with --accept-loss to serve those keys' older versions"
    )]
    LogDamaged(u64),
    #[error("it is one more than the 128 devices that a namespace can have")]
    TooManyDevices,
    #[error("the namespace's records would not fit on its other devices")]
    NoRoom,
    #[error("it is part of the namespace; to take it out, remove it from the file and reload")]
    Needed,
    #[error("the namespace takes no more writes")]
    WritesStopped,
    #[error("its records name more sets than a namespace can hold")]
    TooManySets,
}

impl OpenError {
    pub(super) fn new(device: &Path, problem: impl Into<Problem>) -> Self {
        Self { device: device.to_owned(), problem: problem.into() }
    }
}

/// Names the device in an error.
pub(super) trait OnDevice<T> {
    fn on(self, device: &Path) -> Result<T, OpenError>;
}

impl<T, E: Into<Problem>> OnDevice<T> for Result<T, E> {
    fn on(self, device: &Path) -> Result<T, OpenError> {
        self.map_err(|problem| OpenError::new(device, problem))
    }
}
