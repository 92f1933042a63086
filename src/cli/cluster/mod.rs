//! `drumlin cluster`: looking after a cluster, through any of its nodes.

mod drain;
mod recover;
mod status;

use clap::{ArgGroup, Subcommand};

use super::action;
use crate::admin::cluster::Operation;
use crate::config::parse_size;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    node: action::Arguments,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the nodes, the namespaces, the rebalance and any alarms
    Status {
        /// Print all of it as JSON
        #[arg(long)]
        json: bool,
    },
    /// Move a node's copies to the other nodes
    Drain {
        /// Its name or fabric address
        node: String,
        /// Call the drain off
        #[arg(long, conflicts_with = "wait")]
        cancel: bool,
        /// Return only when the node holds nothing
        #[arg(long)]
        wait: bool,
    },
    /// Take a node that is drained or down out of the cluster for good
    Remove {
        /// Its name or fabric address
        node: String,
        /// Do so even if that loses writes that only it has
        #[arg(long)]
        accept_loss: bool,
    },
    /// Stop the moves that only improve the balance; repairs go on
    Pause,
    /// Let those moves go on
    Resume,
    /// Set how fast each node moves data for a rebalance
    #[command(group(ArgGroup::new("rate").required(true)))]
    Rate {
        /// Bytes a second, such as 50MiB
        #[arg(group = "rate", value_parser = parse_size)]
        size: Option<u64>,
        /// Go back to each node's migrate-rate
        #[arg(long, group = "rate")]
        default: bool,
    },
    /// Serve shards that have lost every copy in sync again, from what is left of them
    AcceptLoss,
    /// Make a stopped node lead alone, when a majority of the voters is gone for good
    Recover(recover::Arguments),
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let client = arguments.node.client();
    let operation = match arguments.command {
        Command::Status { json } => return status::run(&client, json),
        Command::Drain { node, wait: true, .. } => return drain::run(&client, &node),
        Command::Drain { node, cancel, .. } => Operation::Drain { node, cancel },
        Command::Remove { node, accept_loss } => Operation::Remove { node, accept_loss },
        Command::Recover(arguments) => return recover::run(arguments),
        Command::Pause => Operation::Pause {},
        Command::Resume => Operation::Resume {},
        Command::Rate { size, .. } => Operation::Rate { bytes_per_second: size },
        Command::AcceptLoss => Operation::AcceptLoss {},
    };
    action::print_changes(&client.operate(&operation)?)
}
