//! The options of SET and GETEX. Each may be repeated, but not mixed with its rivals.

use crate::redis::command::arguments::is;
use crate::redis::command::deadline::Form;
use crate::redis::{Error, Result};

/// What is to become of the key's deadline.
#[derive(Clone, Copy, Default)]
pub enum Expiry<'a> {
    #[default]
    Unsaid,
    Keep,
    Remove,
    Given(Form, &'a [u8]),
}

#[derive(Default)]
pub struct Options<'a> {
    /// True after XX and false after NX.
    pub must_exist: Option<bool>,
    pub returns_old: bool,
    pub expiry: Expiry<'a>,
}

impl<'a> Options<'a> {
    pub fn of_set(arguments: &[&'a [u8]]) -> Result<Self> {
        Self::parse(arguments, true)
    }

    pub fn of_getex(arguments: &[&'a [u8]]) -> Result<Expiry<'a>> {
        Ok(Self::parse(arguments, false)?.expiry)
    }

    fn parse(arguments: &[&'a [u8]], is_set: bool) -> Result<Self> {
        let mut options = Self::default();
        let mut arguments = arguments.iter();
        while let Some(word) = arguments.next() {
            if let Some(form) = Form::named(word) {
                options.choose(Expiry::Given(form, arguments.next().ok_or(Error::SYNTAX)?))?;
            } else if is_set && is(word, "NX") && options.must_exist != Some(true) {
                options.must_exist = Some(false);
            } else if is_set && is(word, "XX") && options.must_exist != Some(false) {
                options.must_exist = Some(true);
            } else if is_set && is(word, "GET") {
                options.returns_old = true;
            } else if is_set && is(word, "KEEPTTL") {
                options.choose(Expiry::Keep)?;
            } else if !is_set && is(word, "PERSIST") {
                options.choose(Expiry::Remove)?;
            } else {
                return Err(Error::SYNTAX);
            }
        }
        Ok(options)
    }

    fn choose(&mut self, expiry: Expiry<'a>) -> Result<()> {
        use Expiry::*;
        match (std::mem::replace(&mut self.expiry, expiry), expiry) {
            (Unsaid, _) | (Keep, Keep) | (Remove, Remove) => Ok(()),
            (Given(old, _), Given(new, _)) if old == new => Ok(()),
            _ => Err(Error::SYNTAX),
        }
    }
}
