//! The `redis` table.

use tracing::{debug, info, warn};

use super::{register, register_texts};
use crate::redis::command::table;
use crate::redis::script::vm::{Lua, Raised, Result, Table, Value, truncate};
use crate::redis::script::{Sha, from_reply};
use crate::redis::{Protocol, VERSION, number};

const NUMBERS: [(&str, i32); 10] = [
    ("LOG_DEBUG", 0),
    ("LOG_VERBOSE", 1),
    ("LOG_NOTICE", 2),
    ("LOG_WARNING", 3),
    ("REPL_NONE", 0),
    ("REPL_AOF", 1),
    ("REPL_SLAVE", 2),
    ("REPL_REPLICA", 2),
    ("REPL_ALL", 3),
    ("REDIS_VERSION_NUM", 0x07_04_00),
];

const MAX_LOG_BYTES: usize = 1024;
const HASHED_PIECE_BYTES: usize = 16 << 10;
/// One string may be given many times over, so the heap's limit does not bound a command.
const MAX_COMMAND_BYTES: usize = 1 << 30;
const BAD_ARGUMENTS: &str = "ERR wrong number or type of arguments";

pub fn open(lua: &mut Lua, library: Table) {
    register(
        lua,
        library,
        &[
            ("call", |lua| call(lua, true)),
            ("pcall", |lua| call(lua, false)),
            ("error_reply", error_reply),
            ("status_reply", status_reply),
            ("sha1hex", sha1hex),
            ("log", log),
            ("setresp", setresp),
            ("set_repl", set_repl),
            ("acl_check_cmd", acl_check_cmd),
            ("replicate_commands", |lua| lua.give(&[true.into()])),
            // As in Redis outside its debugger.
            ("breakpoint", |lua| lua.give(&[false.into()])),
            ("debug", |_| Ok(0)),
        ],
    );
    register_texts(lua, library, &[("REDIS_VERSION", VERSION)]);
    for (name, number) in NUMBERS {
        lua.set_field(library, name, number);
    }
}

fn refuse(lua: &mut Lua, message: &str) -> Raised {
    let error = from_reply::error(lua, message.as_bytes());
    lua.raise(error)
}

fn call(lua: &mut Lua, raises: bool) -> Result<usize> {
    let (reply, is_error) = match spell_command(lua) {
        Ok(()) => {
            lua.request_arguments()?;
            let reply = lua.locals().reply.borrow();
            (from_reply::convert(lua, &mut &reply[..]), reply.starts_with(b"-"))
        }
        Err(problem) => (from_reply::error(lua, problem.as_bytes()), true),
    };
    if is_error && raises { Err(lua.raise(reply)) } else { lua.give(&[reply]) }
}

/// Makes every argument a string. Lua's own spelling of a number would lose digits.
fn spell_command(lua: &mut Lua) -> std::result::Result<(), &'static str> {
    if lua.argument_count() == 0 {
        return Err("ERR Please specify at least one argument for this redis lib call");
    }
    let mut bytes = 0;
    for position in 1..=lua.argument_count() {
        match lua.argument(position) {
            Value::Text(text) => bytes += text.bytes().len(),
            Value::Number(number) => {
                let mut spelling = lua.locals().reply.borrow_mut();
                spelling.clear();
                // Adding zero drops the sign of a negative one.
                number::write_double(&mut spelling, number + 0.0);
                lua.spell_argument(position, &spelling);
            }
            _ => return Err("ERR Lua redis lib command arguments must be strings or integers"),
        }
    }
    if bytes > MAX_COMMAND_BYTES { Err("ERR the command is larger than 1 GiB") } else { Ok(()) }
}

fn error_reply(lua: &mut Lua) -> Result<usize> {
    let message = match (lua.argument(1), lua.argument_count()) {
        (Value::Text(message), 1) => message.until_zero(),
        _ => BAD_ARGUMENTS.as_bytes(),
    };
    let error = from_reply::error(lua, message.strip_prefix(b"-").unwrap_or(message));
    lua.give(&[error])
}

fn status_reply(lua: &mut Lua) -> Result<usize> {
    let reply = match (lua.argument(1), lua.argument_count()) {
        (status @ Value::Text(_), 1) => from_reply::wrap(lua, "ok", status),
        _ => from_reply::error(lua, BAD_ARGUMENTS.as_bytes()),
    };
    lua.give(&[reply])
}

fn sha1hex(lua: &mut Lua) -> Result<usize> {
    if lua.argument_count() != 1 {
        return Err(refuse(lua, "ERR wrong number of arguments"));
    }
    let text = lua.coerce_to_text(lua.argument(1));
    let pieces = text.map_or(&[][..], |text| text.bytes()).chunks(HASHED_PIECE_BYTES);
    let sha = Sha::of(pieces.inspect(|piece| lua.meter().spend(piece.len())));
    lua.give_text(sha.as_bytes())
}

fn log(lua: &mut Lua) -> Result<usize> {
    if lua.argument_count() < 2 {
        return Err(refuse(lua, "ERR redis.log() requires two arguments or more."));
    }
    let Some(level) = lua.coerce_to_number(lua.argument(1)) else {
        return Err(refuse(lua, "ERR First argument must be a number (log level)."));
    };
    let mut line = lua.buffer();
    for position in 2..=lua.argument_count() {
        lua.scope(|lua| {
            if let Some(word) = lua.coerce_to_text(lua.argument(position)) {
                line.extend(if position == 2 { b"" } else { b" " });
                line.extend(&word.bytes()[..word.bytes().len().min(MAX_LOG_BYTES)]);
            }
        });
    }
    let line = line[..line.len().min(MAX_LOG_BYTES)].escape_ascii();
    match truncate(level) {
        0 | 1 => debug!(%line, "a script logged"),
        2 => info!(%line, "a script logged"),
        3 => warn!(%line, "a script logged"),
        _ => return Err(refuse(lua, "ERR Invalid log level.")),
    }
    Ok(0)
}

/// The only argument, which counts as 0 if it is not a number.
fn only_number(lua: &mut Lua, otherwise: &str) -> Result<i64> {
    match lua.argument_count() {
        1 => Ok(lua.coerce_to_number(lua.argument(1)).map_or(0, truncate)),
        _ => Err(refuse(lua, otherwise)),
    }
}

fn setresp(lua: &mut Lua) -> Result<usize> {
    let protocol = match only_number(lua, "ERR redis.setresp() requires one argument.")? {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => return Err(refuse(lua, "ERR RESP version must be 2 or 3.")),
    };
    lua.locals().protocol.set(protocol);
    Ok(0)
}

/// Checks its argument and no more: a script's writes are always stored together.
fn set_repl(lua: &mut Lua) -> Result<usize> {
    const INVALID: &str =
        "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.";
    match only_number(lua, "ERR redis.set_repl() requires one argument.")? {
        0..=3 => Ok(0),
        _ => Err(refuse(lua, INVALID)),
    }
}

/// The only user may run every command that exists.
fn acl_check_cmd(lua: &mut Lua) -> Result<usize> {
    spell_command(lua).map_err(|problem| refuse(lua, problem))?;
    let names = [1, 2].map(|position| lua.argument(position).as_bytes().unwrap_or_default());
    let exists = table::identify(&names[..lua.argument_count().min(2)]).is_ok();
    match exists {
        true => lua.give(&[true.into()]),
        false => Err(refuse(lua, "ERR Invalid command passed to redis.acl_check_cmd()")),
    }
}
