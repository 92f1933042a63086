//! Sizes and durations as people write them. A spelling with two meanings is refused.

use std::time::Duration;

use bytesize::{ByteSize, Unit};

/// Reads a number of bytes, such as `4096`, `64GiB` or `1.5 TB`.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let ByteSize(bytes) = text.parse().map_err(|_| {
        format!("{text:?} is not a size; write bytes, or a number and a unit such as \"64GiB\"")
    })?;
    let number = text.trim_end_matches(char::is_alphabetic);
    let (number, unit) = (number.trim_end(), &text[number.len()..]);
    match unit.as_bytes() {
        [prefix] if !prefix.eq_ignore_ascii_case(&b'B') => {
            let prefix = unit.to_uppercase();
            Err(format!(
                "{text:?} could be binary or decimal; write \"{number}{prefix}iB\" (powers of \
                 1024, as Aerospike reads it) or \"{number}{prefix}B\" (powers of 1000)"
            ))
        }
        [prefix @ b'A'..=b'Z', .., b'b'] => {
            let prefix = char::from(*prefix);
            Err(format!(
                "{text:?} could be bits or bytes; write \"{number}{prefix}iB\" or \
                 \"{number}{prefix}B\""
            ))
        }
        _ => Ok(bytes),
    }
}

/// Reads a duration, such as `30d` or `1h 30m`. A plain number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    if let Ok(seconds) = text.trim().parse() {
        return Ok(Duration::from_secs(seconds));
    }
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        let (minutes, months) = (text.replace('M', "min"), text.replace('M', "months"));
        return Err(format!(
            "{text:?} could be minutes or months; write {minutes:?} or {months:?}"
        ));
    }
    humantime::parse_duration(&text.to_lowercase()).map_err(|_| {
        format!("{text:?} is not a duration; write a number and a unit such as \"90s\" or \"30d\"")
    })
}

/// Writes a size exactly, in the largest binary unit that divides it.
pub(super) fn show_size(bytes: u64) -> String {
    let units = [Unit::TebiByte, Unit::GibiByte, Unit::MebiByte, Unit::KibiByte];
    let unit = units.into_iter().find(|unit| bytes > 0 && bytes.is_multiple_of(unit.bytes()));
    let unit = unit.unwrap_or(Unit::Byte);
    format!("{}{}", bytes / unit.bytes(), unit.symbol())
}

/// Writes whole seconds exactly, in the largest unit up to days that divides them.
pub(super) fn show_seconds(seconds: u64) -> String {
    let units = [(86_400, "d"), (3600, "h"), (60, "m")];
    let unit = units.into_iter().find(|&(length, _)| seconds.is_multiple_of(length));
    let (length, symbol) = unit.unwrap_or((1, "s"));
    format!("{}{symbol}", seconds / length)
}
