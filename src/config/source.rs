//! Where a node's settings come from.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::{Config, ConfigError};

/// A node's file and what its command line overrides, kept so that both can be read again.
#[derive(Clone, Debug)]
pub struct Source {
    /// The configuration file; `None` gives the defaults.
    pub file: Option<PathBuf>,
    /// Takes the place of the `threads` setting.
    pub threads: Option<NonZeroUsize>,
}

impl Source {
    /// The settings as they are now.
    pub fn load(&self) -> Result<Config, ConfigError> {
        let mut config =
            self.file.as_deref().map_or_else(|| Ok(Config::default()), Config::load)?;
        config.service.threads = self.threads.or(config.service.threads);
        Ok(config)
    }
}
