//! `drumlin format`: makes a namespace's devices into a new, empty store.

use anyhow::bail;

use super::node_config::{NodeConfig, start_logging};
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
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let config = arguments.config.load()?;
    let is_named = |name: &String| arguments.namespace.as_ref().is_none_or(|wanted| wanted == name);
    let chosen: Vec<_> = config.namespaces.iter().filter(|each| is_named(&each.name)).collect();
    let [namespace] = chosen[..] else {
        let names: Vec<_> = config.namespaces.iter().map(|each| each.name.as_str()).collect();
        bail!("give --namespace one of these: {}", names.join(", "));
    };
    start_logging(&config);
    let overwrite = if arguments.force { Overwrite::Anything } else { Overwrite::Nothing };
    server::format(&config, namespace, overwrite)?;
    println!("namespace {} is formatted and empty", namespace.name);
    Ok(())
}
