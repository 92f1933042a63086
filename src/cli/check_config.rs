//! `drumlin check-config`: refuses what `serve` would refuse, without starting a node.

use std::io::{self, Write};
use std::path::PathBuf;

use crate::config::Config;
use crate::server;

#[derive(clap::Args)]
pub struct Arguments {
    /// The configuration file.
    file: PathBuf,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let config = Config::load(&arguments.file)?;
    if !server::check(&config)? {
        eprintln!("note: the node is running, so the contents of its devices were not checked");
    }
    write!(io::stdout(), "{config}")?;
    Ok(())
}
