//! An integer of up to 64 bits at any bit offset of a string.

use std::ops::{ControlFlow, Range};

use crate::redis::number;
use crate::redis::value::{MAX_STRING_BYTES, Text};
use crate::redis::{Error, Result};

/// What to store in place of a value that does not fit.
#[derive(Clone, Copy)]
pub enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy)]
pub struct Slot {
    offset: u64,
    bits: u32,
    pub is_signed: bool,
}

impl Slot {
    /// A single bit.
    pub fn bit(offset: &[u8]) -> Result<Self> {
        Ok(Self { offset: parse_offset(offset, 1)?, bits: 1, is_signed: false })
    }

    /// From a type such as `i16`, and an offset that counts slots if it starts with `#`.
    pub fn parse(kind: &[u8], offset: &[u8]) -> Result<Self> {
        let (is_signed, bits) = match kind.split_first().map(|(sign, n)| (sign, number::integer(n)))
        {
            Some((b'i', Some(bits @ 1..=64))) => (true, bits as u32),
            Some((b'u', Some(bits @ 1..=63))) => (false, bits as u32),
            _ => {
                return Err(Error::fixed(
                    "ERR Invalid bitfield type. Use something like i16 u8. \
                     Note that u64 is not supported but i64 is.",
                ));
            }
        };
        let offset = match offset {
            [b'#', index @ ..] => parse_offset(index, bits)?,
            _ => parse_offset(offset, 1)?,
        };
        Ok(Self { offset, bits, is_signed })
    }

    /// The bytes that hold it: nine at most.
    pub fn bytes(self) -> Range<u64> {
        self.offset / 8..(self.offset + u64::from(self.bits)).div_ceil(8)
    }

    /// Its bytes, at the top of the result. Those past the end of the string are zero.
    pub async fn load(self, text: Option<&Text<'_>>) -> Result<u128> {
        let (mut window, mut filled) = ([0; 16], 0);
        let bytes = self.bytes();
        if let Some(text) = text.filter(|text| bytes.start < text.len()) {
            text.visit(bytes.start..bytes.end.min(text.len()), |piece| {
                window[filled..][..piece.len()].copy_from_slice(piece);
                filled += piece.len();
                ControlFlow::Continue(())
            })
            .await?;
        }
        Ok(u128::from_be_bytes(window))
    }

    /// Its value, given what [`Self::load`] returned.
    pub fn value(self, window: u128) -> i64 {
        self.wrap((window >> self.shift()) as i128)
    }

    pub async fn store(self, text: &Text<'_>, window: u128, value: i64) -> Result<()> {
        let mask = ((1 << self.bits) - 1) << self.shift();
        let window = (window & !mask) | (((value as u128) << self.shift()) & mask);
        let bytes = self.bytes();
        text.write(bytes.start, &window.to_be_bytes()[..(bytes.end - bytes.start) as usize]).await
    }

    /// What to store for `value`, if anything.
    pub fn fit(self, value: i128, overflow: Overflow) -> Option<i64> {
        let nearest = value.clamp(self.min(), self.min() + (1 << self.bits) - 1);
        match overflow {
            Overflow::Wrap => Some(self.wrap(value)),
            Overflow::Saturate => Some(nearest as i64),
            Overflow::Fail => (nearest == value).then_some(value as i64),
        }
    }

    fn wrap(self, value: i128) -> i64 {
        ((value.wrapping_sub(self.min()) & ((1 << self.bits) - 1)) + self.min()) as i64
    }

    fn min(self) -> i128 {
        if self.is_signed { -(1 << (self.bits - 1)) } else { 0 }
    }

    /// How many bits of the window follow it.
    fn shift(self) -> u32 {
        u128::BITS - (self.offset % 8) as u32 - self.bits
    }
}

fn parse_offset(text: &[u8], unit_bits: u32) -> Result<u64> {
    number::integer(text)
        .and_then(|offset| u64::try_from(offset).ok()?.checked_mul(unit_bits.into()))
        .filter(|offset| offset / 8 < MAX_STRING_BYTES)
        .ok_or(Error::fixed("ERR bit offset is not an integer or out of range"))
}
