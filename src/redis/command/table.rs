//! The one list of commands, behind dispatch, COMMAND, the statistics and the manual.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::{Call, Command, Flags, Keys, command};
use crate::redis::{Error, Result};

/// Each family, after the group that Redis puts its commands in.
const FAMILIES: &[(&str, &[Command])] = &[
    ("string", super::string::COMMANDS),
    ("bitmap", super::bitmap::COMMANDS),
    ("generic", super::key::COMMANDS),
    ("generic", super::sort::COMMANDS),
    ("server", super::key::SERVER_COMMANDS),
    ("connection", super::connection::COMMANDS),
    ("scripting", super::scripting::COMMANDS),
    ("list", super::list::COMMANDS),
    ("hash", super::hash::COMMANDS),
    ("set", super::set::COMMANDS),
    ("sorted-set", super::sorted_set::COMMANDS),
    ("transactions", crate::redis::executor::multi::COMMANDS),
    ("connection", super::client::COMMANDS),
    ("server", super::config::COMMANDS),
    ("server", super::info::COMMANDS),
    ("server", super::introspection::COMMANDS),
    ("server", super::server::COMMANDS),
    ("server", super::roles::COMMANDS),
    ("cluster", super::cluster::COMMANDS),
    ("sentinel", super::sentinel::COMMANDS),
    ("pubsub", super::pubsub::COMMANDS),
];

/// Longer than any name, with its subcommand.
const NAME_BYTES: usize = 40;

static TABLE: LazyLock<Table> = LazyLock::new(Table::new);

struct Table {
    commands: Vec<Command>,
    by_name: HashMap<&'static [u8], Entry>,
}

#[derive(Clone, Copy)]
struct Entry {
    number: u16,
    has_subcommands: bool,
}

/// A request whose command is known and has a fitting number of arguments.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub command: &'static Command,
    pub args: &'a [&'a [u8]],
}

impl Table {
    fn new() -> Self {
        let mut commands = Vec::new();
        for &(group, family) in FAMILIES {
            for command in family {
                if let Some((name, _)) = command.name.split_once('|')
                    && !commands.iter().any(|known: &Command| known.name == name)
                {
                    commands.push(Command { name, group, ..CONTAINER });
                }
                commands.push(Command { group, ..*command });
            }
        }
        commands.sort_by_key(|command| command.name);
        (0..).zip(&mut commands).for_each(|(number, command)| command.number = number);
        let entry = |command: &Command| {
            let has_subcommands = commands.iter().any(|other| other.is_subcommand_of(command));
            (command.name.as_bytes(), Entry { number: command.number, has_subcommands })
        };
        Self { by_name: commands.iter().map(entry).collect(), commands }
    }

    /// Looks up `parts`, joined by `|`, in any letter case.
    fn find(&self, parts: &[&[u8]]) -> Option<(&Command, bool)> {
        let (mut name, mut start) = ([b'|'; NAME_BYTES], 0);
        for part in parts {
            let place = name.get_mut(start..start + part.len())?;
            place.iter_mut().zip(*part).for_each(|(to, from)| *to = from.to_ascii_lowercase());
            start += part.len() + 1;
        }
        let entry = self.by_name.get(name.get(..start.checked_sub(1)?)?)?;
        Some((&self.commands[usize::from(entry.number)], entry.has_subcommands))
    }
}

/// Stands for a name that only has subcommands.
const CONTAINER: Command = command!("", -2, NONE, Keys::None, needs_subcommand);

async fn needs_subcommand(call: &mut Call<'_>) -> Result<()> {
    Err(Error::arity(call.command.name))
}

impl Command {
    pub fn is_subcommand(&self) -> bool {
        self.name.contains('|')
    }

    pub fn is_subcommand_of(&self, parent: &Self) -> bool {
        self.name.split_once('|').is_some_and(|(name, _)| name == parent.name)
    }

    /// Whether it reads or writes keys, be they among its arguments or not.
    pub fn uses_keys(&self) -> bool {
        self.has(Flags::READONLY | Flags::WRITE | Flags::SCRIPT | Flags::BLIND)
    }

    pub fn has(&self, flags: Flags) -> bool {
        self.flags.intersects(flags)
    }
}

/// Every command and subcommand, in order of name and of [`Command::number`].
pub fn all() -> &'static [Command] {
    &TABLE.commands
}

/// The command with this name, such as `GET` or `client|list`.
pub fn named(name: &[u8]) -> Option<&'static Command> {
    TABLE.find(&[name]).map(|(command, _)| command)
}

/// The command or subcommand that a request names, whatever its other arguments.
pub fn identify(args: &[&[u8]]) -> Result<&'static Command> {
    let table = &*TABLE;
    let found = args.get(..1).and_then(|name| table.find(name));
    match (found, args) {
        (Some((parent, true)), [_, subcommand, ..]) => {
            table.find(&args[..2]).map(|(command, _)| command).ok_or_else(|| {
                let advice = format!("'. Try {} HELP.", parent.name.to_uppercase());
                Error::quoting("ERR unknown subcommand '", subcommand, &advice)
            })
        }
        (Some((command, _)), [name, ..]) if !name.contains(&b'|') => Ok(command),
        _ => Err(Error::unknown_command(args)),
    }
}

pub fn resolve<'a>(args: &'a [&'a [u8]]) -> Result<Request<'a>> {
    let command = identify(args)?;
    if !command.accepts(args.len()) {
        return Err(Error::arity(command.name));
    }
    Ok(Request { command, args })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn rows() -> String {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for command in all().iter().filter(|command| !command.is_subcommand()) {
            let subcommands = all().iter().filter(|it| it.is_subcommand_of(command));
            let subcommands: Vec<_> =
                subcommands.map(|it| &it.name[command.name.len() + 1..]).collect();
            let list = format!(" ({})", subcommands.join(", "));
            let entry = [command.name, if subcommands.is_empty() { "" } else { &list }].concat();
            groups.entry(command.group).or_default().push(entry.to_uppercase());
        }
        groups
            .iter()
            .map(|(group, names)| format!("| {group} | {} |\n", names.join(", ")))
            .collect()
    }

    #[test]
    fn the_manual_lists_exactly_these_commands() {
        let table = format!("| Group | Commands |\n|---|---|\n{}\n", rows());
        let manual = include_str!("../../../docs/redis.md");
        assert!(manual.contains(&table), "docs/redis.md should have:\n{table}");
    }

    #[test]
    fn each_command_is_found_by_its_name_in_any_case() {
        for command in all() {
            let name = command.name.to_uppercase();
            let words: Vec<_> = name.split('|').map(str::as_bytes).collect();
            assert_eq!(identify(&words).map(|found| found.number), Ok(command.number), "{name}");
        }
    }
}
