//! COMMAND, from which clients learn the table.

mod description;

use super::arguments::is;
use super::{Call, Command, Flags, Keys, command, help, table};
use crate::redis::{Error, Result, glob};
use description::{categories, describe, document, key_flags};

pub const COMMANDS: &[Command] = &[
    command!("command", -1, LOADING | STALE, Keys::None, info),
    command!("command|info", -2, LOADING | STALE, Keys::None, info),
    command!("command|count", 2, LOADING | STALE, Keys::None, count),
    command!("command|list", -2, LOADING | STALE, Keys::None, list),
    command!("command|docs", -2, LOADING | STALE, Keys::None, docs),
    command!("command|getkeys", -3, LOADING | STALE, Keys::None, keys),
    command!("command|getkeysandflags", -3, LOADING | STALE, Keys::None, keys_and_flags),
    command!("command|help", 2, LOADING | STALE, Keys::None, usage),
];

fn top_level() -> impl Iterator<Item = &'static Command> {
    table::all().iter().filter(|command| !command.is_subcommand())
}

/// The commands that a request names, or all of them if it names none.
fn chosen(call: &Call<'_>) -> Vec<Option<&'static Command>> {
    match call.args.get(2..) {
        None | Some([]) => top_level().map(Some).collect(),
        Some(names) => names.iter().map(|name| table::named(name)).collect(),
    }
}

async fn info(call: &mut Call<'_>) -> Result<()> {
    let commands = chosen(call);
    call.reply.array(commands.len() as u64);
    for command in commands {
        match command {
            Some(command) => describe(&mut call.reply, command),
            None => call.reply.null(),
        }
        call.reply.check_size()?;
    }
    Ok(())
}

async fn docs(call: &mut Call<'_>) -> Result<()> {
    let commands = chosen(call);
    call.reply.map(commands.iter().flatten().count() as u64);
    for command in commands.into_iter().flatten() {
        document(&mut call.reply, command);
        call.reply.check_size()?;
    }
    Ok(())
}

async fn count(call: &mut Call<'_>) -> Result<()> {
    call.reply.integer(top_level().count());
    Ok(())
}

async fn list(call: &mut Call<'_>) -> Result<()> {
    let mut commands: Vec<_> = table::all().iter().collect();
    match call.args[2..] {
        [] => {}
        [word, by, value] if is(word, "FILTERBY") => {
            let value = value.to_ascii_lowercase();
            match by.to_ascii_uppercase().as_slice() {
                b"PATTERN" => commands.retain(|it| glob::matches(&value, it.name.as_bytes())),
                b"ACLCAT" => {
                    commands.retain(|it| categories(it).iter().any(|name| is(&value, name)))
                }
                b"MODULE" => commands.clear(),
                _ => return Err(Error::SYNTAX),
            }
        }
        _ => return Err(Error::SYNTAX),
    }
    call.reply.array(commands.len() as u64);
    commands.iter().for_each(|command| call.reply.bulk(command.name.as_bytes()));
    Ok(())
}

async fn keys(call: &mut Call<'_>) -> Result<()> {
    let (_, keys) = find_keys(&call.args[2..])?;
    call.reply.array(keys.len() as u64);
    keys.iter().for_each(|key| call.reply.bulk(key));
    Ok(())
}

async fn keys_and_flags(call: &mut Call<'_>) -> Result<()> {
    let (command, keys) = find_keys(&call.args[2..])?;
    call.reply.array(keys.len() as u64);
    for key in keys {
        call.reply.array(2);
        call.reply.bulk(key);
        key_flags(&mut call.reply, command);
    }
    Ok(())
}

fn find_keys<'a>(args: &[&'a [u8]]) -> Result<(&'static Command, Vec<&'a [u8]>)> {
    let command = table::identify(args).or(Err(Error::fixed("ERR Invalid command specified")))?;
    let keys: Vec<_> = command.keys(args).collect();
    let problem = if command.keys == Keys::None || command.has(Flags::PUBSUB) {
        "ERR The command has no key arguments"
    } else if !command.accepts(args.len()) {
        "ERR Invalid number of arguments specified for command"
    } else if keys.is_empty() && !command.has(Flags::SCRIPT) {
        "ERR Invalid arguments specified for command"
    } else {
        return Ok((command, keys));
    };
    Err(Error::fixed(problem))
}

async fn usage(call: &mut Call<'_>) -> Result<()> {
    help::reply(
        call,
        &[
            "COUNT",
            "LIST [FILTERBY (PATTERN|ACLCAT|MODULE) <value>]",
            "INFO [<name> ...]",
            "DOCS [<name> ...]",
            "GETKEYS <command> [<argument> ...]",
            "GETKEYSANDFLAGS <command> [<argument> ...]",
        ],
    )
}
