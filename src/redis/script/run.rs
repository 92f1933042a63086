//! A script's run as seen from its transaction: resume it, see why it paused, and do that.

use corosensei::CoroutineResult;
use smallvec::SmallVec;

use super::busy::Stopwatch;
use super::pool::Lease;
use super::source::Declared;
use super::vm::{Lua, Pause};
use super::{Locals, Script, entry};
use crate::redis::command::{Call, Flags, Request, table};
use crate::redis::{Abort, Error, Reply, Result};

const OUT_OF_MEMORY: &str = "OOM Script killed for lack of memory (see script-memory-limit)";

/// Returns false, having replied with the error, if the script does not compile.
pub async fn check(call: &mut Call<'_>, script: &Script) -> Result<bool> {
    let mut lease = Lease::take().await?;
    let compiles = drive(call, &mut lease, false, |lua| entry::check(lua, script)).await?;
    if !compiles {
        call.reply.extend(&lease.vm().locals().reply.borrow());
    }
    Ok(compiles)
}

/// Runs a script and replies with its result or its error. Its writes stand in both cases.
pub async fn run(
    call: &mut Call<'_>,
    script: &Script,
    keys: &[&[u8]],
    values: &[&[u8]],
) -> Result<()> {
    let may_write = match (script.declared, call.command.has(Flags::READONLY)) {
        (Declared::Writes, true) => {
            return Err(Error::fixed(
                "ERR Can not execute a script with write flag using *_ro command.",
            ));
        }
        (declared, is_read_only) => !is_read_only && declared != Declared::NoWrites,
    };
    let mut lease = Lease::take().await?;
    let (db, protocol) = (call.client.db, call.reply.protocol());
    let work = |lua: &mut Lua| entry::run(lua, script, keys, values, protocol);
    let outcome = drive(call, &mut lease, may_write, work).await;
    call.client.db = db;
    outcome?;
    call.reply.extend(&lease.vm().locals().reply.borrow());
    call.reply.check_size()
}

/// Any error ends the task, whatever the script does to catch it.
async fn drive<T>(
    call: &mut Call<'_>,
    lease: &mut Lease,
    may_write: bool,
    work: impl FnOnce(&mut Lua) -> T,
) -> Result<T> {
    let mut stopwatch = Stopwatch::start(call.service);
    let mut task = lease.vm().start(call.service.settings.script_memory_limit(), work);
    loop {
        match task.resume() {
            CoroutineResult::Return(outcome) => return Ok(outcome),
            CoroutineResult::Yield(Pause::Request) => {
                let words: SmallVec<[&[u8]; 8]> = task.request();
                let served = serve(call, &words, may_write, task.locals()).await;
                drop(words);
                if let Err(abort) = served {
                    task.cancel();
                    return Err(abort);
                }
            }
            CoroutineResult::Yield(Pause::GiveWay) => {
                call.keyspace.give_way().await;
                stopwatch.check()?;
            }
            CoroutineResult::Yield(Pause::OutOfMemory) => {
                return Err(Abort::Refused(OUT_OF_MEMORY.into()).into());
            }
        }
    }
}

/// Runs one of the script's commands, and leaves the reply in its locals.
async fn serve(
    call: &mut Call<'_>,
    words: &[&[u8]],
    may_write: bool,
    locals: &Locals,
) -> Result<()> {
    let (mut output, protocol) = (locals.reply.take(), locals.protocol.get());
    output.clear();
    match admit(words, may_write) {
        Ok(request) => call.run_nested(request, protocol, &mut output).await?,
        Err(refusal) => Reply::new(&mut output, protocol).error(refusal.as_bytes()),
    }
    locals.reply.replace(output);
    Ok(())
}

fn admit<'a>(
    args: &'a [&'a [u8]],
    may_write: bool,
) -> std::result::Result<Request<'a>, &'static str> {
    let command = table::identify(args).or(Err("ERR Unknown Redis command called from script"))?;
    if !command.accepts(args.len()) {
        Err("ERR Wrong number of args calling Redis command from script")
    } else if command.has(Flags::NOSCRIPT) {
        Err("ERR This Redis command is not allowed from script")
    } else if !may_write && command.has(Flags::WRITE | Flags::MAY_REPLICATE) {
        Err("ERR Write commands are not allowed from read-only scripts.")
    } else {
        Ok(Request { command, args })
    }
}
