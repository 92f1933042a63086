//! A value in the file, which knows its key and position and so can word its own mistakes.

use std::fmt::Display;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use toml::Spanned;
use toml::de::DeValue;

use super::error::{Mistake, Result};
use super::{suggest, units};

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    pub key: &'a str,
    toml: &'a Spanned<DeValue<'a>>,
    /// What relative paths are relative to.
    folder: &'a Path,
}

impl<'a> Value<'a> {
    pub fn root(toml: &'a Spanned<DeValue<'a>>, folder: &'a Path) -> Self {
        Self { key: "", toml, folder }
    }

    pub fn mistake(self, cause: impl Display) -> Mistake {
        Mistake { offset: self.toml.span().start, cause: cause.to_string() }
    }

    /// A mistake in the value, worded after its key.
    pub fn invalid(self, cause: impl Display) -> Mistake {
        self.mistake(format_args!("`{}`: {cause}", self.key))
    }

    pub fn expected(self, wanted: &str) -> Mistake {
        let found = match self.toml.get_ref() {
            DeValue::String(text) => format!("{text:?}"),
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            DeValue::Boolean(flag) => flag.to_string(),
            DeValue::Datetime(date) => date.to_string(),
            DeValue::Array(_) => "a list".to_owned(),
            DeValue::Table(_) => "a table".to_owned(),
        };
        self.invalid(format_args!("expected {wanted}, found {found}"))
    }

    pub fn is_table(self) -> bool {
        self.toml.get_ref().is_table()
    }

    pub fn get(self, key: &'a str) -> Option<Self> {
        self.toml.get_ref().get(key).map(|toml| Self { key, toml, ..self })
    }

    /// The values of a table, in file order.
    pub fn entries(self) -> Result<Vec<Self>> {
        let table = self.toml.get_ref().as_table().ok_or_else(|| self.expected("a table"))?;
        let mut entries: Vec<_> =
            table.iter().map(|(key, toml)| Self { key: key.get_ref(), toml, ..self }).collect();
        entries.sort_by_key(|entry| entry.toml.span().start);
        Ok(entries)
    }

    /// The values of a list. Anything else is a list of one.
    pub fn items(self) -> Vec<Self> {
        match self.toml.get_ref() {
            DeValue::Array(items) => items.iter().map(|toml| Self { toml, ..self }).collect(),
            _ => vec![self],
        }
    }

    pub fn text(self, wanted: &str) -> Result<&'a str> {
        self.toml.get_ref().as_str().ok_or_else(|| self.expected(wanted))
    }

    /// Text that no message may repeat.
    pub fn secret(self) -> Result<&'a str> {
        let text = self.toml.get_ref().as_str().filter(|text| !text.is_empty());
        text.ok_or_else(|| self.invalid("expected text in quotes, and not empty"))
    }

    pub fn flag(self) -> Result<bool> {
        self.toml.get_ref().as_bool().ok_or_else(|| self.expected("true or false, without quotes"))
    }

    /// A whole number that is not negative, quoted or not.
    fn number(self) -> Option<u64> {
        match self.toml.get_ref() {
            DeValue::Integer(number) => u64::from_str_radix(number.as_str(), number.radix()).ok(),
            DeValue::String(text) => text.trim().parse().ok(),
            _ => None,
        }
    }

    pub fn is_word(self, word: &str) -> bool {
        self.toml.get_ref().as_str().is_some_and(|text| suggest::normalized(text) == word)
    }

    pub fn integer<T>(self, range: RangeInclusive<T>) -> Result<T>
    where
        T: TryFrom<u64> + PartialOrd + Display,
    {
        let number = self.number().and_then(|number| T::try_from(number).ok());
        number.filter(|number| range.contains(number)).ok_or_else(|| {
            self.expected(&format!("a whole number from {} to {}", range.start(), range.end()))
        })
    }

    pub fn size(self, range: RangeInclusive<u64>) -> Result<u64> {
        let bytes = match self.number() {
            Some(bytes) => bytes,
            None => units::parse_size(self.text("a size such as \"64GiB\"")?)
                .map_err(|cause| self.invalid(cause))?,
        };
        if !range.contains(&bytes) {
            let (least, most) = (units::show_size(*range.start()), units::show_size(*range.end()));
            return Err(self.invalid(format_args!("{bytes} bytes is outside {least} to {most}")));
        }
        Ok(bytes)
    }

    pub fn duration(self) -> Result<Duration> {
        match self.number() {
            Some(seconds) => Ok(Duration::from_secs(seconds)),
            None => units::parse_duration(self.text("a duration such as \"90s\" or \"30d\"")?)
                .map_err(|cause| self.invalid(cause)),
        }
    }

    /// A duration of a whole number of `unit`s, which a bare number counts, as Redis's settings do.
    pub fn duration_in(self, unit: Duration, range: RangeInclusive<u64>) -> Result<Duration> {
        let units = |count: u64| unit.saturating_mul(count.try_into().unwrap_or(u32::MAX));
        let (least, most) = (units(*range.start()), units(*range.end()));
        let duration = self.number().map_or_else(|| self.duration(), |count| Ok(units(count)))?;
        if !(least..=most).contains(&duration) || duration.as_nanos() % unit.as_nanos() != 0 {
            return Err(self.expected(&format!("{least:?} to {most:?}, in steps of {unit:?}")));
        }
        Ok(duration)
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        if let Some(&(_, choice)) = choices.iter().find(|(word, _)| self.is_word(word)) {
            return Ok(choice);
        }
        let words = || choices.iter().map(|&(word, _)| word);
        let quoted: Vec<_> = words().map(|word| format!("{word:?}")).collect();
        let mut mistake = self.expected(&quoted.join(" or "));
        let text = self.toml.get_ref().as_str();
        if let Some(meant) = text.and_then(|text| suggest::nearest(text, words())) {
            mistake.cause += &format!("; did you mean {meant:?}?");
        }
        Err(mistake)
    }

    pub fn address(self) -> Result<SocketAddr> {
        const WANTED: &str = "an IP address and a port, such as \"127.0.0.1:3000\"";
        self.text(WANTED)?.trim().parse().map_err(|_| self.expected(WANTED))
    }

    pub fn path(self) -> Result<PathBuf> {
        let text = self.text("a path in quotes")?;
        if text.is_empty() || text != text.trim() {
            return Err(self.expected("a path with no space at either end"));
        }
        if text.starts_with(['~', '$']) {
            return Err(self.expected("a path written in full, as `~` and `$` are not expanded"));
        }
        Ok(self.folder.join(text).components().collect())
    }
}
