//! The spellings of floating-point numbers that C's `strtod` accepts, less NaN.

use rustc_apfloat::Float;
use rustc_apfloat::ieee::Double;

use super::{MAX_FLOAT_BYTES, split_sign};

/// Beyond this, any significand of at most [`MAX_FLOAT_BYTES`] is out of every format's range.
const MAX_EXPONENT: i32 = 100_000;

pub struct Literal<'a> {
    text: &'a str,
    is_negative: bool,
    /// `None` for infinity.
    finite: Option<Finite<'a>>,
}

struct Finite<'a> {
    is_hexadecimal: bool,
    significand: &'a str,
    exponent: i32,
}

impl<'a> Literal<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (is_negative, unsigned) = split_sign(text);
        let is_infinite =
            unsigned.eq_ignore_ascii_case(b"inf") || unsigned.eq_ignore_ascii_case(b"infinity");
        let finite = if is_infinite { None } else { Some(Finite::parse(unsigned)?) };
        Some(Self { text: str::from_utf8(text).ok()?, is_negative, finite })
    }

    /// Whether a conversion with this result neither underflowed to zero nor overflowed.
    pub fn fits(&self, is_zero: bool, is_infinite: bool) -> bool {
        self.finite.as_ref().is_none_or(|Finite { significand, .. }| {
            !is_infinite && (!is_zero || significand.bytes().all(|byte| b"0.".contains(&byte)))
        })
    }

    pub fn to_double(&self) -> Option<f64> {
        if self.finite.as_ref().is_some_and(|finite| finite.is_hexadecimal) {
            return Some(f64::from_bits(self.to_soft::<Double>()?.to_bits() as u64));
        }
        self.text.parse().ok()
    }

    /// Converts in software, whose time grows with the square of the length.
    pub fn to_soft<F: Float>(&self) -> Option<F> {
        let magnitude = match self.finite {
            _ if self.text.len() > MAX_FLOAT_BYTES => return None,
            None => F::INFINITY,
            Some(Finite { is_hexadecimal, significand, exponent }) => {
                let (prefix, marker) = if is_hexadecimal { ("0x", 'p') } else { ("", 'e') };
                format!("{prefix}{significand}{marker}{exponent}").parse().ok()?
            }
        };
        Some(if self.is_negative { -magnitude } else { magnitude })
    }
}

impl<'a> Finite<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let (radix, marker, text) = match text {
            [b'0', b'x' | b'X', rest @ ..] => (16, b'p', rest),
            _ => (10, b'e', text),
        };
        let is_digit = |byte: u8| char::from(byte).is_digit(radix);
        let length = text.iter().take_while(|&&byte| is_digit(byte) || byte == b'.').count();
        let (significand, rest) = text.split_at(length);
        let points = significand.iter().filter(|&&byte| byte == b'.').count();
        if points > 1 || points == length {
            return None;
        }
        let exponent = match rest {
            [] => 0,
            [first, exponent @ ..] if first.eq_ignore_ascii_case(&marker) => {
                parse_exponent(exponent)?
            }
            _ => return None,
        };
        let significand = str::from_utf8(significand).ok()?;
        Some(Self { is_hexadecimal: radix == 16, significand, exponent })
    }
}

fn parse_exponent(text: &[u8]) -> Option<i32> {
    let (is_negative, digits) = split_sign(text);
    let magnitude = digits.iter().try_fold(0, |value: i32, &byte| {
        Some((value * 10 + char::from(byte).to_digit(10)? as i32).min(MAX_EXPONENT))
    })?;
    (!digits.is_empty()).then_some(if is_negative { -magnitude } else { magnitude })
}
