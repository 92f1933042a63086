//! The subcommands that ask a running node to do something, such as `drumlin reload`.

use std::io::{self, Write};

use anyhow::bail;

use crate::admin::{self, Action, Outcome};

#[derive(clap::Args)]
pub struct Arguments {
    /// The node's admin address
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8081")]
    admin: String,
}

pub fn run(action: Action, arguments: Arguments) -> anyhow::Result<()> {
    let report = match admin::request(&arguments.admin, action)? {
        Outcome::Changes(changes) if changes.is_empty() => "nothing changed".to_owned(),
        Outcome::Changes(changes) => changes.join("\n"),
        Outcome::Error(reason) => bail!(reason),
    };
    Ok(writeln!(io::stdout(), "{report}")?)
}
