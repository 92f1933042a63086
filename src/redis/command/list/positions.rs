//! Commands that name elements by their index.

use crate::redis::command::Call;
use crate::redis::command::arguments::{index_range, integer};
use crate::redis::command::collection::{Collection, Layout};
use crate::redis::notify::Class;
use crate::redis::value::List;
use crate::redis::{Error, Result};

pub async fn lindex(call: &mut Call<'_>) -> Result<()> {
    let mut element = None;
    if let Some(list) = call.db().get::<List>(call.args[1]).await?
        && let Some(position) = position(&list, call.args[2])?
    {
        element = Some(list.get(position).await?);
    }
    call.reply.optional(element.as_deref());
    Ok(())
}

pub async fn lset(call: &mut Call<'_>) -> Result<()> {
    let (db, key) = (call.db(), call.args[1]);
    let list = db.get::<List>(key).await?.ok_or(Error::NO_SUCH_KEY)?;
    let position = position(&list, call.args[2])?.ok_or(Error::fixed("ERR index out of range"))?;
    list.set(position, call.args[3]).await?;
    db.notify(Class::LIST, "lset", key);
    call.reply.ok();
    Ok(())
}

/// A negative index counts from the back.
fn position(list: &List<'_>, index: &[u8]) -> Result<Option<u64>> {
    let index = integer(index)?;
    let origin = if index < 0 { list.len() } else { 0 };
    Ok(origin.checked_add_signed(index).filter(|&position| position < list.len()))
}

pub async fn lrange(call: &mut Call<'_>) -> Result<()> {
    let (start, stop) = (integer(call.args[2])?, integer(call.args[3])?);
    let Some(list) = call.db().get::<List>(call.args[1]).await? else {
        call.reply.array(0);
        return Ok(());
    };
    let range = index_range(start, stop, list.len());
    call.reply.array(range.end - range.start);
    list.list(range, Layout::Names, &mut call.reply).await
}

pub async fn ltrim(call: &mut Call<'_>) -> Result<()> {
    let (db, key) = (call.db(), call.args[1]);
    let (start, stop) = (integer(call.args[2])?, integer(call.args[3])?);
    if let Some(list) = db.get::<List>(key).await? {
        let kept = index_range(start, stop, list.len());
        for dropped in [kept.end..list.len(), 0..kept.start] {
            if !dropped.is_empty() {
                list.remove(dropped).await?;
            }
        }
        db.notify_removal(Class::LIST, "ltrim", key);
    }
    call.reply.ok();
    Ok(())
}
