//! `drumlin serve`: runs a node.

use std::num::NonZeroUsize;

use super::node_config::{NodeConfig, start_logging};
use crate::config::Source;
use crate::server;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: NodeConfig,
    /// Worker threads, overriding the configuration [default: the CPUs this process may use]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Start although damage hides which keys were lost; they may show older versions
    #[arg(long)]
    accept_loss: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let source = Source { threads: arguments.threads, ..arguments.config.source() };
    let config = source.load()?;
    start_logging(&config);
    server::run(source, config, arguments.accept_loss)
}
