//! One command, in the forms that COMMAND INFO and COMMAND DOCS give.

use crate::redis::Reply;
use crate::redis::command::{Command, Flags, Keys, table};

/// Those that Redis does not report.
const HIDDEN: Flags = Flags::MAY_REPLICATE.union(Flags::BLIND).union(Flags::SCRIPT);

/// Where a run of keys starts and how it ends.
enum KeySpecification {
    Range { first: usize, last: isize, step: usize },
    Counted { at: usize },
    Unknown,
}

const FIRST_ARGUMENT: KeySpecification = KeySpecification::Range { first: 1, last: 1, step: 1 };

pub fn describe(reply: &mut Reply<'_>, command: &Command) {
    let specifications = key_specifications(command.keys);
    let mut flags: Vec<_> =
        (command.flags - HIDDEN).iter_names().map(|(name, _)| name.to_lowercase()).collect();
    if matches!(command.keys, Keys::Counted { .. } | Keys::Sort) {
        flags.push("movablekeys".into());
    }
    reply.array(10);
    reply.bulk(command.name.as_bytes());
    reply.integer(command.arity);
    statuses(reply, &flags);
    let (first, last, step) = match specifications.first() {
        Some(&KeySpecification::Range { first, last, step }) => (first, last, step),
        _ => (0, 0, 0),
    };
    reply.integer(first);
    reply.integer(last);
    reply.integer(step);
    statuses(reply, &categories(command).iter().map(|it| format!("@{it}")).collect::<Vec<_>>());
    // Its tips for proxies.
    reply.set(0);
    reply.set(specifications.len() as u64);
    specifications.iter().for_each(|specification| specification.write(reply, command));
    reply.array(subcommands(command).count() as u64);
    subcommands(command).for_each(|subcommand| describe(reply, subcommand));
}

/// Writes a name and its entry in the map.
pub fn document(reply: &mut Reply<'_>, command: &Command) {
    let count = subcommands(command).count() as u64;
    reply.bulk(command.name.as_bytes());
    reply.map(3 + count.min(1));
    // redis-cli prints the summary and arguments without looking whether there are any.
    reply.words(&["summary", "See Redis's documentation.", "group", command.group, "arguments"]);
    reply.array(0);
    if count > 0 {
        reply.bulk(b"subcommands");
        reply.map(count);
        subcommands(command).for_each(|subcommand| document(reply, subcommand));
    }
}

/// Its ACL categories, without the `@`.
pub fn categories(command: &Command) -> Vec<&'static str> {
    let by_flag = [
        (Flags::READONLY, "read"),
        (Flags::WRITE, "write"),
        (Flags::ADMIN, "admin"),
        (Flags::ADMIN, "dangerous"),
        (Flags::BLOCKING, "blocking"),
    ];
    let by_group = match command.group {
        "server" => None,
        "generic" => Some("keyspace"),
        "sorted-set" => Some("sortedset"),
        "transactions" => Some("transaction"),
        group => Some(group),
    };
    let by_flag = by_flag.into_iter().filter(|(flag, _)| command.has(*flag)).map(|(_, name)| name);
    by_flag
        .chain(by_group)
        .chain([if command.has(Flags::FAST) { "fast" } else { "slow" }])
        .collect()
}

/// The most that the command may do to any of its keys.
pub fn key_flags(reply: &mut Reply<'_>, command: &Command) {
    let only_reads = command.has(Flags::READONLY) || !command.has(Flags::WRITE | Flags::SCRIPT);
    statuses::<&str>(
        reply,
        if only_reads { &["RO", "access"] } else { &["RW", "access", "update"] },
    );
}

fn subcommands(parent: &Command) -> impl Iterator<Item = &'static Command> {
    table::all().iter().filter(|command| command.is_subcommand_of(parent))
}

fn statuses<T: AsRef<str>>(reply: &mut Reply<'_>, words: &[T]) {
    reply.set(words.len() as u64);
    words.iter().for_each(|word| reply.simple(word.as_ref()));
}

fn key_specifications(keys: Keys) -> Vec<KeySpecification> {
    match keys {
        Keys::None => Vec::new(),
        Keys::Range { first, last, step } => vec![KeySpecification::Range { first, last, step }],
        Keys::Counted { at, has_destination } => {
            let destination = has_destination.then_some(FIRST_ARGUMENT);
            destination.into_iter().chain([KeySpecification::Counted { at }]).collect()
        }
        Keys::Sort => vec![FIRST_ARGUMENT, KeySpecification::Unknown],
    }
}

impl KeySpecification {
    fn write(&self, reply: &mut Reply<'_>, command: &Command) {
        reply.map(3);
        reply.bulk(b"flags");
        key_flags(reply, command);
        let mut part = |name, kind, fields: &[(&str, isize)]| {
            reply.words(&[name]);
            reply.map(2);
            reply.words(&["type", kind, "spec"]);
            reply.map(fields.len() as u64);
            for &(field, value) in fields {
                reply.words(&[field]);
                reply.integer(value);
            }
        };
        match *self {
            Self::Range { first, last, step } => {
                let (first, step) = (first as isize, step as isize);
                let last = if last < 0 { last } else { last - first };
                part("begin_search", "index", &[("index", first)]);
                part("find_keys", "range", &[("lastkey", last), ("keystep", step), ("limit", 0)]);
            }
            Self::Counted { at } => {
                part("begin_search", "index", &[("index", at as isize)]);
                part("find_keys", "keynum", &[("keynumidx", 0), ("firstkey", 1), ("keystep", 1)]);
            }
            Self::Unknown => {
                part("begin_search", "unknown", &[]);
                part("find_keys", "unknown", &[]);
            }
        }
    }
}
