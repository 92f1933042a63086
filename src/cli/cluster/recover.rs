//! `drumlin cluster recover`: makes a stopped survivor of a lost majority lead alone.

use anyhow::bail;

use crate::admin::cluster::find_node;
use crate::cli::node_config::NodeConfig;
use crate::cluster::control::Loss;
use crate::server;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: NodeConfig,
    /// The names or fabric addresses of the nodes that are gone for good
    #[arg(long, value_name = "NODE,...", value_delimiter = ',')]
    lost: Vec<String>,
    /// Give those nodes up, with what only they have; without this, nothing is changed
    #[arg(long, requires = "lost")]
    accept_loss: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    server::recover(&arguments.config.load()?, |recovery| {
        let map = recovery.map();
        let lost = arguments.lost.iter().map(|name| find_node(map, name));
        let lost = lost.collect::<Result<Vec<_>, _>>()?;
        let losses = recovery.losses(&lost)?;
        println!(
            "This node's map is at version {}. Recover on the survivor with the highest.",
            map.version
        );
        for (id, node) in &map.nodes {
            let fate = if lost.contains(id) { "lost" } else { "kept" };
            println!("  {fate}  {id}  {}", node.addresses.fabric);
        }
        if lost.is_empty() {
            bail!("nothing was changed; name the nodes that are gone with --lost");
        }
        for Loss { namespace, shards, outdated, emptied } in losses {
            println!(
                "Of the {shards} shards of namespace {namespace}, {emptied} lose every record, and \
                 {outdated} go on from a copy that lacks writes."
            );
        }
        println!(
            "Writes acknowledged under a later map may be lost too, and deleted records may come \
             back. The lost nodes can never rejoin with their records."
        );
        if !arguments.accept_loss {
            bail!("nothing was changed; give --accept-loss to go ahead");
        }
        recovery.abandon(&lost)?;
        println!("Done. Start this node, and then restart the others that are kept.");
        Ok(())
    })
}
