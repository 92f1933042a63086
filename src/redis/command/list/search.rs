//! Commands that look for elements by their content, reading from one end until they are done.

use std::ops::Range;

use crate::redis::command::Call;
use crate::redis::command::arguments::is;
use crate::redis::command::collection::pop::End;
use crate::redis::command::collection::{limit, report_removed, signed_count};
use crate::redis::notify::Class;
use crate::redis::value::List;
use crate::redis::{Error, Result};

/// How many runs of matches LREM notes before it stops reading to remove them.
const MAX_NOTED_RUNS: usize = 4096;

/// Gives `found` the position of each `wanted` element in `range`, from one end, for as long as it
/// returns true.
async fn search(
    list: &List<'_>,
    wanted: &[u8],
    (range, from): (Range<u64>, End),
    mut found: impl FnMut(u64) -> Result<bool>,
) -> Result<()> {
    let mut reader = list.read(range.clone(), from.inward());
    let mut passed = 0;
    while let Some(element) = reader.next().await? {
        if element == wanted && !found(from.part(range.clone(), passed, 1).start)? {
            break;
        }
        passed += 1;
    }
    Ok(())
}

fn start_for(signed: i64) -> End {
    if signed < 0 { End::Back } else { End::Front }
}

pub async fn linsert(call: &mut Call<'_>) -> Result<()> {
    let (db, key) = (call.db(), call.args[1]);
    let is_after = is(call.args[2], "AFTER");
    if !is_after && !is(call.args[2], "BEFORE") {
        return Err(Error::SYNTAX);
    }
    let Some(list) = db.get::<List>(key).await? else {
        call.reply.integer(0);
        return Ok(());
    };
    let mut pivot = None;
    search(&list, call.args[3], (0..list.len(), End::Front), |position| {
        pivot = Some(position);
        Ok(false)
    })
    .await?;
    let Some(pivot) = pivot else {
        call.reply.integer(-1);
        return Ok(());
    };
    list.insert(pivot + u64::from(is_after), call.args[4]).await?;
    db.notify(Class::LIST, "linsert", key);
    call.reply.integer(list.len());
    Ok(())
}

pub async fn lrem(call: &mut Call<'_>) -> Result<()> {
    let count = signed_count(call.args[2])?;
    let most = if count == 0 { u64::MAX } else { count.unsigned_abs() };
    let removed = match call.db().get::<List>(call.args[1]).await? {
        Some(list) => remove_matches(&list, call.args[3], start_for(count), most).await?,
        None => 0,
    };
    report_removed::<List>(call, "lrem", removed);
    Ok(())
}

async fn remove_matches(list: &List<'_>, unwanted: &[u8], from: End, most: u64) -> Result<u64> {
    let (mut removed, mut unread) = (0, list.len());
    while unread > 0 {
        let range = from.part(0..list.len(), list.len() - unread, unread);
        let mut runs: Vec<Range<u64>> = Vec::new();
        unread = 0;
        search(list, unwanted, (range.clone(), from), |position| {
            match runs.last_mut() {
                Some(run) if run.end == position => run.end += 1,
                Some(run) if run.start == position + 1 => run.start -= 1,
                _ => runs.push(position..position + 1),
            }
            removed += 1;
            if removed < most && runs.len() == MAX_NOTED_RUNS {
                unread = from.pick([range.end - position - 1, position - range.start]);
                return Ok(false);
            }
            Ok(removed < most)
        })
        .await?;
        // Highest first, so that the others stay where they were seen.
        if from == End::Front {
            runs.reverse();
        }
        for run in runs {
            list.remove(run).await?;
        }
    }
    Ok(removed)
}

pub async fn lpos(call: &mut Call<'_>) -> Result<()> {
    let Lookup { rank, count, max_length } = Lookup::parse(&call.args[3..])?;
    let list = call.db().get::<List>(call.args[1]).await?;
    let (reply, from) = (&mut call.reply, start_for(rank));
    let mark = reply.mark();
    let (mut seen, mut given) = (0, 0);
    if let Some(list) = list {
        let range = from.part(0..list.len(), 0, max_length);
        search(&list, call.args[2], (range, from), |position| {
            seen += 1;
            if seen >= rank.unsigned_abs() {
                given += 1;
                reply.integer(position);
                reply.check_size()?;
            }
            Ok(given < count.unwrap_or(1))
        })
        .await?;
    }
    if count.is_some() {
        reply.array_at(mark, given);
    } else if given == 0 {
        reply.null();
    }
    Ok(())
}

/// The options of LPOS.
struct Lookup {
    rank: i64,
    count: Option<u64>,
    max_length: u64,
}

impl Lookup {
    fn parse(options: &[&[u8]]) -> Result<Self> {
        let mut lookup = Self { rank: 1, count: None, max_length: u64::MAX };
        for option in options.chunks(2) {
            match option {
                [word, rank] if is(word, "RANK") => lookup.rank = Self::rank(rank)?,
                [word, count] if is(word, "COUNT") => {
                    lookup.count = Some(limit(count, "ERR COUNT can't be negative")?);
                }
                [word, length] if is(word, "MAXLEN") => {
                    lookup.max_length = limit(length, "ERR MAXLEN can't be negative")?;
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(lookup)
    }

    fn rank(arg: &[u8]) -> Result<i64> {
        match signed_count(arg)? {
            0 => Err(Error::fixed(
                "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second \
                 ... or use negative to start from the end of the list",
            )),
            rank => Ok(rank),
        }
    }
}
