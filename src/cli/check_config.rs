//! `drumlin check-config`: refuses what `serve` would refuse, without starting a node.

use std::io::{self, Write};
use std::path::PathBuf;

use crate::config::Config;

#[derive(clap::Args)]
pub struct Arguments {
    /// The configuration file.
    file: PathBuf,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let config = Config::load(&arguments.file)?;
    write!(io::stdout(), "{config}")?;
    Ok(())
}
