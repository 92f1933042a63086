//! Values as `CONFIG SET` takes them. Errors are worded as in Redis.

use std::fmt::Display;
use std::ops::RangeInclusive;

use crate::redis::number;

pub type Parsed<T> = Result<T, String>;

pub fn integer(text: &str) -> Parsed<i64> {
    number::integer(text.as_bytes()).ok_or("argument couldn't be parsed into an integer".into())
}

pub fn count(text: &str, range: RangeInclusive<u64>) -> Parsed<u64> {
    within(integer(text)?, range)
}

/// In Redis `k` is 1000 and `kb` is 1024.
pub fn bytes(text: &str, range: RangeInclusive<u64>) -> Parsed<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit: Option<u64> = match text[digits.len()..].to_lowercase().as_str() {
        "" | "b" => Some(1),
        "k" => Some(1000),
        "kb" => Some(1 << 10),
        "m" => Some(1_000_000),
        "mb" => Some(1 << 20),
        "g" => Some(1_000_000_000),
        "gb" => Some(1 << 30),
        _ => None,
    };
    let bytes = unit.and_then(|unit| unit.checked_mul(digits.parse().ok()?));
    within(bytes.ok_or("argument must be a memory value")?, range)
}

pub fn switch(text: &str) -> Parsed<bool> {
    match text.to_lowercase().as_str() {
        "yes" => Ok(true),
        "no" => Ok(false),
        _ => Err("argument must be 'yes' or 'no'".into()),
    }
}

pub fn show_switch(is_on: bool) -> String {
    if is_on { "yes" } else { "no" }.into()
}

/// Whether two spellings mean the same, such as `512mb` and `536870912`.
pub fn is_same(given: &str, value: &str) -> bool {
    given.eq_ignore_ascii_case(value)
        || bytes(given, 0..=u64::MAX).is_ok_and(|bytes| bytes.to_string() == value)
}

pub fn within<T: PartialOrd + Display>(
    value: impl TryInto<T>,
    range: RangeInclusive<T>,
) -> Parsed<T> {
    value.try_into().ok().filter(|value| range.contains(value)).ok_or_else(|| {
        format!("argument must be between {} and {} inclusive", range.start(), range.end())
    })
}
