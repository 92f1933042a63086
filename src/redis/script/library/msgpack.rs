//! `cmsgpack`: MessagePack, without its binary and extension types.

use std::convert::Infallible;
use std::io;

use rmp::{Marker, encode};

use super::{register, register_texts};
use crate::redis::script::vm::{Buffer, Lua, Result, Table, Value, truncate};

/// A table nested deeper is packed as nil, which is how cycles end.
const MAX_PACKED_DEPTH: usize = 16;
const TOO_MANY: &str =
    "stack overflow (too many return values at once; use unpack_one or unpack_limit instead.)";

pub fn open(lua: &mut Lua, library: Table) {
    register(
        lua,
        library,
        &[
            ("pack", pack),
            ("unpack", |lua| unpack(lua, 0, 0)),
            ("unpack_one", |lua| {
                let offset = lua.int_argument_or(2, 0)?;
                unpack(lua, 1, offset)
            }),
            ("unpack_limit", |lua| {
                let (limit, offset) = (lua.int_argument(2)?, lua.int_argument_or(3, 0)?);
                unpack(lua, limit, offset)
            }),
        ],
    );
    register_texts(lua, library, &[("_NAME", "cmsgpack"), ("_VERSION", "lua-cmsgpack 0.4.0")]);
}

fn pack(lua: &mut Lua) -> Result<usize> {
    if lua.argument_count() == 0 {
        return Err(lua.bad_argument(0, "MessagePack pack needs input."));
    }
    if !lua.reserve(lua.argument_count().max(4 * MAX_PACKED_DEPTH)) {
        return Err(lua.bad_argument(0, "Too many arguments for MessagePack pack."));
    }
    let mut output = lua.buffer();
    for position in 1..=lua.argument_count() {
        write(lua, lua.argument(position), 0, &mut output).expect("a buffer takes everything");
    }
    lua.give_text(&output)
}

fn write(lua: &mut Lua, value: Value, depth: usize, output: &mut Buffer) -> io::Result<()> {
    match value {
        Value::Boolean(flag) => encode::write_bool(output, flag)?,
        Value::Number(number) if truncate(number) as f64 == number => {
            encode::write_sint(output, truncate(number))?;
        }
        Value::Number(number) if f64::from(number as f32) == number => {
            encode::write_f32(output, number as f32)?;
        }
        Value::Number(number) => encode::write_f64(output, number)?,
        Value::Text(text) => {
            encode::write_str_len(output, text.bytes().len() as u32)?;
            output.extend(text.bytes());
        }
        Value::Table(table) if depth < MAX_PACKED_DEPTH => write_table(lua, table, depth, output)?,
        _ => encode::write_nil(output)?,
    }
    Ok(())
}

/// A table is an array if its keys are 1 to some number, or if it is empty.
fn write_table(lua: &mut Lua, table: Table, depth: usize, output: &mut Buffer) -> io::Result<()> {
    let (mut count, mut greatest) = (0u32, 0.0);
    let Ok(()) = lua.for_each(table, |_, key, _| {
        count += 1;
        greatest = match key {
            Value::Number(index @ 1.0..) if index.fract() == 0.0 => index.max(greatest),
            _ => f64::INFINITY,
        };
        Ok::<_, Infallible>(())
    });
    if greatest != f64::from(count) {
        encode::write_map_len(output, count)?;
        return lua.for_each(table, |lua, key, value| {
            write(lua, key, depth + 1, output)?;
            write(lua, value, depth + 1, output)
        });
    }
    encode::write_array_len(output, count)?;
    (1..=count as usize).try_for_each(|index| {
        lua.scope(|lua| {
            let element = lua.get(table, index);
            write(lua, element, depth + 1, output)
        })
    })
}

/// Gives every value if both numbers are 0. Otherwise the first result is the next offset, or -1.
fn unpack(lua: &mut Lua, limit: i32, offset: i32) -> Result<usize> {
    let input = lua.text_argument(1)?.bytes();
    let length = input.len();
    if limit < 0 || offset < 0 {
        return Err(lua.fail(format_args!(
            "Invalid request to unpack with offset of {offset} and limit of {length}."
        )));
    }
    let Some(rest) = input.get(offset as usize..) else {
        return Err(
            lua.fail(format_args!("Start offset {offset} greater than input length {length}."))
        );
    };
    let takes_all = limit == 0 && offset == 0;
    let (mut reader, values, mut count) = (Reader(rest), lua.table(0), 0);
    while !reader.0.is_empty() && (takes_all || count < limit) {
        count += 1;
        reader.read_into(lua, values, count.into())?;
    }
    if !lua.reserve(count as usize + 4) {
        return Err(lua.fail(TOO_MANY));
    }
    let next = if reader.0.is_empty() { -1 } else { (length - reader.0.len()) as i32 };
    lua.push(next);
    for index in 1..=count {
        lua.get(values, index);
    }
    Ok(count as usize + usize::from(!takes_all))
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, lua: &mut Lua, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(|| lua.fail("Missing bytes in input."))
    }

    fn unsigned(&mut self, lua: &mut Lua, bytes: usize) -> Result<u64> {
        Ok(self.take(lua, bytes)?.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
    }

    fn read_into(&mut self, lua: &mut Lua, table: Table, key: Value) -> Result<()> {
        lua.scope(|lua| self.read(lua).map(|value| lua.set(table, key, value)))
    }

    fn read<'s>(&mut self, lua: &mut Lua<'s>) -> Result<Value<'s>> {
        if !lua.can_descend() {
            return Err(lua.fail("stack overflow (too deeply nested)"));
        }
        let marker = Marker::from_u8(self.unsigned(lua, 1)? as u8);
        let field = match marker {
            Marker::FixPos(field) | Marker::FixStr(field) => field.into(),
            Marker::FixArray(field) | Marker::FixMap(field) => field.into(),
            Marker::U8 | Marker::I8 | Marker::Str8 => self.unsigned(lua, 1)?,
            Marker::U16 | Marker::I16 | Marker::Str16 | Marker::Array16 | Marker::Map16 => {
                self.unsigned(lua, 2)?
            }
            Marker::U32 | Marker::I32 | Marker::F32 => self.unsigned(lua, 4)?,
            Marker::Str32 | Marker::Array32 | Marker::Map32 => self.unsigned(lua, 4)?,
            Marker::U64 | Marker::I64 | Marker::F64 => self.unsigned(lua, 8)?,
            _ => 0,
        };
        Ok(match marker {
            Marker::Null => Value::Nil,
            Marker::True | Marker::False => (marker == Marker::True).into(),
            Marker::FixPos(_) | Marker::U8 | Marker::U16 | Marker::U32 => (field as f64).into(),
            Marker::FixNeg(number) => f64::from(number).into(),
            Marker::I8 => f64::from(field as i8).into(),
            Marker::I16 => f64::from(field as i16).into(),
            Marker::I32 => f64::from(field as i32).into(),
            // Redis reads both as signed.
            Marker::I64 | Marker::U64 => (field as i64 as f64).into(),
            Marker::F32 => f64::from(f32::from_bits(field as u32)).into(),
            Marker::F64 => f64::from_bits(field).into(),
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
                let text = self.take(lua, field as usize)?;
                lua.text(text)
            }
            Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
                let table = lua.table(0);
                (1..=field as usize)
                    .try_for_each(|index| self.read_into(lua, table, index.into()))?;
                table.into()
            }
            Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => {
                let table = lua.table(0);
                (0..field).try_for_each(|_| lua.scope(|lua| self.read_pair(lua, table)))?;
                table.into()
            }
            _ => return Err(lua.fail("Bad data format in input.")),
        })
    }

    fn read_pair(&mut self, lua: &mut Lua, table: Table) -> Result<()> {
        let key = self.read(lua)?;
        self.read_into(lua, table, key)?;
        let problem = match key {
            Value::Nil => lua.text("table index is nil"),
            Value::Number(number) if number.is_nan() => lua.text("table index is NaN"),
            _ => return Ok(()),
        };
        Err(lua.raise(problem))
    }
}
