//! The HELP subcommand that every command with subcommands has.

use super::Call;
use crate::redis::{Error, Result};

/// Replies with `usages`, the lines about the other subcommands.
pub fn reply(call: &mut Call<'_>, usages: &[&str]) -> Result<()> {
    let name = call.command.name.trim_end_matches("|help").to_uppercase();
    call.reply.array(usages.len() as u64 + 2);
    call.reply.simple(&format!("{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
    usages.iter().chain(&["HELP"]).for_each(|usage| call.reply.simple(usage));
    Ok(())
}

/// For a subcommand that was given more arguments than it has use for.
pub fn advice(call: &Call<'_>) -> Error {
    let name = call.command.name.split('|').next().unwrap_or_default().to_uppercase();
    let before = "ERR unknown subcommand or wrong number of arguments for '";
    Error::quoting(before, call.args[1], &format!("'. Try {name} HELP."))
}
