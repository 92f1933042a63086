//! Commands on whole databases.

use crate::redis::command::Call;
use crate::redis::command::arguments::{self, is};
use crate::redis::keyspace::databases;
use crate::redis::{Error, Result};

pub async fn dbsize(call: &mut Call<'_>) -> Result<()> {
    let size = call.db().size().await?;
    call.reply.integer(size);
    Ok(())
}

pub async fn flushdb(call: &mut Call<'_>) -> Result<()> {
    flush(call, [call.client.db]).await
}

pub async fn flushall(call: &mut Call<'_>) -> Result<()> {
    flush(call, 0..databases(call.service.mode)).await
}

async fn flush(call: &mut Call<'_>, numbers: impl IntoIterator<Item = u8>) -> Result<()> {
    match call.args {
        [_] => {}
        [_, mode] if is(mode, "SYNC") || is(mode, "ASYNC") => {}
        _ => return Err(Error::SYNTAX),
    }
    for number in numbers {
        call.keyspace.db(number).flush().await?;
    }
    call.reply.ok();
    Ok(())
}

pub async fn swapdb(call: &mut Call<'_>) -> Result<()> {
    call.refuse_if_spread()?;
    let index =
        |at: usize, text| arguments::small_integer(call.args[at]).or(Err(Error::fixed(text)));
    let first = index(1, "ERR invalid first DB index")?;
    let second = index(2, "ERR invalid second DB index")?;
    call.keyspace.swap(numbered(call, first)?, numbered(call, second)?).await?;
    call.reply.ok();
    Ok(())
}

/// The database that an argument names.
pub fn parse(call: &Call<'_>, argument: &[u8]) -> Result<u8> {
    numbered(call, arguments::small_integer(argument)?)
}

fn numbered(call: &Call<'_>, index: i32) -> Result<u8> {
    let number = u8::try_from(index).ok().filter(|&number| number < databases(call.service.mode));
    number.ok_or(Error::fixed("ERR DB index is out of range"))
}
