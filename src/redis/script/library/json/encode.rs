//! `cjson.encode`.

use super::{CONVERTS_SPARSE, ENCODE_DEPTH, ENCODES_INVALID, PRECISION, SPARSE_RATIO, SPARSE_SAFE};
use super::{expect_one_argument, read};
use crate::redis::script::vm::{Buffer, Lua, Raised, Result, Table, Value};

struct Encoder<'s> {
    output: Buffer<'s>,
    max_depth: i32,
    precision: i32,
    /// Whether NaN and the infinities are refused (0), written (1) or written as null (2).
    invalid_numbers: i32,
    converts_sparse: bool,
    sparse_ratio: i32,
    sparse_safe: i32,
}

pub fn encode(lua: &mut Lua) -> Result<usize> {
    expect_one_argument(lua)?;
    let [max_depth, precision, invalid_numbers] =
        read(lua, [ENCODE_DEPTH, PRECISION, ENCODES_INVALID]);
    let [converts, sparse_ratio, sparse_safe] =
        read(lua, [CONVERTS_SPARSE, SPARSE_RATIO, SPARSE_SAFE]);
    let mut encoder = Encoder {
        output: lua.buffer(),
        max_depth,
        precision,
        invalid_numbers,
        converts_sparse: converts == 1,
        sparse_ratio,
        sparse_safe,
    };
    encoder.value(lua, lua.argument(1), 0)?;
    lua.give_text(&encoder.output)
}

fn refuse(lua: &mut Lua, value: Value, reason: &str) -> Raised {
    lua.fail(format_args!("Cannot serialise {}: {reason}", value.type_name()))
}

impl Encoder<'_> {
    fn value(&mut self, lua: &mut Lua, value: Value, depth: i32) -> Result<()> {
        match value {
            Value::Nil | Value::Null => self.output.extend(b"null"),
            Value::Boolean(flag) => write!(self.output, "{flag}"),
            Value::Number(number) => self.number(lua, number)?,
            Value::Text(text) => self.string(lua, text.bytes()),
            Value::Table(table) => self.table(lua, table, depth + 1)?,
            Value::Function(_) | Value::Thread(_) => {
                return Err(refuse(lua, value, "type not supported"));
            }
        }
        Ok(())
    }

    fn number(&mut self, lua: &mut Lua, number: f64) -> Result<()> {
        match (number.is_finite(), self.invalid_numbers) {
            (false, 0) => return Err(refuse(lua, number.into(), "must not be NaN or Inf")),
            (false, 1) if number.is_nan() => self.output.extend(b"nan"),
            (false, 2) => self.output.extend(b"null"),
            _ => self.output.extend_with_number(number, self.precision as u8),
        }
        Ok(())
    }

    fn string(&mut self, lua: &Lua, text: &[u8]) {
        let needs_escape =
            |byte: &u8| byte.is_ascii_control() || matches!(byte, b'"' | b'\\' | b'/');
        self.output.push(b'"');
        for piece in text.split_inclusive(needs_escape) {
            lua.meter().spend(piece.len());
            let Some((&last, plain)) = piece.split_last().filter(|(last, _)| needs_escape(last))
            else {
                self.output.extend(piece);
                continue;
            };
            self.output.extend(plain);
            match last {
                b'"' | b'\\' | b'/' => self.output.extend(&[b'\\', last]),
                0x08 => self.output.extend(b"\\b"),
                0x0c => self.output.extend(b"\\f"),
                b'\n' => self.output.extend(b"\\n"),
                b'\r' => self.output.extend(b"\\r"),
                b'\t' => self.output.extend(b"\\t"),
                _ => write!(self.output, "\\u{last:04x}"),
            }
        }
        self.output.push(b'"');
    }

    fn table(&mut self, lua: &mut Lua, table: Table, depth: i32) -> Result<()> {
        if depth > self.max_depth || !lua.can_descend() {
            return Err(lua.fail(format_args!("Cannot serialise, excessive nesting ({depth})")));
        }
        match self.array_length(lua, table)? {
            0 => self.object(lua, table, depth),
            length => self.array(lua, table, length, depth),
        }
    }

    /// The greatest index of a table that is written as an array, or else 0.
    fn array_length(&self, lua: &mut Lua, table: Table) -> Result<i32> {
        let (mut count, mut greatest) = (0i64, 0);
        let indexed = lua.for_each(table, |_, key, _| match key {
            Value::Number(index @ 1.0..) if f64::from(index as i32) == index => {
                (count, greatest) = (count + 1, greatest.max(index as i32));
                Ok(())
            }
            _ => Err(()),
        });
        let is_sparse = self.sparse_ratio > 0
            && i64::from(greatest) > count * i64::from(self.sparse_ratio)
            && greatest > self.sparse_safe;
        match (indexed, is_sparse) {
            (Ok(()), false) => Ok(greatest),
            (Ok(()), true) if !self.converts_sparse => {
                Err(refuse(lua, table.into(), "excessively sparse array"))
            }
            _ => Ok(0),
        }
    }

    fn array(&mut self, lua: &mut Lua, table: Table, length: i32, depth: i32) -> Result<()> {
        for index in 1..=length {
            self.output.push(if index == 1 { b'[' } else { b',' });
            lua.scope(|lua| {
                let element = lua.get(table, index);
                self.value(lua, element, depth)
            })?;
        }
        self.output.push(b']');
        Ok(())
    }

    fn object(&mut self, lua: &mut Lua, table: Table, depth: i32) -> Result<()> {
        self.output.push(b'{');
        let start = self.output.len();
        lua.for_each(table, |lua, key, value| {
            if self.output.len() > start {
                self.output.push(b',');
            }
            match key {
                Value::Text(name) => self.string(lua, name.bytes()),
                Value::Number(number) => {
                    self.output.push(b'"');
                    self.number(lua, number)?;
                    self.output.push(b'"');
                }
                _ => return Err(refuse(lua, key, "table key must be a number or string")),
            }
            self.output.push(b':');
            self.value(lua, value, depth)
        })?;
        self.output.push(b'}');
        Ok(())
    }
}
