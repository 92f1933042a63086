//! Commands that read and write single bits and small integers.

use super::slot::{Overflow, Slot};
use crate::redis::command::Call;
use crate::redis::command::arguments::{self, is};
use crate::redis::command::key::counted;
use crate::redis::command::string::check_length;
use crate::redis::notify::Class;
use crate::redis::value::Text;
use crate::redis::{Error, Result};

struct Operation {
    slot: Slot,
    action: Action,
    overflow: Overflow,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Get,
    Set(i128),
    Add(i128),
}

pub async fn getbit(call: &mut Call<'_>) -> Result<()> {
    let slot = Slot::bit(call.args[2])?;
    run(call, &[Operation { slot, action: Action::Get, overflow: Overflow::Wrap }]).await
}

pub async fn setbit(call: &mut Call<'_>) -> Result<()> {
    let slot = Slot::bit(call.args[2])?;
    let action = match call.args[3] {
        b"0" => Action::Set(0),
        b"1" => Action::Set(1),
        _ => return Err(Error::fixed("ERR bit is not an integer or out of range")),
    };
    run(call, &[Operation { slot, action, overflow: Overflow::Wrap }]).await
}

pub async fn bitfield(call: &mut Call<'_>) -> Result<()> {
    let operations = parse(&call.args[2..])?;
    call.reply.array(operations.len() as u64);
    run(call, &operations).await
}

pub async fn bitfield_ro(call: &mut Call<'_>) -> Result<()> {
    let operations = parse(&call.args[2..])?;
    if written_length(&operations).is_some() {
        return Err(Error::fixed("ERR BITFIELD_RO only supports the GET subcommand"));
    }
    call.reply.array(operations.len() as u64);
    run(call, &operations).await
}

fn parse(mut arguments: &[&[u8]]) -> Result<Vec<Operation>> {
    let mut operations = Vec::new();
    let mut overflow = Overflow::Wrap;
    loop {
        let (slot, action, rest) = match arguments {
            [] => return Ok(operations),
            [word, name, rest @ ..] if is(word, "OVERFLOW") => {
                (overflow, arguments) = (parse_overflow(name)?, rest);
                continue;
            }
            [word, kind, offset, rest @ ..] if is(word, "GET") => {
                (Slot::parse(kind, offset)?, Action::Get, rest)
            }
            [word, kind, offset, value, rest @ ..] if is(word, "SET") => {
                let (slot, value) = (Slot::parse(kind, offset)?, arguments::integer(value)?);
                // For an unsigned slot, a negative value counts as too large.
                let value =
                    if slot.is_signed { value.into() } else { value.cast_unsigned().into() };
                (slot, Action::Set(value), rest)
            }
            [word, kind, offset, increment, rest @ ..] if is(word, "INCRBY") => (
                Slot::parse(kind, offset)?,
                Action::Add(arguments::integer(increment)?.into()),
                rest,
            ),
            _ => return Err(Error::SYNTAX),
        };
        operations.push(Operation { slot, action, overflow });
        arguments = rest;
    }
}

fn parse_overflow(word: &[u8]) -> Result<Overflow> {
    [("WRAP", Overflow::Wrap), ("SAT", Overflow::Saturate), ("FAIL", Overflow::Fail)]
        .into_iter()
        .find_map(|(name, overflow)| is(word, name).then_some(overflow))
        .ok_or(Error::fixed("ERR Invalid OVERFLOW type specified"))
}

/// How long the string must be for the operations that write, if there are any.
fn written_length(operations: &[Operation]) -> Option<u64> {
    let writes = operations.iter().filter(|operation| operation.action != Action::Get);
    writes.map(|operation| operation.slot.bytes().end).max()
}

/// Gives one reply for each operation.
async fn run(call: &mut Call<'_>, operations: &[Operation]) -> Result<()> {
    let (db, key) = (call.db(), call.args[1]);
    let Some(length) = written_length(operations) else {
        let text = counted(call, db.get::<Text>(key)).await?;
        for Operation { slot, .. } in operations {
            call.reply.integer(slot.value(slot.load(text.as_ref()).await?));
        }
        return Ok(());
    };
    check_length(length)?;
    let text = db.get_or_create::<Text>(key).await?;
    // The string grows even for a write that then fails.
    let has_grown = text.len() < length;
    if has_grown {
        text.write(length - 1, &[0]).await?;
    }
    let mut has_changed = false;
    for &Operation { slot, action, overflow } in operations {
        let window = slot.load(Some(&text)).await?;
        let old = slot.value(window);
        let new = match action {
            Action::Get => Some(old),
            Action::Set(value) => slot.fit(value, overflow),
            Action::Add(increment) => slot.fit(i128::from(old) + increment, overflow),
        };
        let Some(new) = new else {
            call.reply.null();
            continue;
        };
        if new != old {
            slot.store(&text, window, new).await?;
        }
        has_changed |= new != old || (has_grown && action != Action::Get);
        call.reply.integer(if matches!(action, Action::Add(_)) { new } else { old });
    }
    if has_changed {
        db.notify(Class::STRING, "setbit", key);
    }
    Ok(())
}
