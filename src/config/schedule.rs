//! Rates that depend on the time of day.

use jiff::civil::Time;

use super::cluster::{read_migrate_rate, show_migrate_rate};
use super::error::Result;
use super::value::Value;

const DAY_MINUTES: u16 = 24 * 60;

/// The `migrate-schedule` setting: periods of the day that do not overlap, each with a rate.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule(Vec<Period>);

/// In minutes. It may run past midnight.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Period {
    start: u16,
    length: u16,
    rate: Option<u64>,
}

impl Period {
    fn contains(self, minute: u16) -> bool {
        (minute + DAY_MINUTES - self.start) % DAY_MINUTES < self.length
    }
}

impl Schedule {
    /// The rate of the period that `time` is in, or else `otherwise`.
    pub fn rate_at(&self, time: Time, otherwise: Option<u64>) -> Option<u64> {
        let minute = time.hour() as u16 * 60 + time.minute() as u16;
        self.0.iter().find(|it| it.contains(minute)).map_or(otherwise, |it| it.rate)
    }

    pub(super) fn read(table: Value<'_>) -> Result<Self> {
        let example = "a table such as { \"08:00-20:00\" = \"20MiB\" }";
        let mut periods = Vec::<Period>::new();
        for entry in table.entries().map_err(|_| table.expected(example))? {
            let times = entry.key.split_once(['-', '–']);
            let times = times.and_then(|(start, end)| parse_time(start).zip(parse_time(end)));
            let (start, end) = times.ok_or_else(|| {
                entry.invalid("expected two times on the 24-hour clock, such as \"22:00-06:30\"")
            })?;
            let length = if end > start { end - start } else { end + DAY_MINUTES - start };
            if start == end || length == 0 {
                return Err(entry.invalid("is empty; a whole day is \"00:00-24:00\""));
            }
            let new =
                Period { start: start % DAY_MINUTES, length, rate: read_migrate_rate(entry)? };
            if periods.iter().any(|old| old.contains(new.start) || new.contains(old.start)) {
                return Err(entry.invalid("overlaps an earlier period"));
            }
            periods.push(new);
        }
        periods.sort_by_key(|period| period.start);
        Ok(Self(periods))
    }

    pub(super) fn show(&self) -> toml::Value {
        let clock = |minute: u16| format!("{:02}:{:02}", minute / 60, minute % 60);
        let entries = self.0.iter().filter_map(|period| {
            let end = (period.start + period.length - 1) % DAY_MINUTES + 1;
            Some((
                format!("{}-{}", clock(period.start), clock(end)),
                show_migrate_rate(period.rate)?,
            ))
        });
        toml::Value::Table(entries.collect())
    }
}

/// Minutes since midnight. `24:00` is the end of the day.
fn parse_time(text: &str) -> Option<u16> {
    match text.trim() {
        "24:00" => Some(DAY_MINUTES),
        text => {
            Time::strptime("%H:%M", text).ok().map(|it| it.hour() as u16 * 60 + it.minute() as u16)
        }
    }
}
