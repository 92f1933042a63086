//! CLIENT: a connection's own names and modes here, and what concerns other connections in `others`.

mod others;

use super::arguments::is;
use super::{Call, Command, Keys, command, help};
use crate::redis::client::Replies;
use crate::redis::{Error, Result};
use others::{info, kill, list, pause, unblock, unpause};

pub const COMMANDS: &[Command] = &[
    command!("client|id", 2, NOSCRIPT | LOADING | STALE, Keys::None, id),
    command!("client|getname", 2, NOSCRIPT | LOADING | STALE, Keys::None, get_name),
    command!("client|setname", 3, NOSCRIPT | LOADING | STALE, Keys::None, set_name),
    command!("client|setinfo", 4, NOSCRIPT | LOADING | STALE, Keys::None, set_info),
    command!("client|reply", 3, NOSCRIPT | LOADING | STALE, Keys::None, set_replies),
    command!("client|no-evict", 3, ADMIN | NOSCRIPT | LOADING | STALE, Keys::None, no_evict),
    command!("client|no-touch", 3, NOSCRIPT | LOADING | STALE, Keys::None, no_touch),
    command!("client|tracking", -3, NOSCRIPT | LOADING | STALE, Keys::None, tracking),
    command!("client|info", 2, NOSCRIPT | LOADING | STALE, Keys::None, info),
    command!("client|list", -2, ADMIN | NOSCRIPT | LOADING | STALE, Keys::None, list),
    command!("client|kill", -3, ADMIN | NOSCRIPT | LOADING | STALE, Keys::None, kill),
    command!("client|unblock", -3, ADMIN | NOSCRIPT | LOADING | STALE, Keys::None, unblock),
    command!("client|pause", -3, ADMIN | NOSCRIPT | LOADING | STALE, Keys::None, pause),
    command!("client|unpause", 2, ADMIN | NOSCRIPT | LOADING | STALE, Keys::None, unpause),
    command!("client|help", 2, LOADING | STALE, Keys::None, usage),
];

const MAX_NAME_BYTES: usize = 64 << 10;

/// Text that can stand as a field of CLIENT LIST. `what` names it in the error.
pub fn printable(text: &[u8], what: &str) -> Result<String> {
    if text.len() > MAX_NAME_BYTES {
        return Err(Error::new(format!("ERR {what} cannot be longer than 64 KiB.")));
    }
    if !text.iter().all(u8::is_ascii_graphic) {
        return Err(Error::new(format!(
            "ERR {what} cannot contain spaces, newlines or special characters."
        )));
    }
    Ok(String::from_utf8_lossy(text).into_owned())
}

async fn id(call: &mut Call<'_>) -> Result<()> {
    call.reply.integer(call.client.peer.id);
    Ok(())
}

async fn get_name(call: &mut Call<'_>) -> Result<()> {
    let name = &call.client.peer.profile.lock().name;
    call.reply.optional((!name.is_empty()).then_some(name.as_bytes()));
    Ok(())
}

async fn set_name(call: &mut Call<'_>) -> Result<()> {
    call.client.peer.profile.lock().name = printable(call.args[2], "Client names")?;
    call.reply.ok();
    Ok(())
}

async fn set_info(call: &mut Call<'_>) -> Result<()> {
    let (attribute, profile) = (call.args[2], &mut *call.client.peer.profile.lock());
    let field = match attribute {
        _ if is(attribute, "LIB-NAME") => &mut profile.library_name,
        _ if is(attribute, "LIB-VER") => &mut profile.library_version,
        _ => return Err(Error::quoting("ERR Unrecognized option '", attribute, "'")),
    };
    *field = printable(call.args[3], &String::from_utf8_lossy(attribute))?;
    call.reply.ok();
    Ok(())
}

async fn set_replies(call: &mut Call<'_>) -> Result<()> {
    call.client.replies = match call.args[2] {
        mode if is(mode, "SKIP") && call.client.replies == Replies::Off => Replies::Off,
        mode if is(mode, "SKIP") => Replies::Skip(2),
        mode if is_on(mode)? => Replies::On,
        _ => Replies::Off,
    };
    call.reply.ok();
    Ok(())
}

async fn no_evict(call: &mut Call<'_>) -> Result<()> {
    call.client.peer.profile.lock().no_evict = is_on(call.args[2])?;
    call.reply.ok();
    Ok(())
}

async fn no_touch(call: &mut Call<'_>) -> Result<()> {
    call.client.peer.profile.lock().no_touch = is_on(call.args[2])?;
    call.reply.ok();
    Ok(())
}

async fn tracking(call: &mut Call<'_>) -> Result<()> {
    if is_on(call.args[2])? {
        return Err(Error::fixed("ERR Drumlin does not support client-side caching"));
    }
    call.reply.ok();
    Ok(())
}

fn is_on(argument: &[u8]) -> Result<bool> {
    if is(argument, "ON") || is(argument, "OFF") {
        Ok(is(argument, "ON"))
    } else {
        Err(Error::SYNTAX)
    }
}

async fn usage(call: &mut Call<'_>) -> Result<()> {
    help::reply(
        call,
        &[
            "ID",
            "GETNAME",
            "SETNAME <name>",
            "SETINFO (LIB-NAME|LIB-VER) <value>",
            "REPLY (ON|OFF|SKIP)",
            "NO-EVICT (ON|OFF)",
            "NO-TOUCH (ON|OFF)",
            "INFO",
            "LIST [TYPE (NORMAL|PUBSUB)|ID <id> ...]",
            "KILL <ip:port>",
            "KILL (ID|ADDR|LADDR|TYPE|USER|MAXAGE|SKIPME) <value> ...",
            "UNBLOCK <id> [TIMEOUT|ERROR]",
            "PAUSE <milliseconds> [WRITE|ALL]",
            "UNPAUSE",
        ],
    )
}
