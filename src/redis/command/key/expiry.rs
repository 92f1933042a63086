//! Commands that set and show when keys expire.

use crate::redis::command::Call;
use crate::redis::command::arguments::{self, is};
use crate::redis::command::deadline::{self, Form};
use crate::redis::{Error, Result};

pub async fn expire(call: &mut Call<'_>) -> Result<()> {
    set(call, Form::Ex).await
}

pub async fn pexpire(call: &mut Call<'_>) -> Result<()> {
    set(call, Form::Px).await
}

pub async fn expireat(call: &mut Call<'_>) -> Result<()> {
    set(call, Form::ExAt).await
}

pub async fn pexpireat(call: &mut Call<'_>) -> Result<()> {
    set(call, Form::PxAt).await
}

pub async fn ttl(call: &mut Call<'_>) -> Result<()> {
    show(call, Form::Ex).await
}

pub async fn pttl(call: &mut Call<'_>) -> Result<()> {
    show(call, Form::Px).await
}

pub async fn expiretime(call: &mut Call<'_>) -> Result<()> {
    show(call, Form::ExAt).await
}

pub async fn pexpiretime(call: &mut Call<'_>) -> Result<()> {
    show(call, Form::PxAt).await
}

pub async fn persist(call: &mut Call<'_>) -> Result<()> {
    let had_deadline = deadline::remove(call.db(), call.args[1]).await?;
    call.reply.flag(had_deadline);
    Ok(())
}

async fn set(call: &mut Call<'_>, form: Form) -> Result<()> {
    let (db, key) = (call.db(), call.args[1]);
    let conditions = Conditions::parse(&call.args[3..])?;
    let new = form.deadline(arguments::integer(call.args[2])?, db.now_ms(), call.command.name)?;
    let new = u64::try_from(new).unwrap_or(0);
    let is_allowed = db.expiry(key).await?.is_some_and(|old| conditions.allow(old, new));
    if is_allowed {
        deadline::apply(db, key, new).await?;
    }
    call.reply.flag(is_allowed);
    Ok(())
}

async fn show(call: &mut Call<'_>, form: Form) -> Result<()> {
    let db = call.db();
    match db.expiry(call.args[1]).await? {
        None => call.reply.integer(-2),
        Some(None) => call.reply.integer(-1),
        Some(Some(deadline_ms)) => call.reply.integer(form.express(deadline_ms, db.now_ms())),
    }
    Ok(())
}

#[derive(Default)]
struct Conditions {
    needs_none: bool,
    needs_some: bool,
    must_be_later: bool,
    must_be_earlier: bool,
}

impl Conditions {
    fn parse(arguments: &[&[u8]]) -> Result<Self> {
        let mut it = Self::default();
        for word in arguments {
            match word {
                _ if is(word, "NX") => it.needs_none = true,
                _ if is(word, "XX") => it.needs_some = true,
                _ if is(word, "GT") => it.must_be_later = true,
                _ if is(word, "LT") => it.must_be_earlier = true,
                _ => return Err(Error::quoting("ERR Unsupported option ", word, "")),
            }
        }
        if it.needs_none && (it.needs_some || it.must_be_later || it.must_be_earlier) {
            return Err(Error::fixed(
                "ERR NX and XX, GT or LT options at the same time are not compatible",
            ));
        }
        if it.must_be_later && it.must_be_earlier {
            return Err(Error::fixed("ERR GT and LT options at the same time are not compatible"));
        }
        Ok(it)
    }

    /// Having no deadline counts as later than any.
    fn allow(&self, old: Option<u64>, new: u64) -> bool {
        let Some(old) = old else { return !self.needs_some && !self.must_be_later };
        !self.needs_none
            && (!self.must_be_later || new > old)
            && (!self.must_be_earlier || new < old)
    }
}
