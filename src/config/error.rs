//! What is wrong with a configuration file, and where.

use std::io;
use std::path::{Path, PathBuf};

/// Why a configuration file was refused.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// The file could not be read.
    #[error("cannot read {}", file.display())]
    Unreadable {
        /// The file, as it was named.
        file: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// The file holds a mistake.
    #[error("{}:{line}: {cause}", file.display())]
    Invalid {
        /// The file, as it was named.
        file: PathBuf,
        /// The line of the mistake, counted from 1.
        line: usize,
        /// What is wrong and, where it can be told, what was meant.
        cause: String,
    },
}

/// A mistake at a byte offset of the file.
#[derive(Debug)]
pub(super) struct Mistake {
    pub offset: usize,
    pub cause: String,
}

pub(super) type Result<T> = std::result::Result<T, Mistake>;

impl Mistake {
    pub fn locate(self, file: &Path, contents: &[u8]) -> ConfigError {
        let line = 1 + contents.iter().take(self.offset).filter(|&&byte| byte == b'\n').count();
        ConfigError::Invalid { file: file.to_owned(), line, cause: self.cause }
    }
}
