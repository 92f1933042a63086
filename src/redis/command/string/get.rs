//! Commands that read whole strings.

use super::options::{Expiry, Options};
use super::reply_text;
use crate::redis::command::key::{counted, delete};
use crate::redis::command::{Call, deadline};
use crate::redis::value::Text;
use crate::redis::{Error, Result};

pub async fn get(call: &mut Call<'_>) -> Result<()> {
    let text = call.db().get::<Text>(call.args[1]).await?;
    reply_text(&mut call.reply, text.as_ref()).await
}

pub async fn mget(call: &mut Call<'_>) -> Result<()> {
    let (db, keys) = (call.db(), &call.args[1..]);
    call.reply.array(keys.len() as u64);
    for key in keys {
        let text = match db.get::<Text>(key).await {
            Err(error) if error == Error::WRONG_TYPE => None,
            text => text?,
        };
        reply_text(&mut call.reply, text.as_ref()).await?;
        call.reply.check_size()?;
    }
    Ok(())
}

pub async fn getdel(call: &mut Call<'_>) -> Result<()> {
    let (db, key) = (call.db(), call.args[1]);
    let text = counted(call, db.get::<Text>(key)).await?;
    reply_text(&mut call.reply, text.as_ref()).await?;
    delete(db, key).await.map(drop)
}

pub async fn getex(call: &mut Call<'_>) -> Result<()> {
    let (db, key) = (call.db(), call.args[1]);
    let expiry = Options::of_getex(&call.args[2..])?;
    let text = counted(call, db.get::<Text>(key)).await?;
    reply_text(&mut call.reply, text.as_ref()).await?;
    match expiry {
        Expiry::Given(form, time) if text.is_some() => {
            let deadline_ms = form.positive_deadline(time, db.now_ms(), call.command.name)?;
            deadline::apply(db, key, deadline_ms).await
        }
        Expiry::Remove => deadline::remove(db, key).await.map(drop),
        _ => Ok(()),
    }
}
