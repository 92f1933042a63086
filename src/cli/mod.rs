//! The subcommands of `drumlin`.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// An SSD key-value server for Aerospike clients.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

/// Runs the command line this process was given.
pub fn run() -> ExitCode {
    match Arguments::try_parse() {
        Ok(arguments) => match arguments.command {},
        Err(error) => error.exit(),
    }
}
