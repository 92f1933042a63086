//! Commands that read, store, count or remove a range.

use std::ops::Range;

use super::span::{By, Span};
use crate::redis::command::Call;
use crate::redis::command::arguments::{integer, is};
use crate::redis::command::collection::pop::{End, Queue};
use crate::redis::command::collection::{Destination, Layout, report_removed};
use crate::redis::value::{Order, SortedSet};
use crate::redis::{Error, Result};

pub async fn zrange(call: &mut Call<'_>) -> Result<()> {
    read(call, None, None).await
}

pub async fn zrevrange(call: &mut Call<'_>) -> Result<()> {
    read(call, Some(By::Rank), Some(End::Back)).await
}

pub async fn zrangebyscore(call: &mut Call<'_>) -> Result<()> {
    read(call, Some(By::Score), Some(End::Front)).await
}

pub async fn zrevrangebyscore(call: &mut Call<'_>) -> Result<()> {
    read(call, Some(By::Score), Some(End::Back)).await
}

pub async fn zrangebylex(call: &mut Call<'_>) -> Result<()> {
    read(call, Some(By::Lex), Some(End::Front)).await
}

pub async fn zrevrangebylex(call: &mut Call<'_>) -> Result<()> {
    read(call, Some(By::Lex), Some(End::Back)).await
}

/// `by` and `from` are what the command's name has settled. Options may settle the rest.
async fn read(call: &mut Call<'_>, by: Option<By>, from: Option<End>) -> Result<()> {
    let query = Query::parse(&call.args[2..], Options { by, from, ..Options::default() })?;
    let Some(set) = call.db().get::<SortedSet>(call.args[1]).await? else {
        call.reply.array(0);
        return Ok(());
    };
    let range = query.positions(&set).await?;
    let layout = Layout::with_values(query.with_scores, &call.reply);
    layout.begin(&mut call.reply, range.end - range.start);
    set.list_in(range, query.from.inward(), layout, &mut call.reply).await
}

pub async fn zrangestore(call: &mut Call<'_>) -> Result<()> {
    let query = Query::parse(&call.args[3..], Options { is_stored: true, ..Options::default() })?;
    let mut destination = Destination::<SortedSet>::new(call);
    if let Some(source) = call.db().get::<SortedSet>(call.args[2]).await? {
        let mut reader = source.read(query.positions(&source).await?, Order::Forward);
        while let Some((member, score)) = reader.next().await? {
            destination.open().await?.insert(member, score).await?;
        }
    }
    destination.finish(call).await
}

pub async fn zcount(call: &mut Call<'_>) -> Result<()> {
    count(call, By::Score).await
}

pub async fn zlexcount(call: &mut Call<'_>) -> Result<()> {
    count(call, By::Lex).await
}

async fn count(call: &mut Call<'_>, by: By) -> Result<()> {
    let found = locate(call, by).await?;
    call.reply.integer(found.map_or(0, |(_, range)| range.end - range.start));
    Ok(())
}

pub async fn zremrangebyrank(call: &mut Call<'_>) -> Result<()> {
    remove(call, By::Rank).await
}

pub async fn zremrangebyscore(call: &mut Call<'_>) -> Result<()> {
    remove(call, By::Score).await
}

pub async fn zremrangebylex(call: &mut Call<'_>) -> Result<()> {
    remove(call, By::Lex).await
}

async fn remove(call: &mut Call<'_>, by: By) -> Result<()> {
    let mut removed = 0;
    if let Some((set, range)) = locate(call, by).await? {
        removed = range.end - range.start;
        set.remove_range(range).await?;
    }
    report_removed::<SortedSet>(call, call.command.name, removed);
    Ok(())
}

/// What `key min max` covers, if anything.
async fn locate<'a>(call: &Call<'a>, by: By) -> Result<Option<(SortedSet<'a>, Range<u64>)>> {
    let span = Span::parse(by, call.args[2], call.args[3], End::Front)?;
    let Some(set) = call.db().get::<SortedSet>(call.args[1]).await? else { return Ok(None) };
    let range = span.positions(&set).await?;
    Ok((!range.is_empty()).then_some((set, range)))
}

#[derive(Default)]
struct Options {
    by: Option<By>,
    from: Option<End>,
    is_stored: bool,
    with_scores: bool,
    /// LIMIT's offset and count.
    limit: Option<(i64, i64)>,
}

impl Options {
    fn read(&mut self, mut args: &[&[u8]]) -> Result<()> {
        while let [word, rest @ ..] = args {
            args = rest;
            match rest {
                [offset, count, rest @ ..] if is(word, "LIMIT") => {
                    self.limit = Some((integer(offset)?, integer(count)?));
                    args = rest;
                }
                _ if !self.is_stored && is(word, "WITHSCORES") => self.with_scores = true,
                _ if self.from.is_none() && is(word, "REV") => self.from = Some(End::Back),
                _ if self.by.is_none() && is(word, "BYSCORE") => self.by = Some(By::Score),
                _ if self.by.is_none() && is(word, "BYLEX") => self.by = Some(By::Lex),
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(())
    }
}

/// Two bounds and the options after them.
struct Query<'a> {
    span: Span<'a>,
    from: End,
    skip: u64,
    count: u64,
    with_scores: bool,
}

impl<'a> Query<'a> {
    fn parse(args: &[&'a [u8]], mut options: Options) -> Result<Self> {
        options.read(&args[2..])?;
        let Options { by, from, with_scores, limit, .. } = options;
        let (by, from) = (by.unwrap_or(By::Rank), from.unwrap_or(End::Front));
        let (skip, count) = match (by, limit) {
            (_, None) | (By::Rank, Some((_, -1))) => (0, -1),
            (By::Rank, Some(_)) => {
                return Err(Error::fixed(
                    "ERR syntax error, LIMIT is only supported in combination with either \
                     BYSCORE or BYLEX",
                ));
            }
            (_, Some(limit)) => limit,
        };
        if with_scores && by == By::Lex {
            return Err(Error::fixed(
                "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
            ));
        }
        // A negative offset skips everything, and a negative count takes everything.
        let [skip, count] = [skip, count].map(|it| u64::try_from(it).unwrap_or(u64::MAX));
        Ok(Self { span: Span::parse(by, args[0], args[1], from)?, from, skip, count, with_scores })
    }

    async fn positions(&self, set: &SortedSet<'_>) -> Result<Range<u64>> {
        Ok(self.from.part(self.span.positions(set).await?, self.skip, self.count))
    }
}
