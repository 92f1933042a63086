//! Pushes, pops and moves.

use crate::redis::command::Call;
use crate::redis::command::collection::Layout;
use crate::redis::command::collection::pop::{self, End, Queue};
use crate::redis::notify::Class;
use crate::redis::value::{Kind, List};
use crate::redis::{Error, Result};

const PUSH_EVENTS: [&str; 2] = ["lpush", "rpush"];

pub async fn lpush(call: &mut Call<'_>) -> Result<()> {
    push(call, End::Front).await
}

pub async fn rpush(call: &mut Call<'_>) -> Result<()> {
    push(call, End::Back).await
}

pub async fn lpushx(call: &mut Call<'_>) -> Result<()> {
    push_if_present(call, End::Front).await
}

pub async fn rpushx(call: &mut Call<'_>) -> Result<()> {
    push_if_present(call, End::Back).await
}

async fn push(call: &mut Call<'_>, end: End) -> Result<()> {
    let (db, key) = (call.db(), call.args[1]);
    let list = db.get_or_create::<List>(key).await?;
    for element in &call.args[2..] {
        list.insert(end.pick([0, list.len()]), element).await?;
    }
    db.notify(Class::LIST, end.pick(PUSH_EVENTS), key);
    call.reply.integer(list.len());
    Ok(())
}

async fn push_if_present(call: &mut Call<'_>, end: End) -> Result<()> {
    if call.db().get::<List>(call.args[1]).await?.is_some() {
        return push(call, end).await;
    }
    call.reply.integer(0);
    Ok(())
}

pub async fn lpop(call: &mut Call<'_>) -> Result<()> {
    pop(call, End::Front).await
}

pub async fn rpop(call: &mut Call<'_>) -> Result<()> {
    pop(call, End::Back).await
}

async fn pop(call: &mut Call<'_>, end: End) -> Result<()> {
    let key = call.args[1];
    let count = pop::optional_count(call.args, || Error::arity(call.command.name))?;
    match (call.db().get::<List>(key).await?, count) {
        (None, None) => call.reply.null(),
        (None, Some(_)) => call.reply.null_array(),
        (Some(list), None) => pop::take(call, (key, &list), end, 1, Layout::Names).await?,
        (Some(list), Some(count)) => {
            pop::take_array(call, (key, &list), end, count, Layout::Names).await?;
        }
    }
    Ok(())
}

pub async fn blpop(call: &mut Call<'_>) -> Result<()> {
    pop::one_or_block::<List>(call, End::Front).await
}

pub async fn brpop(call: &mut Call<'_>) -> Result<()> {
    pop::one_or_block::<List>(call, End::Back).await
}

pub async fn lmove(call: &mut Call<'_>) -> Result<()> {
    Move::parse(call.args)?.at_once(call).await
}

pub async fn rpoplpush(call: &mut Call<'_>) -> Result<()> {
    Move::BACK_TO_FRONT.at_once(call).await
}

pub async fn blmove(call: &mut Call<'_>) -> Result<()> {
    Move::parse(call.args)?.or_block(call, call.args[5]).await
}

pub async fn brpoplpush(call: &mut Call<'_>) -> Result<()> {
    Move::BACK_TO_FRONT.or_block(call, call.args[3]).await
}

/// One element's way from the first key to the second.
struct Move {
    from: End,
    to: End,
}

impl Move {
    const BACK_TO_FRONT: Self = Self { from: End::Back, to: End::Front };

    fn parse(args: &[&[u8]]) -> Result<Self> {
        Ok(Self { from: End::parse::<List>(args[3])?, to: End::parse::<List>(args[4])? })
    }

    async fn at_once(self, call: &mut Call<'_>) -> Result<()> {
        let (db, source_key, destination_key) = (call.db(), call.args[1], call.args[2]);
        let Some(source) = db.get::<List>(source_key).await? else {
            call.reply.null();
            return Ok(());
        };
        let destination = db.get_or_create::<List>(destination_key).await?;
        let outermost = || self.from.part(0..source.len(), 0, 1);
        let element = source.get(outermost().start).await?;
        // Added first: a list that is rotated must never be empty, or it would lose its expiry.
        destination.insert(self.to.pick([0, destination.len()]), &element).await?;
        source.remove(outermost()).await?;
        db.notify(Class::LIST, self.to.pick(PUSH_EVENTS), destination_key);
        db.notify_removal(Class::LIST, self.from.pick(List::POP_EVENTS), source_key);
        call.reply.bulk(&element);
        Ok(())
    }

    async fn or_block(self, call: &mut Call<'_>, seconds: &[u8]) -> Result<()> {
        let (db, source_key) = (call.db(), call.args[1]);
        let timeout = pop::timeout(seconds, db.now_ms())?;
        if !call.may_block() || db.get::<List>(source_key).await?.is_some() {
            return self.at_once(call).await;
        }
        call.reply.null_array();
        call.block(&[source_key], Kind::List, timeout);
        Ok(())
    }
}
