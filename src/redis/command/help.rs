//! The HELP subcommand that every command with subcommands has.

use super::Call;
use crate::redis::Result;

/// Replies with `usages`, one for each of the other subcommands.
pub fn reply(call: &mut Call<'_>, usages: &[&str]) -> Result<()> {
    let name = call.command.name.trim_end_matches("|help").to_uppercase();
    call.reply.array(usages.len() as u64 + 2);
    call.reply.simple(&format!("{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
    usages.iter().chain(&["HELP"]).for_each(|usage| call.reply.simple(usage));
    Ok(())
}
