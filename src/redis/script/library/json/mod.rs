//! `cjson`. Its strings are bytes, its numbers are C's, and scripts match on its error messages,
//! none of which `serde_json` offers.

mod decode;
mod encode;

use super::{register, register_bound, register_texts};
use crate::redis::script::vm::{Function, Kept, Lua, Result, Table, Value};

const FUNCTIONS: [(&str, Function); 9] = [
    ("encode", encode::encode),
    ("decode", decode::decode),
    ("encode_sparse_array", |lua| configure(lua, &[CONVERTS_SPARSE, SPARSE_RATIO, SPARSE_SAFE])),
    ("encode_max_depth", |lua| configure(lua, &[ENCODE_DEPTH])),
    ("decode_max_depth", |lua| configure(lua, &[DECODE_DEPTH])),
    ("encode_number_precision", |lua| configure(lua, &[PRECISION])),
    ("encode_keep_buffer", |lua| configure(lua, &[KEEPS_BUFFER])),
    ("encode_invalid_numbers", |lua| configure(lua, &[ENCODES_INVALID])),
    ("decode_invalid_numbers", |lua| configure(lua, &[DECODES_INVALID])),
];

#[derive(Clone, Copy)]
struct Setting {
    /// Where a table of settings holds it, once it has been set.
    place: i32,
    default: i32,
    range: Range,
}

#[derive(Clone, Copy)]
enum Range {
    Between(i32, i32),
    /// It is held as the position of one of these words. A boolean stands for the first two.
    Words(&'static [&'static str]),
}

const SWITCH: Range = Range::Words(&["off", "on"]);
const CONVERTS_SPARSE: Setting = Setting { place: 1, default: 0, range: SWITCH };
const SPARSE_RATIO: Setting = Setting { place: 2, default: 2, range: Range::Between(0, i32::MAX) };
const SPARSE_SAFE: Setting = Setting { place: 3, default: 10, ..SPARSE_RATIO };
const ENCODE_DEPTH: Setting =
    Setting { place: 4, default: 1000, range: Range::Between(1, i32::MAX) };
const DECODE_DEPTH: Setting = Setting { place: 5, ..ENCODE_DEPTH };
const PRECISION: Setting = Setting { place: 6, default: 14, range: Range::Between(1, 14) };
const KEEPS_BUFFER: Setting = Setting { place: 7, default: 1, range: SWITCH };
const ENCODES_INVALID: Setting =
    Setting { place: 8, default: 0, range: Range::Words(&["off", "on", "null"]) };
const DECODES_INVALID: Setting = Setting { place: 9, default: 1, range: SWITCH };

/// The functions of `cjson` itself use settings that last for one script.
pub fn open(lua: &mut Lua, library: Table) {
    fill(lua, library, Value::Nil);
}

/// Those of `cjson.new()` have their own.
fn new(lua: &mut Lua) -> Result<usize> {
    let (library, settings) = (lua.table(0), lua.table(0));
    fill(lua, library, settings.into());
    lua.give(&[library.into()])
}

fn fill(lua: &mut Lua, library: Table, settings: Value) {
    register_bound(lua, library, &FUNCTIONS, settings);
    register(lua, library, &[("new", new)]);
    register_texts(lua, library, &[("_NAME", "cjson"), ("_VERSION", "2.1.0")]);
    lua.set_field(library, "null", Value::Null);
}

/// The values of these settings, for the running function.
fn read<const N: usize>(lua: &mut Lua, settings: [Setting; N]) -> [i32; N] {
    let table = lua.bound().as_table().or_else(|| lua.kept(Kept::JsonSettings).as_table());
    settings.map(|setting| match table.map(|table| lua.get(table, setting.place)) {
        Some(Value::Number(value)) => value as i32,
        _ => setting.default,
    })
}

/// Sets each setting whose argument is not nil, and returns them all.
fn configure(lua: &mut Lua, settings: &[Setting]) -> Result<usize> {
    if lua.argument_count() > settings.len() {
        return Err(lua.bad_argument(settings.len() + 1, "found too many arguments"));
    }
    let table = lua.bound().as_table().unwrap_or_else(|| lua.kept_table(Kept::JsonSettings));
    let mut results = [Value::Nil; 3];
    for (index, &setting) in settings.iter().enumerate() {
        if !lua.argument(index + 1).is_nil() {
            let value = parse(lua, index + 1, setting.range)?;
            lua.set(table, setting.place, value);
        }
        results[index] = match (setting.range, read(lua, [setting])) {
            (Range::Between(..), [value]) => value.into(),
            (Range::Words(_), [value @ ..2]) => (value == 1).into(),
            (Range::Words(words), [value]) => lua.text(words[value as usize]),
        };
    }
    lua.give(&results[..settings.len()])
}

fn parse(lua: &mut Lua, position: usize, range: Range) -> Result<i32> {
    match (range, lua.argument(position)) {
        (Range::Between(least, most), _) => {
            let value = Some(lua.int_argument(position)?).filter(|it| (least..=most).contains(it));
            value.ok_or_else(|| {
                lua.bad_argument(1, format_args!("expected integer between {least} and {most}"))
            })
        }
        (Range::Words(_), Value::Boolean(flag)) => Ok(flag.into()),
        (Range::Words(words), _) => {
            let given = lua.text_argument(position)?.until_zero();
            let value = words.iter().position(|word| word.as_bytes() == given);
            let given = given.escape_ascii();
            let problem = format_args!("invalid option '{given}'");
            value.map(|value| value as i32).ok_or_else(|| lua.bad_argument(position, problem))
        }
    }
}

fn expect_one_argument(lua: &mut Lua) -> Result<()> {
    if lua.argument_count() == 1 { Ok(()) } else { Err(lua.bad_argument(1, "expected 1 argument")) }
}
