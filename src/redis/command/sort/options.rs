//! SORT's arguments.

use std::ops::Range;

use super::pattern::Pattern;
use crate::redis::command::arguments::{self, is};
use crate::redis::value::Order;
use crate::redis::{Error, Result};

pub struct Options<'a> {
    /// False after a BY whose pattern has no star.
    pub sorts: bool,
    pub is_alphabetic: bool,
    pub order: Order,
    pub by: Option<Pattern<'a>>,
    /// What is given for each element. Never empty.
    pub gets: Vec<Pattern<'a>>,
    pub destination: Option<&'a [u8]>,
    offset: i64,
    /// Negative for no limit.
    count: i64,
}

impl<'a> Options<'a> {
    pub fn parse(mut arguments: &[&'a [u8]], may_store: bool) -> Result<Self> {
        let mut options = Self {
            sorts: true,
            is_alphabetic: false,
            order: Order::Forward,
            by: None,
            gets: Vec::new(),
            destination: None,
            offset: 0,
            count: -1,
        };
        let mut next = || arguments.split_off_first().copied().ok_or(Error::SYNTAX);
        while let Ok(word) = next() {
            match word {
                _ if is(word, "ASC") => options.order = Order::Forward,
                _ if is(word, "DESC") => options.order = Order::Backward,
                _ if is(word, "ALPHA") => options.is_alphabetic = true,
                _ if is(word, "GET") => options.gets.push(Pattern::parse(next()?)),
                _ if is(word, "STORE") && may_store => options.destination = Some(next()?),
                _ if is(word, "LIMIT") => {
                    let (offset, count) = (next()?, next()?);
                    options.offset = arguments::integer(offset)?;
                    options.count = arguments::integer(count)?;
                }
                _ if is(word, "BY") => {
                    let pattern = Pattern::parse(next()?);
                    options.sorts &= matches!(pattern, Pattern::Key { .. });
                    options.by = Some(pattern);
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        if options.gets.is_empty() {
            options.gets.push(Pattern::Element);
        }
        Ok(options)
    }

    /// The places that LIMIT selects among `len` ordered elements.
    pub fn window(&self, len: u64) -> Range<u64> {
        let start = u64::try_from(self.offset).unwrap_or(0).min(len);
        start..u64::try_from(self.count).map_or(len, |count| len.min(start + count))
    }
}
