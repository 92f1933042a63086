//! EVAL and its kin, and SCRIPT.

use std::sync::Arc;

use super::arguments::{integer, is};
use super::{Call, Command, Keys, command, help};
use crate::redis::client::News;
use crate::redis::script::{self, Script, Sha, Tenure};
use crate::redis::{Error, Result};

const KEYS: Keys = Keys::Counted { at: 2, has_destination: false };

pub const COMMANDS: &[Command] = &[
    command!("eval", -3, NOSCRIPT | STALE | SCRIPT, KEYS, eval),
    command!("eval_ro", -3, READONLY | NOSCRIPT | STALE | SCRIPT, KEYS, eval),
    command!("evalsha", -3, NOSCRIPT | STALE | SCRIPT, KEYS, evalsha),
    command!("evalsha_ro", -3, READONLY | NOSCRIPT | STALE | SCRIPT, KEYS, evalsha),
    command!("script|exists", -3, NOSCRIPT, Keys::None, exists),
    command!("script|flush", -2, NOSCRIPT, Keys::None, flush),
    command!("script|help", 2, LOADING | STALE, Keys::None, help),
    command!("script|kill", 2, NOSCRIPT | ALLOW_BUSY, Keys::None, kill),
    command!("script|load", 3, NOSCRIPT | STALE, Keys::None, load),
];

const NO_SCRIPT: Error = Error::fixed("NOSCRIPT No matching script. Please use EVAL.");

type Words<'a> = &'a [&'a [u8]];

async fn eval(call: &mut Call<'_>) -> Result<()> {
    let (keys, values) = keys_and_values(call.args)?;
    match remember(call, call.args[1], Tenure::Evaluated).await? {
        Some(script) => script::run(call, &script, keys, values).await,
        None => Ok(()),
    }
}

async fn evalsha(call: &mut Call<'_>) -> Result<()> {
    let sha = Sha::parse(call.args[1]).ok_or(NO_SCRIPT)?;
    let (keys, values) = keys_and_values(call.args)?;
    let script = call.service.scripts.cache.get(&sha).ok_or(NO_SCRIPT)?;
    script::run(call, &script, keys, values).await
}

fn keys_and_values(args: Words<'_>) -> Result<(Words<'_>, Words<'_>)> {
    let count = usize::try_from(integer(args[2])?);
    let count = count.or(Err(Error::fixed("ERR Number of keys can't be negative")))?;
    let too_many = Error::fixed("ERR Number of keys can't be greater than number of args");
    args[3..].split_at_checked(count).ok_or(too_many)
}

/// Caches a script. Returns `None`, having replied with the error, if it does not compile.
async fn remember(call: &mut Call<'_>, text: &[u8], tenure: Tenure) -> Result<Option<Arc<Script>>> {
    let (cache, sha) = (&call.service.scripts.cache, Script::name(text)?);
    let script = match cache.get(&sha) {
        Some(script) if tenure == Tenure::Evaluated => return Ok(Some(script)),
        Some(script) => script,
        None => Arc::new(Script::new(sha, text)?),
    };
    if !script::check(call, &script).await? {
        return Ok(None);
    }
    cache.insert(&script, tenure)?;
    call.service.pubsub.bus.tell_script(&script, tenure);
    call.client.news = News::Change;
    Ok(Some(script))
}

async fn load(call: &mut Call<'_>) -> Result<()> {
    if let Some(script) = remember(call, call.args[2], Tenure::Loaded).await? {
        call.reply.bulk(script.sha.as_bytes());
    }
    Ok(())
}

async fn exists(call: &mut Call<'_>) -> Result<()> {
    let (cache, names) = (&call.service.scripts.cache, &call.args[2..]);
    call.reply.array(names.len() as u64);
    for name in names {
        call.reply.flag(Sha::parse(name).is_some_and(|sha| cache.contains(&sha)));
    }
    Ok(())
}

async fn flush(call: &mut Call<'_>) -> Result<()> {
    match call.args[2..] {
        [] => {}
        [mode] if is(mode, "SYNC") || is(mode, "ASYNC") => {}
        _ => return Err(Error::fixed("ERR SCRIPT FLUSH only support SYNC|ASYNC option")),
    }
    call.service.scripts.cache.clear();
    call.service.pubsub.bus.tell_scripts_flushed();
    call.client.news = News::Change;
    call.reply.ok();
    Ok(())
}

async fn kill(call: &mut Call<'_>) -> Result<()> {
    if !call.service.scripts.kill() {
        return Err(Error::fixed("NOTBUSY No scripts in execution right now."));
    }
    call.reply.ok();
    Ok(())
}

async fn help(call: &mut Call<'_>) -> Result<()> {
    help::reply(
        call,
        &[
            "EXISTS <sha1> [<sha1> ...]",
            "    Say which of these scripts are cached.",
            "FLUSH [ASYNC|SYNC]",
            "    Forget every cached script.",
            "KILL",
            "    Stop the scripts that are past busy-reply-threshold, and drop their writes.",
            "LOAD <script>",
            "    Cache a script for EVALSHA, without running it.",
        ],
    )
}
