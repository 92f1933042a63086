//! `bit`: the operations of Lua BitOp, on 32-bit integers.

use super::register;
use crate::redis::script::vm::{Lua, Result, Table};

pub fn open(lua: &mut Lua, library: Table) {
    register(
        lua,
        library,
        &[
            ("tobit", |lua| unary(lua, |bits| bits)),
            ("bnot", |lua| unary(lua, |bits| !bits)),
            ("bswap", |lua| unary(lua, u32::swap_bytes)),
            ("band", |lua| fold(lua, |left, right| left & right)),
            ("bor", |lua| fold(lua, |left, right| left | right)),
            ("bxor", |lua| fold(lua, |left, right| left ^ right)),
            ("lshift", |lua| shift(lua, u32::wrapping_shl)),
            ("rshift", |lua| shift(lua, u32::wrapping_shr)),
            ("arshift", |lua| shift(lua, |bits, by| (bits as i32).wrapping_shr(by) as u32)),
            ("rol", |lua| shift(lua, u32::rotate_left)),
            ("ror", |lua| shift(lua, u32::rotate_right)),
            ("tohex", tohex),
        ],
    );
}

/// Adding 2^52 + 2^51 rounds a number and leaves it, modulo 2^32, in the low bits.
fn bits(lua: &mut Lua, position: usize) -> Result<u32> {
    Ok((lua.number_argument(position)? + (3u64 << 51) as f64).to_bits() as u32)
}

fn give(lua: &mut Lua, bits: u32) -> Result<usize> {
    lua.give(&[(bits as i32).into()])
}

fn unary(lua: &mut Lua, operation: fn(u32) -> u32) -> Result<usize> {
    let result = operation(bits(lua, 1)?);
    give(lua, result)
}

fn shift(lua: &mut Lua, operation: fn(u32, u32) -> u32) -> Result<usize> {
    let result = operation(bits(lua, 1)?, bits(lua, 2)?);
    give(lua, result)
}

fn fold(lua: &mut Lua, operation: fn(u32, u32) -> u32) -> Result<usize> {
    let mut result = bits(lua, 1)?;
    for position in (2..=lua.argument_count()).rev() {
        result = operation(result, bits(lua, position)?);
    }
    give(lua, result)
}

/// A negative number of digits asks for capitals.
fn tohex(lua: &mut Lua) -> Result<usize> {
    let value = bits(lua, 1)?;
    let digits = if lua.argument_count() < 2 { 8 } else { bits(lua, 2)? as i32 };
    let mut text = lua.buffer();
    match digits {
        ..0 => write!(text, "{value:08X}"),
        0.. => write!(text, "{value:08x}"),
    }
    lua.give_text(&text[8 - digits.unsigned_abs().min(8) as usize..])
}
