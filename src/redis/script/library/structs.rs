//! `struct`: numbers and strings packed by a format, as Roberto Ierusalimschy's library has them.

use super::register;
use crate::redis::script::vm::{Buffer, Lua, Result, Table, Value, truncate};

const MAX_INTEGER_BYTES: usize = 32;
const NATIVE_ALIGNMENT: usize = 8;
const TOO_SHORT: &str = "data string too short";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// Of the field's size, or if that is 0 of a size that the data gives.
    Bytes,
    ZeroEnded,
}

#[derive(Clone, Copy)]
struct Field {
    kind: Kind,
    size: usize,
    /// What alignment puts before it.
    gap: usize,
}

struct Format<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
}

pub fn open(lua: &mut Lua, library: Table) {
    register(lua, library, &[("pack", pack), ("unpack", unpack), ("size", size)]);
}

impl<'s> Format<'s> {
    fn new(lua: &mut Lua<'s>) -> Result<Self> {
        let rest = lua.text_argument(1)?.until_zero();
        Ok(Self { rest, is_big_endian: cfg!(target_endian = "big"), alignment: 1 })
    }

    /// The next field, given the bytes before it.
    fn next(&mut self, lua: &mut Lua, offset: usize) -> Result<Option<Field>> {
        while let Some(&option) = self.rest.split_off_first() {
            lua.meter().spend(4);
            let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            let (kind, size) = match option {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => (integer, self.integer_size(lua)?),
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Bytes, self.number(lua, 1)?),
                b's' => (Kind::ZeroEnded, 0),
                _ => {
                    self.control(lua, option)?;
                    continue;
                }
            };
            let unit = if kind == Kind::Bytes { 1 } else { size.clamp(1, self.alignment) };
            let gap = (unit - (offset & (unit - 1))) & (unit - 1);
            return Ok(Some(Field { kind, size, gap }));
        }
        Ok(None)
    }

    fn control(&mut self, lua: &mut Lua, option: u8) -> Result<()> {
        match option {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = option == b'>',
            b'!' => match self.number(lua, NATIVE_ALIGNMENT)? {
                alignment if alignment.is_power_of_two() => self.alignment = alignment,
                bad => return Err(lua.fail(format_args!("alignment {bad} is not a power of 2"))),
            },
            _ => {
                let option = char::from(option);
                return Err(lua.bad_argument(1, format_args!("invalid format option '{option}'")));
            }
        }
        Ok(())
    }

    fn number(&mut self, lua: &mut Lua, default: usize) -> Result<usize> {
        let length = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let digits = self.rest.split_off(..length).unwrap_or_default();
        let add = |sum: i32, digit: &u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
        let number = digits.iter().try_fold(0, add);
        let number = number.ok_or_else(|| lua.fail("integral size overflow"))?;
        Ok(if digits.is_empty() { default } else { number as usize })
    }

    fn integer_size(&mut self, lua: &mut Lua) -> Result<usize> {
        match self.number(lua, 4)? {
            size @ ..=MAX_INTEGER_BYTES => Ok(size),
            size => Err(lua.fail(format_args!(
                "integral size {size} is larger than limit of {MAX_INTEGER_BYTES}"
            ))),
        }
    }

    /// How far the byte at `index` of a field is from the least significant.
    fn shift(&self, index: usize, size: usize) -> u32 {
        8 * if self.is_big_endian { size - 1 - index } else { index } as u32
    }

    fn write(&self, output: &mut Buffer, bits: u64, size: usize) {
        (0..size).for_each(|index| output.push(bits.unbounded_shr(self.shift(index, size)) as u8));
    }

    fn read(&self, field: Field, bytes: &[u8]) -> f64 {
        let place = |(index, byte): (usize, &u8)| {
            u64::from(*byte).unbounded_shl(self.shift(index, field.size))
        };
        let bits: u64 = bytes.iter().enumerate().map(place).sum();
        let unused = 64u32.saturating_sub(8 * field.size as u32);
        match (field.kind, field.size) {
            (Kind::Float, 4) => f32::from_bits(bits as u32).into(),
            (Kind::Float, _) => f64::from_bits(bits),
            (Kind::Signed, _) => (bits.unbounded_shl(unused) as i64).unbounded_shr(unused) as f64,
            _ => bits as f64,
        }
    }
}

fn pack(lua: &mut Lua) -> Result<usize> {
    let mut format = Format::new(lua)?;
    let mut output = lua.buffer();
    let mut position = 1;
    while let Some(field) = format.next(lua, output.len())? {
        format.write(&mut output, 0, field.gap);
        position += usize::from(field.kind != Kind::Padding);
        lua.scope(|lua| pack_field(lua, &format, field, position, &mut output))?;
    }
    lua.give_text(&output)
}

fn pack_field(
    lua: &mut Lua,
    format: &Format,
    Field { kind, size, .. }: Field,
    position: usize,
    output: &mut Buffer,
) -> Result<()> {
    match kind {
        Kind::Padding => output.push(0),
        Kind::Bytes | Kind::ZeroEnded => {
            let text = lua.text_argument(position)?.bytes();
            let text = if size == 0 { Some(text) } else { text.get(..size) };
            output.extend(text.ok_or_else(|| lua.bad_argument(position + 1, "string too short"))?);
            if kind == Kind::ZeroEnded {
                output.push(0);
            }
        }
        Kind::Float | Kind::Signed | Kind::Unsigned => {
            let bits = match lua.number_argument(position)? {
                number if kind == Kind::Float && size == 4 => (number as f32).to_bits().into(),
                number if kind == Kind::Float => number.to_bits(),
                number @ ..0.0 => truncate(number) as u64,
                number => number as u128 as u64,
            };
            format.write(output, bits, size);
        }
    }
    Ok(())
}

fn unpack(lua: &mut Lua) -> Result<usize> {
    let mut format = Format::new(lua)?;
    let data = lua.text_argument(2)?.bytes();
    let Some(mut offset) = (lua.integer_argument_or(3, 1)? as usize).checked_sub(1) else {
        return Err(lua.bad_argument(3, "offset must be 1 or greater"));
    };
    if offset > data.len() {
        return Err(lua.bad_argument(2, TOO_SHORT));
    }
    let mut results = 0;
    // The last number read, held back in case it is the size of the next field.
    let mut held: Option<f64> = None;
    while let Some(field) = format.next(lua, offset)? {
        offset += field.gap;
        let size = match (field.kind, field.size) {
            (Kind::Bytes, 0) => match held.take() {
                Some(size) => truncate(size) as usize,
                None => return Err(lua.fail("format 'c0' needs a previous size")),
            },
            (_, size) => size,
        };
        let Some(rest) = data.get(offset..).filter(|rest| rest.len() >= size) else {
            return Err(lua.bad_argument(2, TOO_SHORT));
        };
        offset += size;
        if field.kind == Kind::Padding {
            continue;
        }
        if !lua.can_descend() {
            return Err(lua.fail("stack overflow (too many results)"));
        }
        results += lua.give(held.take().map(Value::Number).as_slice())?;
        match field.kind {
            Kind::Bytes => results += lua.give_text(&rest[..size])?,
            Kind::ZeroEnded => {
                let length = memchr::memchr(0, rest);
                let length = length.ok_or_else(|| lua.fail("unfinished string in data"))?;
                results += lua.give_text(&rest[..length])?;
                offset += length + 1;
            }
            _ => held = Some(format.read(field, &rest[..size])),
        }
    }
    results += lua.give(held.map(Value::Number).as_slice())?;
    Ok(results + lua.give(&[(offset + 1).into()])?)
}

fn size(lua: &mut Lua) -> Result<usize> {
    let mut format = Format::new(lua)?;
    let mut total = 0;
    while let Some(field) = format.next(lua, total)? {
        match (field.kind, field.size) {
            (Kind::ZeroEnded, _) => return Err(lua.bad_argument(1, "option 's' has no fixed size")),
            (Kind::Bytes, 0) => return Err(lua.bad_argument(1, "option 'c0' has no fixed size")),
            _ => total += field.gap + field.size,
        }
    }
    lua.give(&[total.into()])
}
