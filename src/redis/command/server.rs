//! Small questions about the server, and its slow log.

use std::time::SystemTime;

use super::arguments::is;
use super::connection::USER;
use super::{Call, Command, Keys, command, help};
use crate::redis::{Error, Result, number};

pub const COMMANDS: &[Command] = &[
    command!("time", 1, LOADING | STALE | FAST, Keys::None, time),
    command!("acl|whoami", 2, NOSCRIPT | LOADING | STALE, Keys::None, who_am_i),
    command!("acl|help", 2, LOADING | STALE, Keys::None, acl_usage),
    command!("function|flush", -2, NOSCRIPT, Keys::None, flush_functions),
    command!("function|help", 2, LOADING | STALE, Keys::None, function_usage),
    command!("slowlog|get", -2, ADMIN | LOADING | STALE, Keys::None, slowlog_get),
    command!("slowlog|len", 2, ADMIN | LOADING | STALE, Keys::None, slowlog_len),
    command!("slowlog|reset", 2, ADMIN | LOADING | STALE, Keys::None, slowlog_reset),
    command!("slowlog|help", 2, LOADING | STALE, Keys::None, slowlog_usage),
];

async fn time(call: &mut Call<'_>) -> Result<()> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    call.reply.array(2);
    call.reply.words(&[&now.as_secs().to_string(), &now.subsec_micros().to_string()]);
    Ok(())
}

async fn who_am_i(call: &mut Call<'_>) -> Result<()> {
    call.reply.bulk(USER.as_bytes());
    Ok(())
}

async fn acl_usage(call: &mut Call<'_>) -> Result<()> {
    help::reply(call, &["WHOAMI"])
}

/// No function can be loaded, but test harnesses send this to start afresh.
async fn flush_functions(call: &mut Call<'_>) -> Result<()> {
    match call.args[2..] {
        [] => {}
        [mode] if is(mode, "SYNC") || is(mode, "ASYNC") => {}
        _ => return Err(Error::fixed("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")),
    }
    call.reply.ok();
    Ok(())
}

async fn function_usage(call: &mut Call<'_>) -> Result<()> {
    help::reply(call, &["FLUSH [ASYNC|SYNC]"])
}

async fn slowlog_get(call: &mut Call<'_>) -> Result<()> {
    let count = match call.args[2..] {
        [] => 10,
        [count] => match number::integer(count) {
            Some(count @ -1..) => count.try_into().unwrap_or(usize::MAX),
            _ => return Err(Error::fixed("ERR count should be greater than or equal to -1")),
        },
        _ => return Err(help::advice(call)),
    };
    let (log, reply) = (call.service.slowlog.lock(), &mut call.reply);
    let entries = log.newest_first.iter().take(count);
    reply.array(entries.len() as u64);
    for entry in entries {
        reply.array(6);
        reply.integer(entry.id);
        reply.integer(entry.unix_seconds);
        reply.integer(entry.elapsed.as_micros());
        reply.array(entry.arguments.len() as u64);
        entry.arguments.iter().for_each(|argument| reply.bulk(argument));
        reply.words(&[&entry.address.to_string(), &entry.client_name]);
        reply.check_size()?;
    }
    Ok(())
}

async fn slowlog_len(call: &mut Call<'_>) -> Result<()> {
    call.reply.integer(call.service.slowlog.lock().newest_first.len());
    Ok(())
}

async fn slowlog_reset(call: &mut Call<'_>) -> Result<()> {
    call.service.slowlog.lock().newest_first.clear();
    call.reply.ok();
    Ok(())
}

async fn slowlog_usage(call: &mut Call<'_>) -> Result<()> {
    help::reply(call, &["GET [<count>]", "LEN", "RESET"])
}
