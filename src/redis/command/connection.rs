//! Commands about the connection itself.

use super::{Call, Command, Keys, command};
use crate::redis::Result;

pub const COMMANDS: &[Command] = &[command!("echo", 2, LOADING | STALE | FAST, Keys::None, echo)];

async fn echo(call: &mut Call<'_>) -> Result<()> {
    call.reply.bulk(call.args[1]);
    Ok(())
}
