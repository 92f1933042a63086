//! Numbers as Redis reads and prints them.

mod double;
mod literal;
mod long_double;
#[cfg(test)]
mod tests;

pub use double::write_double;
use literal::Literal;
pub use long_double::{AddError, MAX_FLOAT_BYTES, add_floats, milliseconds};

/// The length of the longest integer.
pub const MAX_INTEGER_BYTES: usize = 20;

/// An integer in its one canonical spelling: no plus sign, spaces, leading zeros or "-0".
pub fn integer(text: &[u8]) -> Option<i64> {
    match text {
        [b'0'] => Some(0),
        [b'-', digits @ ..] => 0i64.checked_sub_unsigned(positive(digits)?),
        digits => positive(digits)?.try_into().ok(),
    }
}

fn positive(digits: &[u8]) -> Option<u64> {
    if !matches!(digits, [b'1'..=b'9', ..]) {
        return None;
    }
    digits.iter().try_fold(0u64, |value, &byte| {
        value.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())
    })
}

/// A decimal or hexadecimal number, or an infinity. It is never NaN, nor rounded to zero or
/// infinity.
pub fn float(text: &[u8]) -> Option<f64> {
    let literal = Literal::parse(text)?;
    let value = literal.to_double()?;
    literal.fits(value == 0.0, value.is_infinite()).then_some(value)
}

/// The looser reading that the ends of score ranges get: the empty text is zero, spaces may
/// lead, a zero byte ends the text, and a value out of range becomes zero or infinity.
pub fn loose_float(text: &[u8]) -> Option<f64> {
    Literal::parse(as_c_number(text))?.to_double()
}

/// The weight of an element in SORT: spelt as for [`loose_float`], but within range.
pub fn weight(text: &[u8]) -> Option<f64> {
    float(as_c_number(text)).filter(|value| !value.is_subnormal())
}

/// The part of `text` that C's conversions look at.
fn as_c_number(text: &[u8]) -> &[u8] {
    match until_zero_byte(text) {
        [] => b"0",
        text => without_leading_spaces(text),
    }
}

/// A SCAN cursor, read as C's `strtoull` would, though a plain negative number is refused.
pub fn cursor(text: &[u8]) -> Option<u64> {
    if let Some(value) = integer(text) {
        return value.try_into().ok();
    }
    let (is_negative, digits) = split_sign(without_leading_spaces(until_zero_byte(text)));
    let digits = str::from_utf8(digits).ok().filter(|digits| !digits.starts_with('+'))?;
    let value: u64 = digits.parse().ok()?;
    Some(if is_negative { value.wrapping_neg() } else { value })
}

fn until_zero_byte(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}

fn without_leading_spaces(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).count()..]
}

/// Whether `text` starts with a minus, and what follows any sign.
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}
