//! The subcommands of `drumlin`.

mod action;
mod bench;
mod check;
mod check_config;
mod cluster;
mod format;
mod inspect;
mod node_config;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::admin::Action;

/// An SSD key-value server for Aerospike and Redis clients.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node.
    Serve(serve::Arguments),
    /// Have a running node read its configuration file again, and print what changed.
    Reload(action::Arguments),
    /// Tell a running node that its clock is right, so that it purges what has expired by it.
    ConfirmTime(action::Arguments),
    /// Show a cluster's state, or change its members or its rebalance.
    Cluster(cluster::Arguments),
    /// Compare a running cluster's replicas with their masters.
    Check(check::Arguments),
    /// Check a stopped node's devices, and show their fill, fragmentation and damage.
    Inspect(inspect::Arguments),
    /// Make a namespace's devices into a new, empty store.
    Format(format::Arguments),
    /// Check a configuration file and print the settings in force.
    CheckConfig(check_config::Arguments),
    /// Load an Aerospike or Redis server, check its answers, and report throughput and latency.
    Bench(bench::Arguments),
}

/// Runs the command line this process was given.
pub fn run() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Serve(arguments) => serve::run(arguments),
        Command::Reload(arguments) => action::run(Action::Reload, arguments),
        Command::ConfirmTime(arguments) => action::run(Action::ConfirmTime, arguments),
        Command::Cluster(arguments) => cluster::run(arguments),
        Command::Check(arguments) => check::run(arguments),
        Command::Inspect(arguments) => inspect::run(arguments),
        Command::Format(arguments) => format::run(arguments),
        Command::CheckConfig(arguments) => check_config::run(arguments),
        Command::Bench(arguments) => bench::run(arguments),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// A bar that shows only on a terminal, and goes when it is dropped.
fn progress_bar(label: &str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {bar:30} {percent:>3}%  {msg}");
    ProgressBar::new(length)
        .with_style(style.expect("the template is valid"))
        .with_prefix(label.to_owned())
        .with_finish(ProgressFinish::AndClear)
}
