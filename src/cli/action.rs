//! The subcommands that ask a running node to do something, such as `drumlin reload`.

use std::io::{self, Write};

use crate::admin::{Action, Client};

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// The node's admin address
    #[arg(long, global = true, value_name = "HOST:PORT", default_value = "127.0.0.1:8081")]
    admin: String,
}

impl Arguments {
    pub fn client(&self) -> Client {
        Client::new(&self.admin)
    }
}

pub fn run(action: Action, arguments: Arguments) -> anyhow::Result<()> {
    print_changes(&arguments.client().perform(action)?)
}

pub fn print_changes(changes: &[String]) -> anyhow::Result<()> {
    let report = if changes.is_empty() { "nothing changed".into() } else { changes.join("\n") };
    Ok(writeln!(io::stdout(), "{report}")?)
}
