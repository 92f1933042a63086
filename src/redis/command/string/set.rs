//! Commands that replace whole strings. They read the old value only if asked for it or its TTL.

use super::options::{Expiry, Options};
use super::reply_text;
use crate::redis::command::Call;
use crate::redis::command::deadline::Form;
use crate::redis::command::key::counted;
use crate::redis::keyspace::{Db, Ttl};
use crate::redis::notify::Class;
use crate::redis::value::Text;
use crate::redis::{Error, Result};

pub async fn set(call: &mut Call<'_>) -> Result<()> {
    let options = Options::of_set(&call.args[3..])?;
    set_with(call, call.args[2], options).await
}

pub async fn getset(call: &mut Call<'_>) -> Result<()> {
    set_with(call, call.args[2], Options { returns_old: true, ..Options::default() }).await
}

pub async fn setex(call: &mut Call<'_>) -> Result<()> {
    let expiry = Expiry::Given(Form::Ex, call.args[2]);
    set_with(call, call.args[3], Options { expiry, ..Options::default() }).await
}

pub async fn psetex(call: &mut Call<'_>) -> Result<()> {
    let expiry = Expiry::Given(Form::Px, call.args[2]);
    set_with(call, call.args[3], Options { expiry, ..Options::default() }).await
}

async fn set_with(call: &mut Call<'_>, value: &[u8], options: Options<'_>) -> Result<()> {
    let (db, key) = (call.db(), call.args[1]);
    let ttl = match options.expiry {
        Expiry::Unsaid | Expiry::Remove => Ttl::Never,
        Expiry::Keep => Ttl::Keep,
        Expiry::Given(form, time) => {
            Ttl::At(form.positive_deadline(time, db.now_ms(), call.command.name)?)
        }
    };
    let is_allowed = match options.must_exist {
        Some(must_exist) => db.kind(key).await?.is_some() == must_exist,
        None => true,
    };
    if options.returns_old {
        let old = counted(call, db.get::<Text>(key)).await?;
        reply_text(&mut call.reply, old.as_ref()).await?;
    } else if is_allowed {
        call.reply.ok();
    } else {
        call.reply.null();
    }
    if is_allowed { store(db, key, value, ttl).await } else { Ok(()) }
}

async fn store(db: Db<'_>, key: &[u8], value: &[u8], ttl: Ttl) -> Result<()> {
    db.set(key, value, ttl).await?;
    db.notify(Class::STRING, "set", key);
    if let Ttl::At(deadline_ms) = ttl {
        db.notify(Class::GENERIC, "expire", key);
        if deadline_ms <= db.now_ms() {
            db.delete(key).await?;
            db.notify(Class::EXPIRED, "expired", key);
        }
    }
    Ok(())
}

pub async fn mset(call: &mut Call<'_>) -> Result<()> {
    for [key, value] in pairs(call)? {
        store(call.db(), key, value, Ttl::Never).await?;
    }
    call.reply.ok();
    Ok(())
}

/// MSETNX, and SETNX, which is the same with one pair.
pub async fn msetnx(call: &mut Call<'_>) -> Result<()> {
    let (db, pairs) = (call.db(), pairs(call)?);
    for [key, _] in pairs {
        if db.kind(key).await?.is_some() {
            call.reply.flag(false);
            return Ok(());
        }
    }
    for [key, value] in pairs {
        store(db, key, value, Ttl::Never).await?;
    }
    call.reply.flag(true);
    Ok(())
}

fn pairs<'a>(call: &Call<'a>) -> Result<&'a [[&'a [u8]; 2]]> {
    match call.args[1..].as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(Error::arity(call.command.name)),
    }
}
