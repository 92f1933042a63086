//! `drumlin format`: makes a namespace's devices into a new, empty store.

use std::path::PathBuf;

use super::node_config::{NodeConfig, named, start_logging, which_namespace};
use crate::server;
use crate::storage::Overwrite;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: NodeConfig,
    /// The namespace to format; needed when the configuration has more than one
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Destroy whatever the devices hold: a file system, other data, or Drumlin's own records
    #[arg(long)]
    force: bool,
    /// Only make this one device count as blank, so that it can be added to its namespace
    #[arg(long, value_name = "PATH", requires = "force", conflicts_with = "namespace")]
    device: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let config = arguments.config.load()?;
    start_logging(&config);
    if let Some(device) = &arguments.device {
        server::blank_device(&config, device)?;
        println!("{} counts as blank", device.display());
        return Ok(());
    }
    let [namespace] = named(&config, arguments.namespace.as_deref())?[..] else {
        return Err(which_namespace(&config));
    };
    let overwrite = if arguments.force { Overwrite::Anything } else { Overwrite::Nothing };
    server::format(&config, namespace, overwrite)?;
    println!("namespace {} is formatted and empty", namespace.name);
    Ok(())
}
