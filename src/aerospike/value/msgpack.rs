//! Checks lists and maps, which are MessagePack with two additions by Aerospike: a string or
//! binary item starts with its particle type, and an extension item in first place holds the
//! collection's flags in its type byte.

use bytes::Buf;
use rmp::Marker;
use smallvec::SmallVec;

use crate::aerospike::wire::particle;

/// Clients decode by recursion, so a value nested without bound would overflow a reader's stack.
pub const MAX_DEPTH: usize = 256;

/// The flag that says a map's keys are in order.
const KEY_ORDERED: u8 = 1;
/// The extension type of "wildcard" and "infinity", which only make sense in a comparison.
const COMPARISON_ONLY: u8 = 0xff;

pub fn is_list(data: &[u8]) -> bool {
    matches!(take_item(&mut &*data), Some(Item::List { .. })) && walk(data).is_some()
}

pub fn is_map(data: &[u8]) -> bool {
    matches!(take_item(&mut &*data), Some(Item::Map { .. })) && walk(data).is_some()
}

/// One item, without the items that it contains.
enum Item<'a> {
    Key(Key<'a>),
    List { length: u64 },
    Map { length: u64 },
    Extension { kind: u8 },
    Other,
}

/// A value that can be a map's key, in Aerospike's order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    Integer(i128),
    Text(&'a [u8]),
    Blob(&'a [u8]),
}

/// A list or map whose items have not all been seen.
struct Open {
    items: u64,
    seen: u64,
    is_map: bool,
    key_ordered: bool,
    /// Where this map's keys start among those of every open map.
    first_key: usize,
}

/// Succeeds if `input` is exactly one valid item.
fn walk(mut input: &[u8]) -> Option<()> {
    let mut open = SmallVec::<[Open; 8]>::new();
    let mut keys = SmallVec::<[Key; 16]>::new();
    loop {
        let item = take_item(&mut input)?;
        let opened = match item {
            Item::List { length } => Some((length, false)),
            Item::Map { length } => Some((2 * length, true)),
            _ => None,
        };
        if let Some(parent) = open.last_mut() {
            let is_key = parent.is_map && parent.seen.is_multiple_of(2);
            match item {
                Item::Extension { kind: COMPARISON_ONLY } => return None,
                Item::Extension { kind } if parent.seen == 0 => {
                    parent.key_ordered = kind & KEY_ORDERED != 0;
                }
                Item::Key(key) if is_key => keys.push(key),
                _ if is_key => return None,
                _ => {}
            }
            parent.seen += 1;
        }
        if let Some((items, is_map)) = opened {
            if open.len() == MAX_DEPTH {
                return None;
            }
            open.push(Open { items, seen: 0, is_map, key_ordered: false, first_key: keys.len() });
        }
        while let Some(closed) = open.last().filter(|last| last.seen == last.items) {
            let own_keys = &mut keys[closed.first_key..];
            if !closed.key_ordered {
                own_keys.sort_unstable();
            }
            if !own_keys.is_sorted_by(|a, b| a < b) {
                return None;
            }
            keys.truncate(closed.first_key);
            open.pop();
        }
        if open.is_empty() {
            return input.is_empty().then_some(());
        }
    }
}

fn take_item<'a>(input: &mut &'a [u8]) -> Option<Item<'a>> {
    let integer = |value: i128| Item::Key(Key::Integer(value));
    Some(match Marker::from_u8(input.try_get_u8().ok()?) {
        Marker::Reserved => return None,
        Marker::Null | Marker::False | Marker::True => Item::Other,
        Marker::F32 => input.split_off(..4).map(|_| Item::Other)?,
        Marker::F64 => input.split_off(..8).map(|_| Item::Other)?,

        Marker::FixPos(value) => integer(value.into()),
        Marker::FixNeg(value) => integer(value.into()),
        Marker::U8 => integer(input.try_get_u8().ok()?.into()),
        Marker::U16 => integer(input.try_get_u16().ok()?.into()),
        Marker::U32 => integer(input.try_get_u32().ok()?.into()),
        Marker::U64 => integer(input.try_get_u64().ok()?.into()),
        Marker::I8 => integer(input.try_get_i8().ok()?.into()),
        Marker::I16 => integer(input.try_get_i16().ok()?.into()),
        Marker::I32 => integer(input.try_get_i32().ok()?.into()),
        Marker::I64 => integer(input.try_get_i64().ok()?.into()),

        Marker::FixStr(length) => take_bytes(length.into(), input)?,
        Marker::Str8 | Marker::Bin8 => take_bytes(take_length(input, 1)?, input)?,
        Marker::Str16 | Marker::Bin16 => take_bytes(take_length(input, 2)?, input)?,
        Marker::Str32 | Marker::Bin32 => take_bytes(take_length(input, 4)?, input)?,

        Marker::FixArray(length) => Item::List { length: length.into() },
        Marker::Array16 => Item::List { length: take_length(input, 2)? },
        Marker::Array32 => Item::List { length: take_length(input, 4)? },
        Marker::FixMap(length) => Item::Map { length: length.into() },
        Marker::Map16 => Item::Map { length: take_length(input, 2)? },
        Marker::Map32 => Item::Map { length: take_length(input, 4)? },

        Marker::FixExt1 => take_extension(1, input)?,
        Marker::FixExt2 => take_extension(2, input)?,
        Marker::FixExt4 => take_extension(4, input)?,
        Marker::FixExt8 => take_extension(8, input)?,
        Marker::FixExt16 => take_extension(16, input)?,
        Marker::Ext8 => take_extension(take_length(input, 1)?, input)?,
        Marker::Ext16 => take_extension(take_length(input, 2)?, input)?,
        Marker::Ext32 => take_extension(take_length(input, 4)?, input)?,
    })
}

fn take_length(input: &mut &[u8], width: usize) -> Option<u64> {
    input.try_get_uint(width).ok()
}

fn take_bytes<'a>(length: u64, input: &mut &'a [u8]) -> Option<Item<'a>> {
    Some(match input.split_off(..length as usize)? {
        [particle::STRING, text @ ..] => Item::Key(Key::Text(text)),
        [particle::BLOB, blob @ ..] => Item::Key(Key::Blob(blob)),
        _ => Item::Other,
    })
}

fn take_extension<'a>(length: u64, input: &mut &[u8]) -> Option<Item<'a>> {
    let kind = input.try_get_u8().ok()?;
    input.split_off(..length as usize).map(|_| Item::Extension { kind })
}
