//! Arguments that several families of commands share.

use std::ops::Range;

use crate::redis::{Error, Result, glob, number};

/// Whether `argument` is `word`, in any case.
pub fn is(argument: &[u8], word: &str) -> bool {
    argument.eq_ignore_ascii_case(word.as_bytes())
}

pub fn integer(argument: &[u8]) -> Result<i64> {
    number::integer(argument).ok_or(Error::NOT_INTEGER)
}

/// An integer that must also fit in 32 bits.
pub fn small_integer(argument: &[u8]) -> Result<i32> {
    const OUT_OF_RANGE: Error =
        Error::fixed("ERR value is out of range, value must between -2147483648 and 2147483647");
    integer(argument)?.try_into().map_err(|_| OUT_OF_RANGE)
}

pub fn float(argument: &[u8]) -> Result<f64> {
    number::float(argument).ok_or(Error::NOT_FLOAT)
}

/// The positions from `start` to `end` inclusive, as LRANGE and ZRANGE take them: negative ones
/// count from the end, and the part outside `0..len` is left out. An empty range is `0..0`.
pub fn index_range(start: i64, end: i64, len: u64) -> Range<u64> {
    let position = |index: i64| i128::from(index) + if index < 0 { i128::from(len) } else { 0 };
    let clamp = |position: i128| position.clamp(0, len.into()) as u64;
    let range = clamp(position(start))..clamp(position(end) + 1);
    if range.is_empty() { 0..0 } else { range }
}

/// The cursor of SCAN and its kin.
pub fn cursor(argument: &[u8]) -> Result<u64> {
    number::cursor(argument).ok_or(Error::fixed("ERR invalid cursor"))
}

/// What a scan goes through, which decides the options that it takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scanned {
    Keys,
    Fields,
    Members,
}

/// The arguments after a scan's cursor.
pub struct ScanOptions<'a> {
    pub count: usize,
    pattern: Option<&'a [u8]>,
    /// SCAN's TYPE.
    pub type_name: Option<&'a [u8]>,
    /// False after HSCAN's NOVALUES.
    pub has_values: bool,
}

impl<'a> ScanOptions<'a> {
    pub fn parse(mut arguments: &[&'a [u8]], scanned: Scanned) -> Result<Self> {
        let mut options = Self { count: 10, pattern: None, type_name: None, has_values: true };
        loop {
            arguments = match arguments {
                [] => return Ok(options),
                [word, count, rest @ ..] if is(word, "COUNT") => {
                    let count = usize::try_from(integer(count)?).ok();
                    options.count = count.filter(|&count| count > 0).ok_or(Error::SYNTAX)?;
                    rest
                }
                [word, pattern, rest @ ..] if is(word, "MATCH") => {
                    options.pattern = Some(glob::check(pattern)?);
                    rest
                }
                [word, name, rest @ ..] if is(word, "TYPE") && scanned == Scanned::Keys => {
                    options.type_name = Some(name);
                    rest
                }
                [word, rest @ ..] if is(word, "NOVALUES") => {
                    if scanned != Scanned::Fields {
                        return Err(Error::fixed("ERR NOVALUES option can only be used in HSCAN"));
                    }
                    options.has_values = false;
                    rest
                }
                _ => return Err(Error::SYNTAX),
            };
        }
    }

    /// Whether `name` passes MATCH.
    pub fn matches(&self, name: &[u8]) -> bool {
        self.pattern.is_none_or(|pattern| glob::matches(pattern, name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn index_ranges_are_cut_to_the_length() {
        assert_eq!(index_range(0, -1, 5), 0..5);
        assert_eq!(index_range(-2, 9, 5), 3..5);
        assert_eq!(index_range(i64::MIN, i64::MAX, 5), 0..5);
        assert_eq!(index_range(0, -6, 5), 0..0);
        assert_eq!(index_range(3, 2, 5), 0..0);
        assert_eq!(index_range(5, 7, 5), 0..0);
        assert_eq!(index_range(0, -1, 0), 0..0);
    }
}
