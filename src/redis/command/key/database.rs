//! Commands on whole databases.

use crate::redis::command::Call;
use crate::redis::command::arguments::{self, is};
use crate::redis::keyspace::DATABASES;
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
    flush(call, 0..DATABASES).await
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
    let index =
        |at: usize, text| arguments::small_integer(call.args[at]).or(Err(Error::fixed(text)));
    let first = index(1, "ERR invalid first DB index")?;
    let second = index(2, "ERR invalid second DB index")?;
    call.keyspace.swap(numbered(first)?, numbered(second)?).await?;
    call.reply.ok();
    Ok(())
}

/// The database that an argument names.
pub fn parse(argument: &[u8]) -> Result<u8> {
    numbered(arguments::small_integer(argument)?)
}

fn numbered(index: i32) -> Result<u8> {
    let number = u8::try_from(index).ok().filter(|&number| number < DATABASES);
    number.ok_or(Error::fixed("ERR DB index is out of range"))
}
