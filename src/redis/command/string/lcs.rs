//! LCS.

use super::subsequence::{self, Run};
use crate::redis::Reply;
use crate::redis::command::Call;
use crate::redis::command::arguments::{self, is};
use crate::redis::value::Text;
use crate::redis::{Error, Result};

/// The bound on the product of the two lengths, each plus one. It is Redis's, though a cell takes
/// four bytes there and at most two bits here.
const MAX_CELLS: u64 = 1 << 27;

#[derive(Default)]
struct Options {
    wants_length: bool,
    wants_runs: bool,
    wants_run_lengths: bool,
    min_run_length: i64,
}

impl Options {
    fn parse(arguments: &[&[u8]]) -> Result<Self> {
        let mut options = Self::default();
        let mut arguments = arguments.iter();
        while let Some(word) = arguments.next() {
            if is(word, "LEN") {
                options.wants_length = true;
            } else if is(word, "IDX") {
                options.wants_runs = true;
            } else if is(word, "WITHMATCHLEN") {
                options.wants_run_lengths = true;
            } else if is(word, "MINMATCHLEN") {
                options.min_run_length =
                    arguments::integer(arguments.next().ok_or(Error::SYNTAX)?)?;
            } else {
                return Err(Error::SYNTAX);
            }
        }
        if options.wants_length && options.wants_runs {
            return Err(Error::fixed(
                "ERR If you want both the length and indexes, please just use IDX.",
            ));
        }
        Ok(options)
    }
}

pub async fn lcs(call: &mut Call<'_>) -> Result<()> {
    let db = call.db();
    let texts = match [db.get::<Text>(call.args[1]).await, db.get::<Text>(call.args[2]).await] {
        [Ok(a), Ok(b)] => [a, b],
        [Err(abort @ Error::Abort(_)), _] | [_, Err(abort @ Error::Abort(_))] => return Err(abort),
        _ => return Err(Error::fixed("ERR The specified keys must contain string values")),
    };
    let options = Options::parse(&call.args[3..])?;
    let cells: u64 = texts.iter().flatten().map(|text| text.len() + 1).product();
    if cells > MAX_CELLS {
        return Err(Error::fixed(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        ));
    }
    let (a, b) = match texts {
        [Some(a), Some(b)] => (a.to_vec(0..a.len()).await?, b.to_vec(0..b.len()).await?),
        _ => Default::default(),
    };
    let runs = subsequence::longest(&a, &b, async || call.keyspace.give_way().await).await;

    let length: usize = runs.iter().map(|run| run.len).sum();
    let reply = &mut call.reply;
    if options.wants_runs {
        reply.map(2);
        reply.bulk(b"matches");
        reply_runs(reply, &runs, &options);
        reply.bulk(b"len");
        reply.integer(length);
    } else if options.wants_length {
        reply.integer(length);
    } else {
        reply.begin_bulk(length as u64);
        runs.iter().rev().for_each(|run| reply.extend(&a[run.starts[0]..][..run.len]));
        reply.end_bulk();
    }
    Ok(())
}

fn reply_runs(reply: &mut Reply<'_>, runs: &[Run], options: &Options) {
    let runs = runs.iter().filter(|run| run.len as i64 >= options.min_run_length);
    reply.array(runs.clone().count() as u64);
    for run in runs {
        reply.array(2 + u64::from(options.wants_run_lengths));
        for start in run.starts {
            reply.array(2);
            reply.integer(start);
            reply.integer(start + run.len - 1);
        }
        if options.wants_run_lengths {
            reply.integer(run.len);
        }
    }
}
